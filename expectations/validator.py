"""Great Expectations itself, which takes as long to import as the rest of a small ingest takes to run.

So a command can `start` it in a second process, where it loads while the command does. Only profiles go
there. This module imports nothing large, because that process runs it.
"""

import atexit
import gc
import os
import pickle
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.util import LazyLoader, find_spec, module_from_spec
from threading import Lock
from typing import Any

Stated = tuple[str, Mapping[str, Any]]  # an expectation's type, and its arguments

_turn = Lock()  # Great Expectations keeps its current context in a global
_idle: list["subprocess.Popen[bytes]"] = []  # the second process, unless it is at work or has failed


class Unbuilt(ValueError):
    """An expectation could not be built. The arguments are its place in the suite, and the reason."""


def start() -> None:
    """Starts the second process, unless Great Expectations is loaded already or only one core is allowed."""
    if "great_expectations" in sys.modules or os.environ.get("COGPATH_THREADS") == "1":
        return
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,  # which ends when this process does, in any way
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        start_new_session=True,
    )
    atexit.register(process.kill)
    _idle.append(process)


def run(name: str, profile: Any, expectations: Sequence[Stated]) -> tuple[Any, Any]:
    """Validates an Arrow table. What fails in the second process is repeated here, where it can be raised."""
    with _turn:
        if _idle:
            process = _idle.pop()
            assert process.stdin
            assert process.stdout
            with suppress(BrokenPipeError, EOFError, pickle.UnpicklingError):
                pickle.dump((name, profile, expectations), process.stdin)
                process.stdin.flush()
                documents: tuple[Any, Any] = pickle.load(process.stdout)
                _idle.append(process)
                return documents
        return _validate(name, profile, expectations)


def _validate(name: str, profile: Any, expectations: Sequence[Stated]) -> tuple[Any, Any]:
    """Gives the suite and its result as JSON values with no time in them, so equal inputs give equal runs."""
    definition = _batch_definition(name)
    from great_expectations import ExpectationSuite

    suite = ExpectationSuite(name, expectations=[_built(*each) for each in enumerate(expectations)])
    batch = definition.get_batch({"dataframe": profile.to_pandas()})
    result = batch.validate(suite, result_format="COMPLETE").to_json_dict()
    result["meta"].pop("batch_markers")
    return suite.to_json_dict(), result


def _batch_definition(name: str) -> Any:
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    import great_expectations as gx
    from great_expectations.data_context.types import base

    config = base.DataContextConfig(
        store_backend_defaults=base.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        progress_bars=base.ProgressBarsConfig(globally=False),
        analytics_enabled=False,
    )
    source = gx.get_context(project_config=config, mode="ephemeral").data_sources.add_pandas("cogpath")
    return source.add_dataframe_asset(name).add_batch_definition_whole_dataframe(name)


def _built(place: int, stated: Stated) -> Any:
    from great_expectations.exceptions.exceptions import ExpectationNotFoundError, GreatExpectationsError
    from great_expectations.expectations.registry import get_expectation_impl

    kind, arguments = stated
    try:
        return get_expectation_impl(kind)(**arguments)
    except ExpectationNotFoundError:
        raise Unbuilt(place, f"Great Expectations has no type {kind}") from None
    except (ValueError, TypeError, GreatExpectationsError) as objection:
        raise Unbuilt(place, " ".join(str(objection).split())) from None


def _spare_imports() -> None:
    """Skips a third of the import: SQLAlchemy, which is optional, and scipy.stats, which few rules use."""
    import scipy

    sys.modules["sqlalchemy"] = None  # type: ignore[assignment]
    if (spec := find_spec("scipy.stats")) and spec.loader:
        spec.loader = LazyLoader(spec.loader)
        scipy.stats = sys.modules[spec.name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[spec.name])


def _serve() -> None:
    replies, sys.stdout = sys.stdout.buffer, sys.stderr
    gc.disable()
    _spare_imports()
    _batch_definition("first")
    gc.freeze()
    gc.enable()
    while True:
        pickle.dump(_validate(*pickle.load(sys.stdin.buffer)), replies)
        replies.flush()


if __name__ == "__main__":
    _serve()
