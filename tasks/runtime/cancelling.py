"""Obeying a cancellation in the UI.

Prefect itself stops only the runs that its runner started. It would leave a subflow, or a run started
from the command line, to go on and publish.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import copy_context
from typing import Any
from uuid import UUID

import httpx
from prefect import get_client
from prefect.client.schemas.objects import FlowRun, State
from prefect.exceptions import ObjectNotFound
from prefect.runtime import flow_run
from prefect.states import Cancelled

from tasks.runtime.run import Abandoned, Run

POLL_SECONDS = 2


@contextmanager
def cancellable(run: Run) -> Iterator[None]:
    """Abandons the run if its flow run, or that one's parent, is cancelled."""
    ids = [UUID(each) for each in (flow_run.id, flow_run.parent_flow_run_id) if each]
    over = threading.Event()
    if ids:
        threading.Thread(target=copy_context().run, args=(_watch, run, ids, over), daemon=True).start()
    try:
        yield
    finally:
        over.set()


def mark_cancelled(flow: Any, flow_run: FlowRun, state: State[Any]) -> None:
    """A hook for a flow's end: a run that stopped because it was told to did not fail."""
    if state.is_cancelling() or isinstance(state.result(raise_on_failure=False), Abandoned):
        with get_client(sync_client=True) as client:
            client.set_flow_run_state(flow_run.id, Cancelled(), force=True)


def _watch(run: Run, ids: Sequence[UUID], over: threading.Event) -> None:
    with get_client(sync_client=True) as client:
        while not over.is_set():
            with suppress(httpx.HTTPError, ObjectNotFound):
                states = [client.read_flow_run(each).state for each in ids]
                if any(state and (state.is_cancelling() or state.is_cancelled()) for state in states):
                    run.warehouse.abandon(run.folder.path)
                    return
            over.wait(POLL_SECONDS)
