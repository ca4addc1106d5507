"""The decisions about stored runs, as flows that a person starts from Prefect's forms."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from prefect import flow

from flows.endings import attended, completed
from flows.fields import Name, OptionalPath, warehouse_of
from tasks.release import deciding
from tasks.release.artifacts import show
from tasks.release.restating import restate_soon
from tasks.release.signoff_pages import SignOffPages
from tasks.release.standing import HELD, standing_of
from tasks.runtime.cancelling import may_commit
from tasks.runtime.run import Abandoned
from warehouse.errors import Refusal
from warehouse.store import Warehouse


@flow(name="approve", flow_run_name="approve {run}", persist_result=False)
@attended
def approve_run(run: Name, by: Name, reason: Name, warehouse: OptionalPath = None) -> None:
    """Publish a held run. The artifact [sign-off](/artifacts/key/sign-off) fills in this form for you.

    Args:
        run: The run's id, or its first few characters.
        by: Your name, for the record.
        reason: Why you approve it. Name no student: Prefect keeps what is typed here.
        warehouse: The warehouse's folder, as a full path. If it is empty, the service's own.
    """
    with _deciding(warehouse, by, reason) as store:
        snapshot = store.snapshot()
        run_id = snapshot.find(run).run_id
        if standing_of(snapshot, run_id).name != HELD:  # an old link, or Retry, must not restore it
            raise Refusal(f"Run {run_id} {standing_of(snapshot, run_id).predicate} Nothing was changed.")
        done = deciding.approve(store, run_id, by, reason)
        show(
            "reports",
            "The run's reports",
            lambda: SignOffPages(store, snapshot).reports(snapshot.find(run_id)),
        )
        return completed(None, done)


@flow(name="discard", flow_run_name="discard {run}", persist_result=False)
@attended
def discard_run(run: Name, by: Name, reason: Name, warehouse: OptionalPath = None) -> None:
    """Turn down a held run, and delete it. The artifact [sign-off](/artifacts/key/sign-off) lists them.

    Args:
        run: The run's id, or its first few characters.
        by: Your name, for the record.
        reason: Why you turn it down. Name no student: Prefect keeps what is typed here.
        warehouse: The warehouse's folder, as a full path. If it is empty, the service's own.
    """
    with _deciding(warehouse, by, reason) as store:
        return completed(None, deciding.discard(store, run, by, reason))


@flow(name="rollback", flow_run_name="roll back {exam} {year}", persist_result=False)
@attended
def roll_back_year(
    exam: Name,
    year: int,
    by: Name,
    reason: Name,
    to: Name = "",
    withdraw: bool = False,
    warehouse: OptionalPath = None,
) -> None:
    """Make a year's earlier run current again. The artifact [sign-off](/artifacts/key/sign-off) lists them.

    Args:
        exam: The exam's name.
        year: The year in which the cohort sat it.
        by: Your name, for the record.
        reason: Why you roll it back. Name no student: Prefect keeps what is typed here.
        to: The run to restore. If it is empty, the one before the current one.
        withdraw: Leave the year with no current run instead.
        warehouse: The warehouse's folder, as a full path. If it is empty, the service's own.
    """
    with _deciding(warehouse, by, reason) as store:
        return completed(None, deciding.roll_back(store, exam, year, to or None, withdraw, by, reason))


@contextmanager
def _deciding(warehouse: Path | None, by: str, reason: str) -> Iterator[Warehouse]:
    """Opens the warehouse for a decision, which cannot be cancelled from here on, and then announces it.

    A command records its account if it is given no name. Here that would be the service's, so one is needed.
    """
    for field, text, wanted in (("by", by, "your name"), ("reason", reason, "your reason")):
        if not text.strip():
            raise Refusal(f"The `{field}` field is empty, so nothing was changed. Give {wanted} there.")
    store = Warehouse.open(warehouse_of(warehouse))
    if not may_commit():
        raise Abandoned("It was stopped, and changed nothing.")
    yield store
    restate_soon(store)
