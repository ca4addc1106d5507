"""Ending orphaned flow runs, whose process has died, and which Prefect would show as running for ever.

Each process lists its flow runs in a file that it keeps locked. The system frees the lock when it dies.
"""

import fcntl
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO
from uuid import UUID, uuid4

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.client.schemas.objects import State
from prefect.context import FlowRunContext
from prefect.exceptions import ObjectNotFound
from prefect.settings import get_current_settings
from prefect.states import Cancelled, Crashed

IN_FLIGHT = ["PENDING", "RUNNING", "CANCELLING"]
DIED = (
    "Its process ended without a word: it was killed, or the service or the machine stopped. Start it again. "
    "Whatever it had finished or published is kept, and is not done twice."
)


def claims() -> Path:
    """Gives the folder of those lists. It exists only where something will clear it."""
    return get_current_settings().home / "cogpath-running"


def claim() -> None:
    """Lists the current flow run, with the id of the state in which this attempt at it began."""
    context = FlowRunContext.get()
    if not (context and (run := context.flow_run)):
        return
    if run.work_pool_name:
        claims().mkdir(parents=True, exist_ok=True)
        _clear_after_exit()
    if claims().is_dir():
        _own_list().write(f"{run.id} {run.state_id}\n".encode())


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
def _clear_after_exit() -> subprocess.Popen[bytes]:
    """Starts a shell that runs this module once this process has ended, in whatever way.

    A work pool has no `cogpath serve` to do so, and its worker ignores the death of a run that is publishing.
    """
    command = ["/bin/sh", "-c", 'read -r _; exec "$0" -P -m "$1"', sys.executable, __name__]
    quiet = subprocess.DEVNULL
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, cwd="/", start_new_session=True
    )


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
            return [UUID(line.split()[0]) for line in file]
        for line in (lines := file.readlines()):
            with suppress(ObjectNotFound, ValueError):  # it ran on another server, or the power failed
                _end(client, *map(UUID, line.split()))
        if lines:  # an empty list is about to be locked
            path.unlink()
    return []


def _end(client: SyncPrefectClient, flow_run_id: UUID, attempt: UUID | None = None) -> None:
    """Ends the run and its tasks, unless it ended by itself, is paused, or has been started again."""
    state = client.read_flow_run(flow_run_id).state
    if not state or state.is_scheduled() or state.is_completed() or state.is_failed():
        return
    if state.is_cancelling():
        if _undo_if_late(client, flow_run_id):
            return
        client.set_flow_run_state(flow_run_id, state := Cancelled())
    elif state.is_pending() or state.is_running():
        if attempt not in (None, state.id):
            return
        client.set_flow_run_state(flow_run_id, state := Crashed(message=DIED), force=True)
    own = FlowRunFilter.model_validate({"id": {"any_": [flow_run_id]}})
    unfinished = TaskRunFilter.model_validate({"state": {"type": {"any_": [*IN_FLIGHT, "SCHEDULED"]}}})
    while tasks := client.read_task_runs(flow_run_filter=own, task_run_filter=unfinished):  # 200 at a time
        for task in tasks:
            ending: State[Any] = Cancelled() if state.is_cancelled() else Crashed(message=DIED)
            client.set_task_run_state(task.id, ending, force=True)


if __name__ == "__main__":
    end_orphaned_runs()
