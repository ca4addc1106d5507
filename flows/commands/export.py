"""`cogpath export`"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from flows.options import key_option, warehouse_option

if TYPE_CHECKING:
    from tasks.runtime.stored import StoredRun
    from warehouse.snapshot import RunEntry
    from warehouse.store import Warehouse


@click.command()
@click.argument("view", required=False)
@click.option(
    "--out", required=True, type=click.Path(path_type=Path), help="A .csv, .parquet, .xlsx or .duckdb file."
)
@click.option("--exam", metavar="NAME", help="Only this exam.")
@click.option("--year", type=int, metavar="YEAR", help="Only this year.")
@click.option(
    "--calibration",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="For `export template`.",
)
@key_option
@warehouse_option
def export(
    view: str | None,
    out: Path,
    exam: str | None,
    year: int | None,
    calibration: Path | None,
    key: Path | None,
    warehouse: Path,
) -> None:
    """Write a view as CSV, Parquet or Excel. With no view, write them all as one DuckDB file.

    `export calibration` writes a .zip with which `cogpath score` needs no warehouse. It holds no student.

    `export template` writes a blank class list, with that file's questions and their worth.

    `export plausible_values` draws each student's ability and graded skills ten times, to analyse groups.

    A comparison of two years goes with the later --year. An export that would have no rows is refused.
    """
    if (view == "template") != (calibration is not None):
        raise click.UsageError("`export template` and --calibration go together.")
    match view:
        case "calibration":
            click.echo(_calibration(*_one_run(warehouse, exam, year), out, key))
        case "template" if calibration:
            from tasks.release.template import write_template

            click.echo(write_template(calibration, out))
        case "plausible_values":
            from tasks.release.plausible import write_plausible_values

            store, released, _ = _one_run(warehouse, exam, year)
            click.echo(write_plausible_values(store, released, out))
        case _:
            click.echo(_views(warehouse, view, out, exam, year))


def _views(warehouse: Path, view: str | None, out: Path, exam: str | None, year: int | None) -> str:
    from warehouse.export import export_view, export_warehouse
    from warehouse.store import Warehouse

    store = Warehouse.open(warehouse)
    if view:
        return f"Wrote {export_view(store, view, out, exam, year):,} rows to {out}."
    export_warehouse(store, out, exam, year)
    return f"Wrote {out}, which needs no other file."


def _one_run(
    warehouse: Path, exam: str | None, year: int | None
) -> tuple["Warehouse", "StoredRun", "RunEntry"]:
    """The current run of this exam and year. Either may be left out if only one run fits."""
    from tasks.release.scripts import current_run
    from warehouse.errors import Refusal
    from warehouse.store import Warehouse

    store = Warehouse.open(warehouse)
    if not (exam and year):
        if not (runs := [run for run in store.snapshot().runs_of(exam, year) if run.is_current]):
            asked = exam or year or "The warehouse"
            raise Refusal(f"{asked} has no current run. `cogpath runs` lists what is stored.")
        if len(runs) > 1:
            raise click.UsageError("Say which with --exam and --year. `cogpath runs` lists what is stored.")
        exam, year = runs[0].exam, runs[0].year
    return store, *current_run(store, exam, year)


def _calibration(
    store: "Warehouse", released: "StoredRun", entry: "RunEntry", out: Path, key_file: Path | None
) -> str:
    from tasks.release.exporting import write_calibration
    from tasks.release.scripts import answer_key
    from warehouse.destinations import check_outside, writing

    key = answer_key(released, key_file)
    check_outside(store, out)
    with writing(out) as draft:
        write_calibration(released, entry, key, draft)
    caution = " It has the answer key, so keep it from students." if key.keyed else ""
    return f"Wrote {out}, the calibration of {entry.exam} {entry.year}.{caution}"
