"""Runs the named benchmarks, or all of them, and prints a Markdown table as it goes."""

import importlib
import pkgutil
import sys

import benchmarks
from benchmarks.harness import HEADER


def main(names: list[str]) -> None:
    found = [module.name for module in pkgutil.iter_modules(benchmarks.__path__) if module.name != "__main__"]
    if unknown := set(names) - set(found):
        sys.exit(f"There is no benchmark {', '.join(sorted(unknown))}. Choose from {', '.join(found)}.")
    for name in names or found:
        module = importlib.import_module(f"benchmarks.{name}")
        if hasattr(module, "measure"):
            print(f"\n### {name}\n\n{HEADER}", flush=True)
            for measurement in module.measure():
                print(measurement, flush=True)
        elif names:
            print(f"{name} is not run this way.\n\n{module.__doc__}")


main(sys.argv[1:])
