"""Several ingests under one flow run."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import copy_context
from pathlib import Path

from prefect import get_run_logger
from prefect.runtime import flow_run

from tasks.release.announcing import HELD, standing_of
from tasks.runtime.cancelling import is_cancelled, release_runner
from tasks.runtime.faults import explained
from tasks.runtime.run import Abandoned, abandon_open_runs, committed
from warehouse.errors import Refusal
from warehouse.store import Warehouse

Ingests = Mapping[str, Future[str]]  # the run id of each, by a label


@contextmanager
def subflows(calls: Mapping[str, Callable[[], str]], at_once: int) -> Iterator[Ingests]:
    """Starts the ingests. Leaving the block stops those not yet publishing, and waits for the others.

    They run in other threads, since a runner's cancellation interrupts this one wherever it is.
    """
    with ThreadPoolExecutor(at_once) as threads:
        ingests = {label: threads.submit(copy_context().run, _start, call) for label, call in calls.items()}
        try:
            yield ingests
        except BaseException:
            threads.shutdown(wait=False, cancel_futures=True)
            while running := [each for each in ingests.values() if each.running()]:
                abandon_open_runs()
                wait(running, timeout=0.2)
            get_run_logger().info(_stored(ingests))
            raise


def finish(ingests: Ingests) -> None:
    """Waits for the ingests. Once only publishing is left, the parent can no longer be cancelled either."""
    while left := wait(ingests.values(), timeout=0.1).not_done:
        if len(left) <= len(committed) and not flow_run.parent_flow_run_id:
            release_runner()
            wait(left)


def outcomes(ingests: Ingests, warehouse: Path) -> tuple[str, str]:
    """Gives a line on each ingest and the name of the final state, or raises if any stored nothing."""
    lines, names, failures = [], set(), []
    for label, ingest in ingests.items():
        if isinstance(fault := ingest.exception(), Exception):
            failures.append(explained(fault))
            lines.append(f"{label}: {failures[-1]}")
        else:
            line, name = standing_of(Warehouse.open(warehouse), ingest.result())
            lines.append(line)
            names.add(name)
    if not failures:
        return "\n".join(lines), HELD if HELD in names else "Completed"
    is_stopped = any(isinstance(each, Abandoned) for each in failures) and is_cancelled(flow_run.id)
    details = "\n".join(each.details for each in failures if each.details)
    raise (Abandoned if is_stopped else Refusal)("\n".join([*lines, _stored(ingests)]), details)


def _start(call: Callable[[], str]) -> str:
    if is_cancelled(flow_run.id):
        raise Abandoned("It was cancelled before it began.")
    return call()


def _stored(ingests: Ingests) -> str:
    stored = [label for label, each in ingests.items() if not (each.cancelled() or each.exception())]
    return f"Years stored: {', '.join(stored) or 'none'}."
