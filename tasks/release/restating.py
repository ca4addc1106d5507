"""Keeps what Prefect says of a warehouse's runs true, whoever approves, discards or replaces them.

The warehouse is the only record of how a run stands. A flow run that stores runs is tagged with its
warehouse, and its message has a line on each. Those lines, its state's name and its artifact `report` are
written again from the snapshot, and its log gets the news.
"""

import logging
from collections.abc import Iterator
from itertools import count
from typing import Any

from filelock import FileLock
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import ArtifactUpdate, LogCreate
from prefect.client.schemas.filters import ArtifactFilter, FlowRunFilter
from prefect.client.schemas.objects import TERMINAL_STATES, FlowRun, State
from prefect.client.schemas.sorting import FlowRunSort
from prefect.runtime import flow_run

from tasks.release import SIGN_OFF
from tasks.release.artifacts import in_background, pin, show
from tasks.release.signoff_pages import SignOffPages
from tasks.release.standing import HELD, LINE, PARTLY_STORED, completed_name, restated, standing_of
from warehouse.snapshot import Snapshot
from warehouse.store import Warehouse

TAG = "warehouse:"  # followed by its path
PAGE = 200  # flow runs; the most that Prefect gives in one reply


def tag_flow_run(store: Warehouse) -> None:
    def tag() -> None:
        tags = {*flow_run.tags, f"{TAG}{store.root}"}
        get_client(sync_client=True).update_flow_run(flow_run.id, tags=tags)

    in_background("The flow run's tag", tag)


def show_report(store: Warehouse, run_id: str) -> None:
    snapshot = store.snapshot()
    show("report", _description(snapshot, run_id), lambda: SignOffPages(store, snapshot).of_run(run_id))


def restate_soon(store: Warehouse) -> None:
    in_background(f"The artifact {SIGN_OFF}", lambda: restate(store))


def restate(store: Warehouse) -> None:
    """Restates the warehouse's ended flow runs, and its artifact `sign-off`, one process at a time."""
    with FileLock(store.root / ".restating.lock"), get_client(sync_client=True) as client:
        pages = SignOffPages(store, store.snapshot())
        for each in list(flow_runs(client, ended_in(store))):
            _restate(client, each, pages)
        pin(SIGN_OFF, store.root, f"Awaiting approval: {len(pages.held) or 'none'}", pages.overview())


def ended_in(store: Warehouse) -> FlowRunFilter:
    ended = {"type": {"any_": list(TERMINAL_STATES)}}
    return FlowRunFilter.model_validate({"tags": {"all_": [f"{TAG}{store.root}"]}, "state": ended})


def flow_runs(client: SyncPrefectClient, chosen: FlowRunFilter) -> Iterator[FlowRun]:
    for offset in count(step=PAGE):
        page = client.read_flow_runs(flow_run_filter=chosen, sort=FlowRunSort.START_TIME_ASC, offset=offset)
        yield from page
        if len(page) < PAGE:
            return


def _restate(client: SyncPrefectClient, run: FlowRun, pages: SignOffPages) -> None:
    if not (state := run.state):
        return
    message = state.message or ""
    if not (LINE.search(message) or state.is_completed()):  # Prefect ended it, and knows of no years
        subflows = FlowRunFilter.model_validate({"parent_flow_run_id": {"any_": [run.id]}})
        said = "\n".join(each.state.message or "" for each in flow_runs(client, subflows) if each.state)
        message = "\n".join([message, *dict.fromkeys(found[0] for found in LINE.finditer(said))])
    if not LINE.search(message):
        return
    message = restated(message, pages.store, pages.snapshot)
    name = completed_name(message, pages.snapshot) if state.is_completed() else PARTLY_STORED
    if message != state.message or name == HELD:  # what an approval would change depends on other runs
        _renew_reports(client, run, pages)
    if message != state.message:
        state = State[Any](type=state.type, name=name, message=message)
        client.set_flow_run_state(run.id, state, force=True)
        client.create_logs([_log_line(run, state)])


def _log_line(run: FlowRun, state: State[Any]) -> LogCreate:
    """A flow run's page opens on its log, whose last line must therefore be true."""
    line = {"name": "cogpath", "level": logging.INFO, "message": f"Now {state.name}. {state.message}"}
    return LogCreate.model_validate(line | {"timestamp": state.timestamp, "flow_run_id": run.id})


def _renew_reports(client: SyncPrefectClient, run: FlowRun, pages: SignOffPages) -> None:
    own = ArtifactFilter.model_validate({"key": {"any_": ["report"]}, "flow_run_id": {"any_": [run.id]}})
    for artifact in client.read_artifacts(artifact_filter=own):
        run_id = str(artifact.description).split()[-1]
        renewed = ArtifactUpdate(data=pages.of_run(run_id), description=_description(pages.snapshot, run_id))
        client.update_artifact(artifact.id, renewed)


def _description(snapshot: Snapshot, run_id: str) -> str:
    """Describes the artifact `report`. Its last word is the run's id, by which it is renewed."""
    is_held = standing_of(snapshot, run_id).name == HELD
    return f"{'Read, approve or discard' if is_held else 'The reports of'} run {run_id}"
