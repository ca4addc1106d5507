"""Running a flow from the command line: on a running server if there is one, else on a temporary one."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from filelock import FileLock, Timeout

from flows.service import server
from flows.service.access import Access, new_login

RECORD_SECONDS = 20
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
    if access := _running_server():
        access.use()
        yield
        return
    progress.info("Starting a temporary Prefect server (a running `cogpath serve` saves this wait)")
    with server.started(prefect_home(), "127.0.0.1", 0, new_login(), TEMPORARY) as temporary:
        temporary.access.use()
        for slow in ("flows.ingest", "great_expectations"):
            import_module(slow)
        temporary.wait_until_ready()
        try:
            yield
        finally:
            wait_for_records()


def prefect_home() -> Path:
    from prefect.settings import get_current_settings

    home = get_current_settings().home
    home.mkdir(0o700, parents=True, exist_ok=True)
    return home


def serving_lock() -> FileLock:
    """Held while `cogpath serve` runs, so that its password never goes to whoever has the port next."""
    return FileLock(prefect_home() / "cogpath-serve.lock", blocking=False)


def bypass_proxy() -> None:
    """Keeps requests to a server on this machine, with their password, away from any HTTP proxy."""
    others = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    os.environ["no_proxy"] = ",".join(filter(None, (others, "127.0.0.1")))


def _running_server() -> Access | None:
    from prefect.settings import get_current_settings

    bypass_proxy()
    api = get_current_settings().api
    login = api.auth_string.get_secret_value() if api.auth_string else None
    served = _served()
    access = Access(api.url, login) if api.url else served
    if served and access and access.url == served.url:
        access = served
    if access is None or api.key or access.answers(timeout=30):
        return access
    progress.info(f"No Prefect server answers at {access.url}")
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
    """Task states travel as events, which a server that is stopped too soon would lose."""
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
