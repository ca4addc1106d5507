"""Ingesting what has been delivered to a folder."""

import shutil
from pathlib import Path

from filelock import FileLock, Timeout
from prefect import flow, get_run_logger

from flows.ingest import ingest_year
from flows.options import default_warehouse
from tasks.intake.deliveries import Delivery, survey
from warehouse.errors import Refusal
from warehouse.store import Warehouse


@flow(name="inbox", flow_run_name="inbox", persist_result=False)
def empty_inbox(inbox: Path, hold: bool = False, warehouse: Path | None = None) -> None:
    """Ingest each file INBOX/EXAM/YEAR.csv once its sender has put a file YEAR.csv.ready beside it.

    Args:
        inbox: The folder to look in.
        hold: Store the runs for approval, without making them current.
        warehouse: The warehouse's folder.
    """
    try:
        turn = FileLock(inbox / ".lock").acquire(blocking=False)
    except Timeout:
        get_run_logger().info("An earlier run is still at work on this inbox.")
        return
    with turn:
        deliveries, notices = survey(inbox)
        for notice in notices:
            get_run_logger().warning(notice)
        store = Warehouse.create(warehouse or default_warehouse())
        refused = [each for each in deliveries if _is_refused(each, hold, store)]
    if refused:
        files = ", ".join(str(each.marker("refused")) for each in refused)
        raise Refusal(f"Some files were refused. The reasons are in {files}.")


def _is_refused(delivery: Delivery, hold: bool, store: Warehouse) -> bool:
    """Any other fault leaves the marker in place, so that the next run tries again."""
    with store.draft() as scratch:
        copy = Path(shutil.copy(delivery.responses, scratch))  # a correction may arrive meanwhile
        if not delivery.is_ready():
            return False
        try:
            run_id = ingest_year(copy, **delivery.parameters(), hold=hold, warehouse=store.root)
        except Refusal as refusal:
            delivery.answer("refused", refusal.in_full())
            return True
    delivery.answer("done", f"Stored as run {run_id}.")
    return False
