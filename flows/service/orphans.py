"""Ending orphaned flow runs, whose process has died, and which Prefect would show as running for ever.

Each process lists its flow runs in a file that it keeps locked. The system frees the lock when it dies.
"""

import fcntl
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO
from uuid import UUID, uuid4

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.exceptions import ObjectNotFound
from prefect.settings import get_current_settings
from prefect.states import Cancelled, Crashed

IN_FLIGHT = ["PENDING", "RUNNING", "CANCELLING"]
DIED = (
    "Its process ended without a word: it was killed, or the service or the machine stopped. Start it again. "
    "Whatever it had finished or published is kept, and is not done twice."
)


def claims() -> Path:
    """Gives the folder of those lists. It exists only where cogpath has started a server, which clears it."""
    return get_current_settings().home / "cogpath-running"


def claim(flow_run_id: str) -> None:
    if claims().is_dir():
        _own_list().write(f"{flow_run_id}\n".encode())


def end_orphaned_runs(deployments: Sequence[UUID] = ()) -> None:
    """Ends the runs of dead processes.

    Give `deployments` only before their runner starts: any of their runs that no process lists is ended too.
    """
    claims().mkdir(exist_ok=True)
    with get_client(sync_client=True) as client:
        alive = {each for file in claims().iterdir() for each in _clear(client, file)}
        for deployment in deployments:
            for dead in _runs(client, IN_FLIGHT, deployment_id={"any_": [deployment]}) - alive:
                _end(client, dead)


def undo_late_cancellations() -> None:
    """Restores the state of runs that had ended when the UI's dialog forced them into Cancelling."""
    with get_client(sync_client=True) as client:
        for run in _runs(client, ["CANCELLING"]):
            _undo_if_late(client, run)


def _undo_if_late(client: SyncPrefectClient, flow_run_id: UUID) -> bool:
    states = sorted(client.read_flow_run_states(flow_run_id), key=lambda state: state.timestamp)
    *_, before = (state for state in states if not state.is_cancelling())
    if before.is_final() and states[-1].is_cancelling():
        client.set_flow_run_state(flow_run_id, before, force=True)
    return before.is_final()


def _runs(client: SyncPrefectClient, states: Sequence[str], **more: object) -> set[UUID]:
    chosen = FlowRunFilter.model_validate({"state": {"type": {"any_": states}}, **more})
    return {run.id for run in client.read_flow_runs(flow_run_filter=chosen)}


@cache
def _own_list() -> BinaryIO:
    file = (claims() / uuid4().hex).open("ab", buffering=0)
    fcntl.flock(file, fcntl.LOCK_EX)
    return file


def _clear(client: SyncPrefectClient, path: Path) -> list[UUID]:
    """Gives the list's runs if its process lives, and otherwise ends them."""
    with suppress(FileNotFoundError), path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return [UUID(line) for line in file.read().split()]
        for line in (lines := file.read().split()):
            with suppress(ObjectNotFound, ValueError):  # it ran on another server, or the power failed
                _end(client, UUID(line))
        if lines:  # an empty list is about to be locked
            path.unlink()
    return []


def _end(client: SyncPrefectClient, flow_run_id: UUID) -> None:
    state = client.read_flow_run(flow_run_id).state
    if not state or state.is_scheduled() or (state.is_final() and not state.is_crashed()):
        return
    if state.is_cancelling():
        if not _undo_if_late(client, flow_run_id):
            client.set_flow_run_state(flow_run_id, Cancelled())  # the server then cancels its tasks
        return
    if not state.is_crashed():
        client.set_flow_run_state(flow_run_id, Crashed(message=DIED), force=True)
    own = FlowRunFilter.model_validate({"id": {"any_": [flow_run_id]}})
    for task in client.read_task_runs(flow_run_filter=own):
        if not (task.state and task.state.is_final()):
            client.set_task_run_state(task.id, Crashed(message=DIED), force=True)
