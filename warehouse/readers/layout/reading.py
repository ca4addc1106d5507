"""Reading the response files into each student's answers, with an account of every row."""

from collections.abc import Collection, Mapping
from functools import reduce
from pathlib import Path

import numpy as np
import polars as pl

from warehouse.readers.formats.sources import passed_over
from warehouse.readers.layout.account import Layout, Rows
from warehouse.readers.layout.non_students import find_non_students
from warehouse.readers.layout.staging import Preparation, Staging
from warehouse.readers.layout.students import in_one_case, require_order, select_students, totals
from warehouse.readers.scoring.answers import Answers, ItemAnswers, Kind, taken
from warehouse.readers.scoring.blanks import with_zeros_restored
from warehouse.readers.scoring.paper import Paper

SHOWN_ROWS = 8


def read_responses(
    path: Path, paper: Paper, skipped: Collection[Path] = (), prepare: Preparation | None = None
) -> tuple[Answers, Layout]:
    """Reads a file or a folder. `skipped` are the study's other files, which may lie in the folder too."""
    staging = Staging(paper, prepare)
    rows, items, others, doubted = _students_rows(staging, path, skipped)
    staging.coder.check(items, staging.faults)
    restored = {} if paper.settings.is_typed else with_zeros_restored(items, rows, paper)
    if restored:
        rows, items = _attended(rows, restored, paper), restored
    if paper.settings.zero_scores == "absent":
        rows = rows.with_columns(is_present=totals(rows, items, paper, 0) > 0)
    absences = rows.filter(~pl.col("is_present"))
    rows, attendance = select_students(rows, items, staging)
    return _answers(rows, items, staging), Layout(
        staging.tables,
        attendance,
        absences.height,
        _by_file(absences.bottom_k(SHOWN_ROWS, by=["file", "row"]), staging),
        _by_file(others, staging),
        _by_file(doubted, staging),
        list(staging.unused),
        list(staging.like_items),
        passed_over(path),
        bool(restored),
        dict(staging.faults.counts),
        staging.faults.listed,
    )


def read_sittings(path: Path, paper: Paper, skipped: Collection[Path] = ()) -> dict[str, pl.Series]:
    """Gives the ids of those who answered at each sitting, earliest sitting first."""
    staging = Staging(paper)
    rows, *_ = _students_rows(staging, path, skipped)
    rows = rows.with_columns(in_one_case(rows["sitting"])).filter("is_present").drop_nulls("sitting")
    labels = require_order(rows["sitting"].unique().sort().to_list(), staging.settings)
    return {label: rows.filter(sitting=label)["student_id"] for label in labels}


def _attended(rows: pl.DataFrame, items: Mapping[str, ItemAnswers], paper: Paper) -> pl.DataFrame:
    """Adds `is_present`, and drops the rows that have neither an id nor an answer."""
    answered = (items[item].codes >= np.uint8(Kind.DOUBLE_MARKED) for item in paper.counted)
    by_place = pl.Series(reduce(np.logical_or, answered))
    rows = rows.with_columns(is_present=by_place if len(by_place) == rows.height else by_place[rows["place"]])
    return rows.filter(pl.col("is_present") | pl.col("student_id").is_not_null())


def _students_rows(
    staging: Staging, path: Path, skipped: Collection[Path]
) -> tuple[pl.DataFrame, dict[str, ItemAnswers], pl.DataFrame, pl.DataFrame]:
    """Gives the students' rows, their answers, the rows that are not students, and the doubtful rows."""
    loaded, items = staging.load(path, skipped), staging.coder.finish()
    rows, place = _attended(loaded, items, staging.paper), pl.col("place")
    sure, doubtful = find_non_students(rows, items, staging.paper)
    doubted = rows.filter(place.is_in(doubtful.implode()))
    others, stated = rows.filter(place.is_in(sure.implode())), staging.settings.not_students
    if stated is None or not set(stated) <= set(others["student_id"]):  # or it is misspelt, or another file's
        staging.note("not_students", staging.id_heading, "may not be a student", doubted, "student_id")
    if sure.is_empty():
        return rows, items, others, doubted
    is_out = np.isin(np.arange(staging.coder.count), sure)
    items = {
        item: ItemAnswers(each.texts, np.where(is_out, np.uint8(Kind.BLANK), each.codes))
        for item, each in items.items()
    }
    return rows.filter(~place.is_in(sure.implode())), items, others, doubted


def _by_file(rows: pl.DataFrame, staging: Staging) -> Rows:
    files, grouped = list(staging.tables), rows.group_by("file").agg(pl.col("row").sort()).sort("file")
    return {files[file]: own for file, own in grouped.rows()}


def _answers(rows: pl.DataFrame, items: dict[str, ItemAnswers], staging: Staging) -> Answers:
    if rows.height < staging.coder.count:
        items = taken(items, rows["place"].to_numpy().astype(np.intp))
    groups = {name: f"group_{place}" for place, name in enumerate(staging.settings.groups)}
    groups |= {"sheet": "sheet"} if "sheet" in rows.columns else {}
    students = rows.select("student_id", "booklet_sat", weight="weight" if "weight" in rows else pl.lit(1.0))
    students = students.hstack([rows[column].alias(name) for name, column in groups.items()])
    files = pl.Series(list(staging.tables), dtype=pl.Enum(list(staging.tables)))
    origins = rows.select(files.gather(rows["file"]).alias("file"), "row", pl.col("^version$"))
    return Answers(students, items, origins)
