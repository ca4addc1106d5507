"""Obeying Cancel and Pause until a run begins to publish, and no longer: a stopped run has published nothing.

Prefect itself stops only the runs that its runner started, and stops them at any moment. It would leave a
subflow, or a run from the command line, to go on and publish.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import Any
from uuid import UUID

import httpx
from prefect import get_client
from prefect._internal import control_listener
from prefect._internal.attempt_control import EngineOutcomeReceipt
from prefect.client.schemas.objects import State, StateType
from prefect.context import FlowRunContext, SettingsContext, get_settings_context
from prefect.exceptions import ObjectNotFound
from prefect.runtime import flow_run

from tasks.runtime.run import Run

POLL_SECONDS = 2  # by judgement: prompt to a person, and a light load on the server
STOPPING = (StateType.CANCELLING, StateType.CANCELLED, StateType.PAUSED)

_is_in_charge = ContextVar("is in charge", default=False)


def take_charge() -> None:
    """Leaves it to this module when the process's outermost flow, which calls this, stops.

    Prefect would obey Pause before any task, also between publishing a run and saying so.
    """
    if context := FlowRunContext.get():
        context.flow_run_suspension_request.get_state = lambda: None  # type: ignore[method-assign]
        _is_in_charge.set(True)


@contextmanager
def cancellable(run: Run) -> Iterator[None]:
    """Abandons the run if its flow run, or that one's parent, is asked to stop before the block ends."""
    parent = flow_run.parent_flow_run_id  # reading it asks the server, which may be down later
    over = threading.Event()

    def watch() -> None:
        while not over.wait(POLL_SECONDS):
            if stop_request(flow_run.id, parent):
                run.abandon()

    threading.Thread(target=copy_context().run, args=(watch,), daemon=True).start()
    try:
        yield
    finally:
        over.set()
    if not may_commit(parent):
        run.abandon()
    run.commit()


def may_commit(parent: str | None = None) -> bool:
    """Says whether the flow may change the warehouse. If so, no runner will stop its process any more."""
    return not stop_request(flow_run.id, parent) and (not _is_in_charge.get() or _release_runner())


def stop_request(*flow_run_ids: str | None) -> State[Any] | None:
    """Gives the state by which any of these flow runs is cancelled or paused, if the server answers."""
    try:
        with _without_retries():
            runs = [get_client(sync_client=True).read_flow_run(UUID(each)) for each in flow_run_ids if each]
    except (httpx.HTTPError, ObjectNotFound):
        return None
    return next((run.state for run in runs if run.state_type in STOPPING), None)


def _without_retries() -> SettingsContext:
    """Prefect's settings with retries off.

    `temporary_settings` would reread every setting, which takes 40 ms.
    """
    context = get_settings_context()
    client = context.settings.client.model_copy(update={"max_retries": 0})
    return SettingsContext(
        profile=context.profile, settings=context.settings.model_copy(update={"client": client})
    )


def _release_runner() -> bool:
    """Tells the runner that this process sets its own last state. False if the runner has begun to stop it.

    A runner that stops a process marks its run as cancelled, whatever that had done and reported.
    """
    control_listener._owner_thread_id = None  # so that a subflow may tell it, from another thread
    control_listener.report_engine_outcome(EngineOutcomeReceipt.orchestration_aborted())
    return control_listener.get_intent() is None
