import sys
from pathlib import Path

import click

from flows.options import FILE, exam_option, format_option, warehouse_option, year_option

key_option = click.option("--key", type=FILE, help="The key that the cohort was marked with, if it had one.")


@click.command()
@click.argument("runs", nargs=-1, metavar="[OLD] [NEW]")
@click.option("--students", is_flag=True, help="List the students who differ.")
@format_option
@warehouse_option
def diff(runs: tuple[str, ...], students: bool, style: str, warehouse: Path) -> None:
    """Count the students whose state or level differs between two runs.

    One run is set against its cohort's current run. With none, the run that is held.
    """
    from tasks.reports.terminal.differences import describe
    from tasks.signoff import differences
    from warehouse.queries import write_rows
    from warehouse.store import Warehouse

    if len(runs) > 2:
        raise click.UsageError("Name at most two runs.")
    store = Warehouse.open(warehouse)
    old, new = differences.choose(store.snapshot(), runs)
    if style == "table" and not students:
        click.echo(describe(store, old, new))
        return
    with differences.connect(store, old, new) as connection:
        write_rows(connection, differences.STUDENTS if students else differences.COUNTS, style, sys.stdout)


@click.command()
@click.argument("responses", type=FILE)
@exam_option
@year_option
@key_option
@format_option
@warehouse_option
def score(responses: Path, exam: str, year: int, key: Path | None, style: str, warehouse: Path) -> None:
    """Score scripts with a year's released calibration, and store nothing."""
    from tasks.runtime.stored import StoredRun
    from tasks.signoff.scripts import RESULTS, scored
    from warehouse import catalog
    from warehouse.integrity import require_whole
    from warehouse.queries import write_rows
    from warehouse.store import Warehouse

    store = Warehouse.open(warehouse)
    released = StoredRun(store.folder(store.snapshot().require_current(exam, year)))
    require_whole(released.folder.path)
    with catalog.connect_draft(released.folder, scratch=scored(released, responses, key)) as connection:
        write_rows(connection, RESULTS, style, sys.stdout)


@click.command()
@click.argument("responses", type=FILE)
@exam_option
@year_option
@key_option
@warehouse_option
def amend(responses: Path, exam: str, year: int, key: Path | None, warehouse: Path) -> None:
    """Add late or re-marked scripts to a released year, changing nobody else."""
    from tasks.reports.terminal.differences import describe
    from tasks.signoff import amending
    from warehouse.store import Warehouse

    store = Warehouse.open(warehouse)
    current = store.snapshot().require_current(exam, year)
    amended = amending.amend(store, current, responses, key)
    click.echo(describe(store, current, amended))
    click.echo(f"It is not current until `cogpath approve {amended.run_id} --by NAME --reason TEXT`.")
