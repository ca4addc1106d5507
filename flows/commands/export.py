from pathlib import Path

import click

from flows.options import warehouse_option


@click.command()
@click.argument("view", required=False)
@click.option(
    "--out", required=True, type=click.Path(path_type=Path), help="A .csv, .parquet, .xlsx or .duckdb file."
)
@click.option("--exam", metavar="NAME", help="Only this exam.")
@click.option("--year", type=int, metavar="YEAR", help="Only this year.")
@warehouse_option
def export(view: str | None, out: Path, exam: str | None, year: int | None, warehouse: Path) -> None:
    """Write a view as CSV, Parquet or Excel. With no view, write them all as one DuckDB file."""
    from warehouse.export import export_view, export_warehouse
    from warehouse.store import Warehouse

    store = Warehouse.open(warehouse)
    if view:
        click.echo(f"Wrote {export_view(store, view, out, exam, year):,} rows to {out}.")
    else:
        export_warehouse(store, out, exam, year)
        click.echo(f"Wrote {out}, which needs no other file.")
