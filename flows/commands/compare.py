"""`cogpath compare`"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import click

from flows.options import format_option, warehouse_option
from warehouse.errors import Refusal

if TYPE_CHECKING:
    from warehouse.folders import Folder
    from warehouse.snapshot import RunEntry, Snapshot
    from warehouse.store import Warehouse


@click.command()
@click.option("--exam", metavar="NAME", help="Needed if the warehouse holds several exams.")
@click.option("--from", "from_year", type=int, metavar="YEAR", help="With --to: just these two years.")
@click.option("--to", "to_year", type=int, metavar="YEAR", help="Only the pairs that end in this year.")
@format_option
@warehouse_option
def compare(
    exam: str | None, from_year: int | None, to_year: int | None, style: str, warehouse: Path
) -> None:
    """Show what changed from year to year. As CSV or JSON, the changes in mastery."""
    from tasks.reports.contents.results import level_names, skill_names
    from tasks.reports.terminal.comparison import describe, describe_trend
    from warehouse import catalog
    from warehouse.integrity import naming_damage
    from warehouse.queries import write_rows
    from warehouse.store import Warehouse

    store = Warehouse.open(warehouse)
    snapshot = store.snapshot()
    runs = _runs(snapshot, exam, from_year, to_year)
    asked = f"from_year = {from_year or 'from_year'} and to_year = {to_year or 'to_year'}"
    read = [store.folder(each).path for each in snapshot.entries if each.is_current]
    with (
        naming_damage(*read),
        _comparison(store, snapshot, runs, from_year, to_year) as folder,
        catalog.connect_draft(folder) as connection,
    ):
        pairs = connection.sql(
            f"select from_year, to_year from cohort_links where {asked} order by 2, 1"
        ).fetchall()
        if not pairs:
            raise Refusal("No other year lies on that side of it. `cogpath runs` lists what is stored.")
        if style == "table":
            skills, levels = skill_names(store, runs), level_names(store, runs)
            parts = [describe(folder, a, b, skills, levels) for a, b in pairs]
            whole = None if from_year or to_year else describe_trend(folder, skills)
            click.echo("\n\n".join(filter(None, [*parts, whole])))
        else:
            write_rows(connection, f"from cohort_changes where {asked}", style, sys.stdout)


def _runs(
    snapshot: "Snapshot", exam: str | None, from_year: int | None, to_year: int | None
) -> list["RunEntry"]:
    exams = {run.exam for run in snapshot.runs if run.is_current}
    if exam is None and len(exams) != 1:
        raise Refusal("Say which exam with --exam. `cogpath runs` lists what is stored.")
    exam = exams.pop() if exam is None else exam
    named = [snapshot.require_current(exam, year) for year in (from_year, to_year) if year is not None]
    if len(named) == 2 and named[0].year >= named[1].year:
        raise click.UsageError("--from must be an earlier year than --to.")
    if len(runs := snapshot.current_runs(exam)) < 2:
        raise Refusal(f"A comparison needs two years, and {exam} has {len(runs)}. Ingest another.")
    return runs


@contextmanager
def _comparison(
    store: "Warehouse", snapshot: "Snapshot", runs: list["RunEntry"], first: int | None, last: int | None
) -> Iterator["Folder"]:
    """Yields the stored comparison; or, if it does not pair these two years, a temporary one that does."""
    from warehouse.folders import Folder
    from warehouse.schema.comparisons import COHORT_LINKS

    entry = snapshot.current_product("comparison", runs[0].exam)
    assert entry is not None  # every exam with two current runs has one
    stored = store.folder(entry)
    if not (first and last) or stored.read(COHORT_LINKS).filter(from_year=first, to_year=last).height:
        yield stored
        return
    from tasks.products.comparison.writing import write_comparison

    with TemporaryDirectory() as draft:  # a comparison names no student
        direct = Folder(Path(draft), {"exam": entry.exam, "comparison_id": "direct"})
        write_comparison(store, [store.folder(run) for run in runs], direct, (first, last))
        yield direct
