from pathlib import Path

import click

from flows.options import warehouse_option
from warehouse.errors import Refusal


@click.command()
@warehouse_option
def verify(warehouse: Path) -> None:
    """Check every stored file against its manifest."""
    from warehouse import catalog
    from warehouse.store import Warehouse
    from warehouse.upkeep import damage

    store = Warehouse.open(warehouse)
    if problems := damage(store):
        raise Refusal("\n".join([*problems, "The warehouse is damaged. Restore these files from a backup."]))
    catalog.repair(store)
    click.echo(f"Every file matches its manifest. Folders checked: {len(store.snapshot().locations())}.")


@click.command()
@click.option(
    "--keep", type=click.IntRange(0), default=1, show_default=True, help="Replaced runs to keep per cohort."
)
@click.option("--exam", metavar="NAME", help="Only this exam's runs.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@warehouse_option
def prune(keep: int, exam: str | None, yes: bool, warehouse: Path) -> None:
    """Delete old and rejected runs, and cached fits. Current and held runs always stay."""
    from warehouse import upkeep
    from warehouse.store import Warehouse

    store = Warehouse.open(warehouse)
    doomed = upkeep.prunable(store.snapshot(), keep, exam)
    for run in doomed:
        click.echo(f"{run.exam} {run.year}: run {run.run_id} ({run.status})")
    if doomed and not yes:
        click.confirm("Delete these runs for good?", abort=True, err=True)
    upkeep.prune(store, doomed)
    click.echo(f"Runs deleted: {len(doomed)}.")


@click.command()
@click.option("--student", required=True, metavar="ID", help="The id, exactly as in the response file.")
@click.option("--exam", metavar="NAME", help="Only in this exam.")
@click.option("--year", type=int, metavar="YEAR", help="Only in this year, if ids are reused.")
@click.option("--reason", help="Kept in the `events` view, so do not name the student.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@warehouse_option
def erase(
    student: str, exam: str | None, year: int | None, reason: str | None, yes: bool, warehouse: Path
) -> None:
    """Remove one student from every stored version and report, for good."""
    from warehouse import erasure
    from warehouse.store import Warehouse

    store = Warehouse.open(warehouse)
    cohorts = erasure.cohorts_of(store, student, exam, year)
    names = ", ".join(f"{exam} {year}" for exam, year in cohorts)
    if not yes:
        click.confirm(f"Erase this student from {names} for good?", abort=True, err=True)
    erasure.erase(store, student, cohorts, reason)
    click.echo(f"The student is erased from every run of {names}.")
    click.echo("Input files, exports and backups are yours to clear.")
