"""Running a flow from the command line: on a running server if there is one, else on a temporary one."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import httpx
from filelock import Timeout

from flows.service.access import Access, new_login, prefect_home, serving_lock
from flows.service.server import Server
from warehouse.errors import Fault

RECORD_SECONDS = 20  # the longest wait for Prefect to record a run, by judgement
TEMPORARY = {
    "PREFECT__SERVER_EPHEMERAL": "1",  # no UI, and only the services that record runs
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
}

progress = logging.getLogger("cogpath.progress")


@contextmanager
def prefect_runtime() -> Iterator[None]:
    """Call flows inside this block. Progress goes to standard error, and Prefect's own logs do not."""
    os.environ["PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL"] = "CRITICAL"
    _show_progress()
    with ExitStack() as stack:
        if access := _running_server():
            access.use()
        else:
            stack.enter_context(_temporary_server())
        try:
            yield
        except httpx.HTTPError as error:
            raise Fault(
                f"The Prefect server stopped answering ({type(error).__name__}). No finished work is lost: "
                "repeat the command, which also says whether the run was stored."
            ) from None


@contextmanager
def _temporary_server() -> Iterator[None]:
    progress.info("Starting a temporary Prefect server (a running `cogpath serve` saves this wait)")
    with Server(prefect_home(), "127.0.0.1", 0, new_login(), TEMPORARY) as temporary:
        temporary.access.use()
        import flows.ingest  # noqa: F401  (it loads while the server starts)
        from flows.service.orphans import end_orphaned_runs

        temporary.wait_until_ready()
        end_orphaned_runs()
        try:
            yield
        finally:
            if not temporary.has_stopped():
                wait_for_records()


def _running_server() -> Access | None:
    configured, served = Access.configured(), _served()
    if configured and served and configured.url == served.url:
        configured = None  # the service's file has the password, which the settings may lack
    for access in filter(None, (configured, served)):
        if (why := access.failure(timeout=30)) is None:
            return access
        progress.info(f"No Prefect server answers at {access.origin} ({why})")
    return None


def _served() -> Access | None:
    try:
        with serving_lock():
            return None
    except Timeout:
        return Access.read(prefect_home())


class _Timed(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"{record.relativeCreated / 1000:5.0f} s  {record.getMessage()}"


def _show_progress() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Timed())
    progress.handlers, progress.propagate = [handler], False
    progress.setLevel(logging.INFO)


def wait_for_records() -> None:
    """Waits for the server to record the tasks' states, which travel as events and could be lost."""
    from prefect import get_client
    from prefect.client.schemas.filters import TaskRunFilter, TaskRunFilterId
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    from tasks.runtime.prefect_tasks import begun

    EventsWorker.drain_all(timeout=RECORD_SECONDS)
    APILogWorker.drain_all(timeout=RECORD_SECONDS)
    deadline = time.monotonic() + RECORD_SECONDS
    with get_client(sync_client=True) as client:
        while begun and time.monotonic() < deadline:
            time.sleep(0.05)
            recorded = client.read_task_runs(
                task_run_filter=TaskRunFilter(id=TaskRunFilterId(any_=list(begun)))
            )
            begun.difference_update(run.id for run in recorded if run.state and run.state.is_final())
