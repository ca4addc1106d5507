"""`cogpath sql` and `runs`"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from flows.options import format_option, warehouse_option

if TYPE_CHECKING:
    from warehouse.store import Warehouse

RUNS = """
    select exam, year, run_id, status, is_current, date_trunc('second', created_at) as created_at,
        standard_run_id, standard_is_replaced, hold_reason
    from runs where {exam} is null or exam = {exam} or starts_with(exam, {exam} || '@')
    order by exam, year, runs.created_at
"""


@click.command()
@click.argument("query")
@format_option
@warehouse_option
def sql(query: str, style: str, warehouse: Path) -> None:
    """Run a read-only query. `cogpath sql "show tables"` lists the views.

    It can read your own files, as in "from students join 'tutors.csv' using (student_id)", if the query
    spells out the path.

    A table shows at most 1,000 rows. CSV and JSON give them all, and CSV puts ' before text that a
    spreadsheet would run.
    """
    from warehouse.store import Warehouse

    _print(Warehouse.open(warehouse), query, style)


@click.command()
@click.option("--exam", metavar="NAME", help="Only this exam's runs.")
@format_option
@warehouse_option
def runs(exam: str | None, style: str, warehouse: Path) -> None:
    """List every run: current, replaced, held and rejected."""
    from warehouse.schema import literal
    from warehouse.store import Warehouse

    store = Warehouse.open(warehouse)
    _print(store, RUNS.format(exam=literal(exam and store.snapshot().spelling(exam))), style)


def _print(store: "Warehouse", query: str, style: str) -> None:
    from warehouse import catalog
    from warehouse.queries import run_query

    catalog.repair(store)
    with catalog.connect(store) as connection:
        run_query(connection, query, style, sys.stdout)
