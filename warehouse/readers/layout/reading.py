"""Response files in, answers out."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from warehouse.readers.faults import FileFault
from warehouse.readers.layout.non_students import find_outsiders
from warehouse.readers.layout.staging import Staging
from warehouse.readers.layout.students import (
    Attendance,
    in_one_case,
    is_present,
    require_order,
    select_students,
)
from warehouse.readers.scoring.answers import Answers, ItemAnswers, Kind
from warehouse.readers.scoring.blanks import with_zeros_restored
from warehouse.readers.scoring.marker import Paper

UNSTATED = {"booklet": pl.lit(None, pl.String), "weight": pl.lit(1.0)}


@dataclass(frozen=True)
class Reading:
    """What the files were like."""

    attendance: Attendance
    items_by_file: Mapping[str, dict[str, None]]  # as ordered sets
    unused: list[str]  # columns, sheets and items that were not read
    like_items: list[str]  # those among them that could be items
    chosen_ids: Mapping[str, str | None]  # by file with no usual heading for them: the one taken, if any
    outsiders: Mapping[str, list[int]]  # by file: the rows left out for not being students
    has_restored_zeros: bool
    encodings: Mapping[str, str]  # by text file
    fault_counts: Mapping[str, int]  # by rule
    faults: list[FileFault]  # the first ones; they quote ids

    def files_with(self, item: str) -> list[str]:
        return [file for file, items in self.items_by_file.items() if item in items]


def read_responses(path: Path, paper: Paper, skipped: Collection[Path] = ()) -> tuple[Answers, Reading]:
    """From a file or a folder. `skipped` are the study's other files, which may lie in the folder too."""
    staging = Staging(paper)
    rows, items = staging.load(path, skipped), staging.coder.finish()
    rows, items, outsiders = _without_outsiders(_attended(rows, items, paper), items, staging)
    staging.coder.check(items, staging.faults)
    if restored := with_zeros_restored(items, rows, paper):
        rows, items = _attended(rows, restored, paper), restored
    rows, attendance = select_students(rows, items, staging)
    return _answers(rows, items, staging), Reading(
        attendance,
        staging.found,
        list(staging.unused),
        list(staging.like_items),
        staging.chosen_ids,
        outsiders,
        bool(restored),
        staging.encodings,
        dict(staging.faults.counts),
        staging.faults.listed,
    )


def read_sittings(path: Path, paper: Paper, skipped: Collection[Path] = ()) -> dict[str, pl.Series]:
    """The ids of those who answered at each sitting, earliest first."""
    staging = Staging(paper)
    rows = _attended(staging.load(path, skipped), staging.coder.finish(), paper)
    rows = rows.with_columns(in_one_case(rows["sitting"])).filter("is_present").drop_nulls("sitting")
    labels = require_order(rows["sitting"].unique().sort().to_list(), staging.settings)
    return {label: rows.filter(sitting=label)["student_id"] for label in labels}


def _attended(rows: pl.DataFrame, items: Mapping[str, ItemAnswers], paper: Paper) -> pl.DataFrame:
    """With `is_present`, and without the rows that have neither an id nor an answer."""
    by_place = pl.Series(is_present([items[item] for item in paper.counted]))
    rows = rows.with_columns(
        is_present=by_place if len(by_place) == rows.height else by_place.gather(rows["place"])
    )
    return rows.filter(pl.col("is_present") | pl.col("student_id").is_not_null())


def _without_outsiders(
    rows: pl.DataFrame, items: dict[str, ItemAnswers], staging: Staging
) -> tuple[pl.DataFrame, dict[str, ItemAnswers], dict[str, list[int]]]:
    verdicts = find_outsiders(rows, items, staging.paper)
    if not verdicts:
        return rows, items, {}
    outside, unclear = (
        [place for place, is_sure in verdicts.items() if is_sure == each] for each in (True, False)
    )
    doubted = rows.filter(pl.col("place").is_in(unclear))
    staging.note("not_students", staging.id_heading, "may not be a student", doubted, "student_id")
    is_outside, named = np.isin(np.arange(staging.coder.count), outside), dict[str, list[int]]()
    for file, row in (
        rows.filter(pl.col("place").is_in(outside)).select("file", "row").sort("file", "row").rows()
    ):
        named.setdefault(list(staging.found)[file], []).append(row)
    items = {
        item: ItemAnswers(each.texts, np.where(is_outside, np.uint8(Kind.BLANK), each.codes))
        for item, each in items.items()
    }
    return rows.filter(~pl.col("place").is_in(outside)), items, named


def _answers(rows: pl.DataFrame, items: dict[str, ItemAnswers], staging: Staging) -> Answers:
    if rows.height < staging.coder.count:
        places = rows["place"].to_numpy().astype(np.intp)
        items = {item: ItemAnswers(each.texts, each.codes.take(places)) for item, each in items.items()}
    rows = rows.with_columns(**{name: value for name, value in UNSTATED.items() if name not in rows.columns})
    groups = {name: f"group_{place}" for place, name in enumerate(staging.settings.groups)}
    groups |= {"sheet": "sheet"} if "sheet" in rows.columns else {}
    students = rows.select("student_id", booklet_sat="booklet", weight="weight").hstack(
        [rows[column].alias(name) for name, column in groups.items()]
    )
    files = pl.Series(list(staging.found), dtype=pl.Enum(list(staging.found)))
    origins = rows.select(files.gather(rows["file"]).alias("file"), "row", pl.col("^version$"))
    return Answers(students, items, origins)
