"""Several ingests under one flow run."""

from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import copy_context

from prefect.context import FlowRunContext
from prefect.exceptions import TerminationSignal
from prefect.runtime import flow_run

from tasks.release.restating import tag_flow_run
from tasks.release.standing import completed_name, line_on
from tasks.runtime.cancelling import stop_request
from tasks.runtime.faults import explained
from tasks.runtime.run import Abandoned, abandon_open_runs
from warehouse.errors import Refusal
from warehouse.store import Warehouse

Ingests = Mapping[str, Future[str]]  # the run id of each, by a label


def subflows(calls: Mapping[str, Callable[[], str]], at_once: int, store: Warehouse) -> Ingests:
    """Runs the ingests. A signal stops those that are not yet publishing, and waits for the others.

    They run in other threads, since a signal interrupts this one wherever it is.
    """
    tag_flow_run(store)
    if (context := FlowRunContext.get()) and context.flow_run:
        context.flow_run.run_count += 1  # as on a retry; else Resume would reuse the ingests' old endings
    with ThreadPoolExecutor(at_once) as threads:
        ingests = {label: threads.submit(copy_context().run, _start, call) for label, call in calls.items()}
        try:
            wait(ingests.values())
        except (KeyboardInterrupt, TerminationSignal):
            threads.shutdown(wait=False, cancel_futures=True)
            while running := [each for each in ingests.values() if each.running()]:
                abandon_open_runs()
                wait(running, timeout=0.2)
            begun = {label: each for label, each in ingests.items() if not each.cancelled()}
            raise Abandoned("\n".join(["It was stopped.", *_lines(begun, store), _stored(begun)])) from None
    return ingests


def outcomes(ingests: Ingests, store: Warehouse) -> tuple[str, str]:
    """Gives a line on each ingest and the name of the final state, or raises if any stored nothing."""
    message = "\n".join(_lines(ingests, store))
    failures = [
        explained(fault) for each in ingests.values() if isinstance(fault := each.exception(), Exception)
    ]
    if not failures:
        return message, completed_name(message, store.snapshot())
    is_stopped = any(isinstance(each, Abandoned) for each in failures) and stop_request(flow_run.id)
    details = "\n".join(each.details for each in failures if each.details)
    raise (Abandoned if is_stopped else Refusal)(f"{message}\n{_stored(ingests)}", details)


def _start(call: Callable[[], str]) -> str:
    if stop_request(flow_run.id):
        raise Abandoned("It was cancelled before it began.")
    return call()


def _lines(ingests: Ingests, store: Warehouse) -> list[str]:
    return [
        f"{label}: {explained(fault)}"
        if isinstance(fault := each.exception(), Exception)
        else line_on(store, each.result())
        for label, each in ingests.items()
    ]


def _stored(ingests: Ingests) -> str:
    stored = [label for label, each in ingests.items() if not each.exception()]
    return f"Years stored: {', '.join(stored) or 'none'}."
