"""`cogpath diff`"""

import sys
from pathlib import Path

import click

from flows.options import format_option, warehouse_option


@click.command()
@click.argument("runs", nargs=-1, metavar="[OLD] [NEW]")
@click.option("--students", is_flag=True, help="List the students who differ.")
@format_option
@warehouse_option
def diff(runs: tuple[str, ...], students: bool, style: str, warehouse: Path) -> None:
    """Count the students whose state or level differs between two runs.

    One run is set against its cohort's current run. With none, the run that is held.
    """
    from tasks.products import differences
    from tasks.reports.terminal.differences import describe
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
