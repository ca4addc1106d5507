"""`cogpath verify`, `prune` and `erase`"""

from pathlib import Path

import click

from flows.options import warehouse_option
from warehouse.errors import Refusal

UNLISTED = (
    "The snapshot is older than those folders. Restore a newer snapshot.json, or ingest their files again. "
    "`cogpath prune --unlisted` deletes them."
)
UNFINISHED = (
    "The erasure is not finished, though no other stored file holds the student. Restore those from a "
    "backup, or delete their runs with `cogpath prune --keep 0` or `cogpath discard`. Then erase again."
)


@click.command()
@warehouse_option
def verify(warehouse: Path) -> None:
    """Check every stored file against its manifest.

    It names any file that is missing or changed and any unfinished erasure, and rebuilds warehouse.duckdb.

    It also names runs that are stored but not in the snapshot, as after restoring an older one. Restore a
    newer snapshot.json, or ingest their files again. Until then they are in no view, `erase` still reaches
    them, and only `prune --unlisted` deletes them.
    """
    from warehouse import catalog, erasure, upkeep
    from warehouse.store import Warehouse

    store = Warehouse.open(warehouse)
    catalog.repair(store)
    found = {
        "The warehouse is damaged. Restore these files from a backup.": upkeep.damage(store),
        UNLISTED: list(upkeep.unlisted(store).values()),
        "An erasure is unfinished. Run `cogpath erase` again.": [
            f"{file} holds an erased student." for file in erasure.unfinished(store)
        ],
    }
    if lines := [line for advice, problems in found.items() if problems for line in (*problems, advice)]:
        raise Refusal("\n".join(lines))
    click.echo(f"Every file matches its manifest. Folders checked: {len(store.snapshot().locations())}.")


@click.command()
@click.option(
    "--keep", type=click.IntRange(0), default=1, show_default=True, help="Replaced runs to keep per cohort."
)
@click.option("--exam", metavar="NAME", help="Only this exam's runs.")
@click.option("--unlisted", is_flag=True, help="Also delete what is stored but not in the snapshot.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@warehouse_option
def prune(keep: int, exam: str | None, unlisted: bool, yes: bool, warehouse: Path) -> None:
    """Delete old and rejected runs, and cached fits. Current and held runs always stay.

    The comparisons and growths that used those runs go too.
    """
    from warehouse import upkeep
    from warehouse.store import Warehouse

    store = Warehouse.open(warehouse)
    runs, folders = upkeep.prunable(store.snapshot(), keep, exam), upkeep.unlisted(store, exam)
    for line in [
        *(f"{run.exam} {run.year}: run {run.run_id} ({run.status})" for run in runs),
        *folders.values(),
    ]:
        click.echo(line)
    if folders and not unlisted:
        click.echo(f"They are kept. {UNLISTED}")
        folders = {}
    if (runs or folders) and not yes:
        click.confirm("Delete these runs for good?", abort=True, err=True)
    upkeep.prune(store, runs, list(folders))
    click.echo(f"Runs deleted: {len(runs) + sum(folder.parent.name == 'runs' for folder in folders)}.")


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
    """Remove one student from every stored version and report, for good.

    Without --exam and --year it looks everywhere, and names the cohorts before it asks. It covers every
    sitting of the exam, unless you give --exam NAME@LABEL.

    If it is interrupted, run it again. If a file that may hold the student is damaged, it erases them
    everywhere else, names the file and fails. Restore the file or prune its run, and erase again.
    """
    from warehouse import erasure
    from warehouse.store import Warehouse

    store = Warehouse.open(warehouse)
    found = erasure.search(store, student, exam, year)
    names = ", ".join(f"{exam} {year}" for exam, year in found.cohorts)
    if found.cohorts:
        if not yes:
            click.confirm(f"Erase this student from {names} for good?", abort=True, err=True)
        erasure.erase(store, student, found.cohorts, reason)
    if found.unreadable:
        lines = [f"{file} is damaged, and may still hold the student." for file in found.unreadable]
        raise Refusal("\n".join([*lines, UNFINISHED]))
    click.echo(f"The student is erased from every run of {names}.")
    click.echo("Input files, exports and backups are yours to clear.")
