"""`cogpath rollback`, `approve` and `discard`"""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from flows.options import sitting_option, warehouse_option, with_sitting
from warehouse.errors import Damage, Refusal

if TYPE_CHECKING:
    from warehouse.snapshot import Snapshot
    from warehouse.store import Warehouse


@click.command()
@click.option(
    "--exam", metavar="NAME", callback=with_sitting, help="Needed if the warehouse holds several exams."
)
@sitting_option
@click.option("--year", type=int, metavar="YEAR", help="Needed if it holds several years of the exam.")
@click.option("--to", metavar="RUN", help="The run to restore.  [default: the one before the current one]")
@click.option("--withdraw", is_flag=True, help="Leave the year with no current run.")
@click.option("--reason", help="Kept in the `events` view.")
@warehouse_option
def rollback(
    exam: str | None, year: int | None, to: str | None, withdraw: bool, reason: str | None, warehouse: Path
) -> None:
    """Make an earlier run of a cohort current again."""
    from tasks.release.products import publisher
    from warehouse.store import Warehouse

    if to and withdraw:
        raise click.UsageError("Give --to or --withdraw, not both.")
    store = Warehouse.open(warehouse)
    snapshot = store.snapshot()
    asked = [run for run in snapshot.runs_of(exam, year) if not to or run == snapshot.find(to)]
    cohorts = {(run.exam, run.year) for run in asked if run.status != "rejected"}
    if len(cohorts) != 1:
        problem = (
            "Say which cohort with --exam and --year." if cohorts else "No stored run fits those options."
        )
        raise Refusal(f"{problem} `cogpath runs` lists what is stored.")
    exam, year = cohorts.pop()
    if withdraw:
        publisher(store).withdraw(exam, year, reason)
        click.echo(f"{exam} {year} has no current run now. Its runs stay in `history`.")
    else:
        restored = publisher(store).roll_back(exam, year, to, reason)
        click.echo(f"{exam} {year} is back at run {restored.run_id}.")
        _report_loss(store, snapshot, restored.run_id)
    _report_left_behind(store, exam)


@click.command()
@click.argument("run")
@click.option("--by", required=True, metavar="NAME", help="Who approves it.")
@click.option("--reason", required=True, help="Why.")
@warehouse_option
def approve(run: str, by: str, reason: str, warehouse: Path) -> None:
    """Publish a held run, and record who approved it and why."""
    from tasks.release.products import publisher
    from warehouse.store import Warehouse

    store = Warehouse.open(warehouse)
    before = store.snapshot()
    approved = publisher(store).approve(run, by, reason)
    click.echo(f"Run {approved.run_id} of {approved.exam} {approved.year} is now current.")
    _report_loss(store, before, approved.run_id)
    _report_left_behind(store, approved.exam)


@click.command()
@click.argument("run")
@click.option("--by", metavar="NAME", help="Who turns it down.  [default: your account]")
@click.option("--reason", help="Kept in the `events` view.")
@warehouse_option
def discard(run: str, by: str | None, reason: str | None, warehouse: Path) -> None:
    """Turn down a held run, and delete it."""
    from warehouse import upkeep
    from warehouse.store import Warehouse

    gone = upkeep.discard(Warehouse.open(warehouse), run, by, reason)
    click.echo(f"Run {gone.run_id} of {gone.exam} {gone.year} is discarded. Published results are unchanged.")


def _report_left_behind(store: "Warehouse", exam: str) -> None:
    snapshot = store.snapshot()
    if years := [
        str(run.year) for run in snapshot.current_runs(exam) if snapshot.replaced_standard(run.run_id)
    ]:
        click.echo(
            f"Still on a standard that has been replaced: {', '.join(years)}. "
            "Approve any run that is held on the new one, or ingest each year again, oldest first."
        )


def _report_loss(store: "Warehouse", before: "Snapshot", run_id: str) -> None:
    from tasks.release.products import publisher

    with suppress(Damage):  # which may be why the other run was replaced
        if lost := publisher(store).promotion(before, run_id).lost:
            click.echo(f"Late or re-marked scripts that this undoes: {lost:,}.")
