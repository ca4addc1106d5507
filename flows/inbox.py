"""Ingesting what has been delivered to a folder."""

import shutil
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from filelock import Timeout
from prefect import flow, get_client, get_run_logger
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun, State
from prefect.context import FlowRunContext
from prefect.exceptions import ObjectNotFound
from prefect.runtime import flow_run

from flows.endings import attended, completed
from flows.fields import OptionalPath, lasting_folder, warehouse_of
from flows.ingest import ingest_year
from flows.subflows import outcomes, subflows
from tasks.intake.deliveries import TABLES, Delivery, inbox_lock, survey
from tasks.release.artifacts import in_background, show_inbox
from tasks.release.restating import restate_soon
from tasks.release.standing import line_on
from tasks.runtime import faults
from tasks.runtime.cancelling import stop_request
from tasks.runtime.run import Abandoned
from warehouse.errors import Fault, Refusal
from warehouse.store import Warehouse

IDLE = "Idle"
FILES_FOR_OPTIONS = {name: f"{name}.csv in the exam's folder" for name in TABLES} | {
    "year": "the year in its name",
    "exam": "its folder's name",
    "study": "study.toml in the exam's folder",
}


def _forget_if_idle(flow: Any, flow_run: FlowRun, state: State[Any]) -> None:
    """Deletes a scheduled run that found no file. A work pool cannot look first, as `cogpath serve` does."""
    if state.name == IDLE and flow_run.auto_scheduled:
        get_client(sync_client=True).delete_flow_run(flow_run.id)


@flow(name="inbox", flow_run_name="inbox", persist_result=False, on_completion=[_forget_if_idle])
@attended
def empty_inbox(inbox: OptionalPath = None, hold: bool = False, warehouse: OptionalPath = None) -> None:
    """Ingest each file INBOX/EXAM/YEAR.csv once its sender has put a file YEAR.csv.ready beside it.

    The artifact [inbox](/artifacts/key/inbox) lists the files that are not taken, and why.

    Args:
        inbox: The folder to look in, as a full path. If it is empty, the service's own.
        hold: Store all the runs for approval. A file INBOX/EXAM/hold does so for one exam's.
        warehouse: The warehouse's folder, as a full path. If it is empty, the service's own.
    """
    _drop_overdue_polls()
    inbox, warehouse = lasting_folder("inbox", inbox, "COGPATH_INBOX", Path.is_dir), warehouse_of(warehouse)
    try:
        held = inbox_lock(inbox).acquire()
    except Timeout:
        return completed(None, "An earlier run is still at work on this inbox.", IDLE)
    with held:
        deliveries, notices = survey(inbox)
        for notice in notices:
            get_run_logger().warning(notice)
        in_background("The artifact inbox", partial(show_inbox, inbox, notices))
        if not deliveries:
            if Warehouse.exists(warehouse):  # on a work pool, nothing else sees what a command has decided
                restate_soon(Warehouse.open(warehouse))
            return completed(None, "No file is ready.", IDLE)
        return completed(None, *_ingest_all(deliveries, hold, Warehouse.create(warehouse)))


def _ingest_all(deliveries: list[Delivery], hold: bool, store: Warehouse) -> tuple[str, str]:
    """Ingests each delivery. Cancelling marks them cancelled; Pause, or stopping the service, does not."""
    faults.options.set(FILES_FOR_OPTIONS)
    named = {f"{each.responses.parent.name}/{each.responses.name}": each for each in deliveries}
    calls = {name: partial(_ingest, each, hold, store) for name, each in named.items()}
    try:
        ingests = subflows(calls, 1, store)
    finally:
        if (request := stop_request(flow_run.id)) and not request.is_paused():
            for delivery in deliveries:
                delivery.cancel()
    for name, ingest in ingests.items():
        if isinstance(ingest.exception(), Abandoned) and not request:  # that year alone was cancelled
            named[name].cancel()
    return outcomes(ingests, store)


def _ingest(delivery: Delivery, hold: bool, store: Warehouse) -> str:
    """Ingests one delivery. After a transient fault its marker stays, so that the next run tries again."""
    try:
        with store.draft() as scratch:
            copy = Path(shutil.copy(delivery.responses, scratch))  # a correction may arrive meanwhile
            if not delivery.is_ready():
                raise faults.TransientFault("It is being replaced, so it waits for its new marker.")
            hold = hold or delivery.is_held()
            run_id: str = ingest_year(copy, **delivery.parameters(), hold=hold, warehouse=store.root)
    except Exception as fault:
        _answer_failure(delivery, faults.explained(fault))
        raise
    delivery.answer("done", f"Stored as run {run_id}.\n{line_on(store, run_id)}")
    return run_id


def _answer_failure(delivery: Delivery, refusal: Refusal) -> None:
    if not isinstance(refusal, Fault):
        delivery.answer("refused", refusal.in_full())
    elif not isinstance(refusal, Abandoned | faults.TransientFault):
        delivery.answer("failed", str(refusal))


def _drop_overdue_polls() -> None:
    """Deletes the runs that the schedule made while its worker was down, since this run does their work."""
    context = FlowRunContext.get()
    if not (context and context.flow_run and context.flow_run.auto_scheduled):
        return
    overdue = FlowRunFilter.model_validate(
        {
            "deployment_id": {"any_": [context.flow_run.deployment_id]},
            "state": {"type": {"any_": ["SCHEDULED"]}},
            "expected_start_time": {"before_": datetime.now(UTC)},
        }
    )
    client = get_client(sync_client=True)
    while polls := [run for run in client.read_flow_runs(flow_run_filter=overdue) if run.auto_scheduled]:
        for poll in polls:
            with suppress(ObjectNotFound):
                client.delete_flow_run(poll.id)
