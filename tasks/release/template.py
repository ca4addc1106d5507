"""A blank class list for a calibration's paper. It gives each question's worth, and nothing of the key."""

import csv
import re
from pathlib import Path

import polars as pl
import xlsxturbo

from tasks.intake.calibration import opened_calibration
from tasks.release.scripts import answer_key
from tasks.reports.contents.results import Results
from tasks.runtime.stored import Tables
from tasks.wording.sentences import Words
from warehouse.destinations import writing
from warehouse.errors import Refusal
from warehouse.queries import as_cell
from warehouse.readers.layout.scripts import Marking
from warehouse.readers.names import listing, naturally
from warehouse.readers.scoring.paper import Paper

ROWS = 200  # that a workbook has ready to type in; more may follow
Row = dict[str, str | float]  # by heading


def write_template(calibration: Path, out: Path) -> str:
    """Writes the sheet as Excel or CSV, by its suffix. Gives the line to print."""
    if (write := {".xlsx": _write_excel, ".csv": _write_csv}.get(out.suffix.lower())) is None:
        raise Refusal("A template is an .xlsx or a .csv file. End its name with one of them.")
    with opened_calibration(calibration) as (released, entry):
        marking = Marking.of(released.folder, released.study.responses, answer_key(released, None))
        language = Results.worded(
            entry, Tables(released.folder), released.manifest.settings
        ).settings.language
    paper = marking.paper
    t, items = Words(language), _in_order(paper)  # not a board's own phrases, which `score` would not know
    worth: Row = {item: paper.tops[item] if item in paper.counted else 0.0 for item in items}
    booklets = list(marking.lacking or paper.key.booklets)
    booklet = paper.settings.booklet or (t("list.booklet") if len(booklets) > 1 else None)
    about = {t("list.name"): t("list.out_of")} | ({booklet: ""} if booklet else {})
    first: Row = {**about, **worth, t("list.notes"): ""}
    with writing(out) as draft:
        write(first, paper, draft)
    said = f"Wrote {out}, a blank class list for {entry.exam} {entry.year}. {_what_to_type(paper, items)}"
    return said + f" Give their booklet too, as one of {listing(booklets)}." * (len(booklets) > 1)


def _in_order(paper: Paper) -> list[str]:
    """Questions that are numbered alike go by number, since a Q-matrix may have sorted them by skill."""
    stems = {re.split(r"\d", item)[0] for item in paper.items}
    return sorted(paper.items, key=naturally) if len(stems) == 1 else list(paper.items)


def _what_to_type(paper: Paper, items: list[str]) -> str:
    marked = [item for item in items if item in paper.counted and item not in paper.keyed]
    cells = "the answers that they gave" if paper.keyed else "their marks"
    cells += f" (but marks for {listing(marked, 20)})" if paper.keyed and marked else ""
    return f"Give each student a row with {cells}, or “absent”."


def _write_csv(first: Row, _: Paper, file: Path) -> None:
    cells = [own if isinstance(own, str) else f"{own:g}" for own in first.values()]
    with file.open("w", encoding="utf-8-sig", newline="") as out:
        csv.writer(out).writerows([map(as_cell, first), cells])


def _write_excel(first: Row, paper: Paper, file: Path) -> None:
    """The columns of answers are formatted as text, or Excel would turn 3/4 into a date."""
    widths = {place: max(len(heading) + 3, 6) for place, heading in enumerate(first)}
    xlsxturbo.df_to_xlsx(
        pl.DataFrame({heading: [cell, *[None] * ROWS] for heading, cell in first.items()}),
        file,
        freeze_panes=(2, 1),
        column_widths=widths | dict.fromkeys((0, len(first) - 1), 26),
        header_format={"bold": True},
        column_formats={item: {"num_format": "@"} for item in paper.keyed},
    )
