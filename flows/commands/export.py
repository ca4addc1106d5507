"""`cogpath export`"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from flows.options import key_option, warehouse_option

if TYPE_CHECKING:
    from warehouse.store import Warehouse


@click.command()
@click.argument("view", required=False)
@click.option(
    "--out", required=True, type=click.Path(path_type=Path), help="A .csv, .parquet, .xlsx or .duckdb file."
)
@click.option("--exam", metavar="NAME", help="Only this exam.")
@click.option("--year", type=int, metavar="YEAR", help="Only this year.")
@key_option
@warehouse_option
def export(
    view: str | None, out: Path, exam: str | None, year: int | None, key: Path | None, warehouse: Path
) -> None:
    """Write a view as CSV, Parquet or Excel. With no view, write them all as one DuckDB file.

    `export calibration` writes a .zip with which `cogpath score` needs no warehouse. It holds no student.
    """
    from warehouse.export import export_view, export_warehouse
    from warehouse.store import Warehouse

    store = Warehouse.open(warehouse)
    if view == "calibration":
        click.echo(_export_calibration(store, out, exam, year, key))
    elif view:
        click.echo(f"Wrote {export_view(store, view, out, exam, year):,} rows to {out}.")
    else:
        export_warehouse(store, out, exam, year)
        click.echo(f"Wrote {out}, which needs no other file.")


def _export_calibration(
    store: "Warehouse", out: Path, exam: str | None, year: int | None, key_file: Path | None
) -> str:
    from tasks.release.exporting import write_calibration
    from tasks.release.scripts import answer_key, current_run
    from warehouse.destinations import check_outside, writing

    snapshot = store.snapshot()
    runs = snapshot.current_runs(exam) if exam else [run for run in snapshot.runs if run.is_current]
    if not (exam and year):
        if len(runs := [run for run in runs if year in (None, run.year)]) != 1:
            raise click.UsageError("Say which with --exam and --year. `cogpath runs` lists what is stored.")
        exam, year = runs[0].exam, runs[0].year
    released, entry = current_run(store, exam, year)
    key = answer_key(released, key_file)
    check_outside(store, out)
    with writing(out) as draft:
        write_calibration(released, entry, key, draft)
    caution = " It has the answer key, so keep it from students." if key.keyed else ""
    return f"Wrote {out}, the calibration of {entry.exam} {entry.year}.{caution}"
