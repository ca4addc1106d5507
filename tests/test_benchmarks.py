"""The benchmarks are not run here, but must keep up with the names that they use."""

from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SCRIPTS = ("__init__", "__main__", "fits")  # those that are not imported by name


@pytest.mark.parametrize("file", sorted((ROOT / "benchmarks").rglob("*.py")), ids=lambda file: file.stem)
def test_a_benchmark_can_be_imported(file, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    path = file.parent if file.stem in SCRIPTS else file.with_suffix("")
    assert import_module(".".join(path.relative_to(ROOT).parts)).__doc__
