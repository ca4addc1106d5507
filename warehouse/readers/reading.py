"""Response files in, answers out."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from warehouse.readers.answers import Answers, ItemAnswers
from warehouse.readers.faults import FileFault
from warehouse.readers.paper import Paper
from warehouse.readers.staging import Staging
from warehouse.readers.students import Attendance, select_students

UNSTATED = {"booklet_sat": pl.lit(None, pl.String), "weight": pl.lit(1.0)}  # constants take no memory


@dataclass(frozen=True)
class Reading:
    """What the files were like."""

    attendance: Attendance
    items_by_file: Mapping[str, dict[str, None]]  # as ordered sets
    unused: list[str]  # columns and items that were not read
    like_items: list[str]  # those among them that could be items
    encodings: Mapping[str, str]  # by text file
    fault_counts: Mapping[str, int]  # by rule
    faults: list[FileFault]  # the first ones; they quote ids

    def files_with(self, item: str) -> list[str]:
        return [file for file, items in self.items_by_file.items() if item in items]


def read_responses(path: Path, paper: Paper, skipped: Collection[Path] = ()) -> tuple[Answers, Reading]:
    """From a file or a folder. `skipped` are the study's other files, which may lie in the folder too."""
    staging = Staging(paper)
    with staging.db:
        staging.load(path, skipped)
        items = staging.coder.finish()
        staging.coder.check(items, staging.faults)
        attendance = select_students(staging, items)
        rows = staging.db.sql(f"select {', '.join(_columns(staging))} from sat").to_arrow_table()
    places = rows["place"].to_numpy()
    if not np.array_equal(places, np.arange(staging.coder.count, dtype=places.dtype)):
        items = {item: ItemAnswers(each.texts, each.codes.take(places)) for item, each in items.items()}
    given = pl.DataFrame(pl.from_arrow(rows.drop_columns("place"), rechunk=False))
    unstated = {name: value for name, value in UNSTATED.items() if name not in given.columns}
    students = given.with_columns(**unstated).select("student_id", *UNSTATED, *staging.groups)
    groups = dict(zip(staging.groups, paper.settings.groups, strict=True))
    origins = given.select(
        file=pl.Series(list(staging.found), dtype=pl.Enum(list(staging.found))).gather(given["file"]),
        row="row",
    )
    return Answers(students.rename(groups), items, origins), Reading(
        attendance,
        {file: dict.fromkeys(sorted(found)) for file, found in staging.found.items()},
        list(staging.unused),
        list(staging.like_items),
        staging.encodings,
        dict(staging.faults.counts),
        staging.faults.listed,
    )


def _columns(staging: Staging) -> list[str]:
    booklet = ["booklet as booklet_sat"] if staging.one("select count(booklet) from sat") else []
    weight = ["weight_of(weight) as weight"] if staging.settings.weight else []
    return ["place", "file", "row", "student_id", *booklet, *weight, *staging.groups]
