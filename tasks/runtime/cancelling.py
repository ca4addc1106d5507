"""Obeying a cancellation until a run begins to publish, and no longer: a cancelled run has published nothing.

Prefect itself stops only the runs that its runner started, and stops them at any moment. It would leave a
subflow, or a run from the command line, to go on and publish.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context
from uuid import UUID

import httpx
from prefect import get_client
from prefect._internal import control_listener
from prefect._internal.attempt_control import EngineOutcomeReceipt
from prefect.context import SettingsContext, get_settings_context
from prefect.exceptions import ObjectNotFound
from prefect.runtime import flow_run

from tasks.runtime.run import Run

POLL_SECONDS = 2  # by judgement: prompt to a person, and a light load on the server


@contextmanager
def cancellable(run: Run) -> Iterator[None]:
    """Abandons the run if its flow run, or that one's parent, is cancelled before the block ends."""
    ids = [each for each in (flow_run.id, flow_run.parent_flow_run_id) if each]
    over = threading.Event()

    def watch() -> None:
        while not over.wait(POLL_SECONDS):
            if is_cancelled(*ids):
                run.abandon()

    threading.Thread(target=copy_context().run, args=(watch,), daemon=True).start()
    try:
        yield
    finally:
        over.set()
    if is_cancelled(*ids) or (len(ids) == 1 and not release_runner()):
        run.abandon()
    run.commit()


def is_cancelled(*flow_run_ids: str | None) -> bool:
    """Whether any of these flow runs has been asked to stop. It is False if the server does not answer."""
    try:
        with _without_retries():
            runs = [get_client(sync_client=True).read_flow_run(UUID(each)) for each in flow_run_ids if each]
    except (httpx.HTTPError, ObjectNotFound):
        return False
    return any(run.state and (run.state.is_cancelling() or run.state.is_cancelled()) for run in runs)


def _without_retries() -> SettingsContext:
    """Prefect's settings with retries off.

    `temporary_settings` would reread every setting, which takes 40 ms.
    """
    context = get_settings_context()
    client = context.settings.client.model_copy(update={"max_retries": 0})
    return SettingsContext(
        profile=context.profile, settings=context.settings.model_copy(update={"client": client})
    )


def release_runner() -> bool:
    """Tells the runner that this process sets its own last state. False if the runner has begun to stop it.

    A runner that stops a process marks its run as cancelled, whatever that had done and reported.
    """
    control_listener.report_engine_outcome(EngineOutcomeReceipt.orchestration_aborted())
    return control_listener.get_intent() is None
