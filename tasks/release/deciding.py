"""Approving, discarding and rolling back, for the commands and the deployments alike.

Each function gives the lines that tell the person what was done.
"""

from collections.abc import Iterator
from contextlib import suppress

from tasks.release.products import publisher
from warehouse import upkeep
from warehouse.errors import Damage, Refusal
from warehouse.snapshot import Snapshot
from warehouse.store import Warehouse


def approve(store: Warehouse, run_id: str, by: str, reason: str) -> str:
    before = store.snapshot()
    run = publisher(store).approve(run_id, by, reason)
    done = f"Run {run.run_id} of {run.exam} {run.year} is now current."
    return "\n".join([done, *_losses(store, before, run.run_id), *left_behind(store.snapshot(), run.exam)])


def discard(store: Warehouse, run_id: str, by: str | None, reason: str | None) -> str:
    run = upkeep.discard(store, run_id, by, reason)
    return f"Run {run.run_id} of {run.exam} {run.year} is discarded. Published results are unchanged."


def roll_back(
    store: Warehouse,
    exam: str | None,
    year: int | None,
    to: str | None,
    withdraw: bool,
    by: str | None,
    reason: str | None,
) -> str:
    """Restores the run `to`, or else the one before the current one, or withdraws the year."""
    if to and withdraw:
        raise Refusal("Give --to or --withdraw, not both.")
    before = store.snapshot()
    exam, year = _cohort(before, exam, year, to)
    if withdraw:
        publisher(store).withdraw(exam, year, reason, by)
        lines = [f"{exam} {year} has no current run now. Its runs stay in `history`."]
    else:
        run = publisher(store).roll_back(exam, year, to, reason, by)
        lines = [f"{exam} {year} is back at run {run.run_id}.", *_losses(store, before, run.run_id)]
    return "\n".join([*lines, *left_behind(store.snapshot(), exam)])


def left_behind(snapshot: Snapshot, exam: str) -> Iterator[str]:
    """Names the exam's current years that are linked to a standard which has been replaced."""
    runs = snapshot.current_runs(exam)
    if years := [str(run.year) for run in runs if snapshot.replaced_standard(run.run_id)]:
        yield (
            f"Still on a standard that has been replaced: {', '.join(years)}. "
            "Approve any run that is held on the new one, or ingest each year again, oldest first."
        )


def _cohort(snapshot: Snapshot, exam: str | None, year: int | None, to: str | None) -> tuple[str, int]:
    asked = [run for run in snapshot.runs_of(exam, year) if not to or run == snapshot.find(to)]
    cohorts = {(run.exam, run.year) for run in asked if run.status != "rejected"}
    if len(cohorts) != 1:
        problem = "Say which cohort with --exam and --year." if cohorts else "No stored run fits that."
        raise Refusal(f"{problem} `cogpath runs` lists what is stored.")
    return cohorts.pop()


def _losses(store: Warehouse, before: Snapshot, run_id: str) -> Iterator[str]:
    with suppress(Damage):  # which may be why the other run was replaced
        if lost := publisher(store).promotion(before, run_id).lost:
            yield f"Late or re-marked scripts that this undoes: {lost:,}."
