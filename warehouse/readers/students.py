"""From staged rows to one row for each student who sat the exam."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from warehouse.readers.answers import ItemAnswers
from warehouse.readers.marks import Kind
from warehouse.readers.sittings import choose_sitting
from warehouse.readers.staging import ROW, Staging
from warehouse.readers.weights import read_weights

ID = pl.col("student_id")
ROUNDED_ID = r"(^|/)\d([.,]\d+)?[eE]\+\d+($|/)"

NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0x3000: ord(" ")}  # full-width to ASCII


@dataclass(frozen=True)
class Attendance:
    rows_read: int
    absentees: int
    zero_weights: int
    students: int


def select_students(
    rows: pl.DataFrame, answers: Mapping[str, ItemAnswers], staging: Staging
) -> tuple[pl.DataFrame, Attendance]:
    """Leaves out absentees and the sittings not chosen, and notes faulty ids and weights."""
    settings = staging.settings
    rows = rows.with_columns(in_one_case(rows[name]) for name in rows.columns if name not in (*ROW, "weight"))
    _check_ids(rows, staging)
    sat = rows.filter("is_present")
    if settings.zero_scores == "absent":
        sat = sat.filter(_totals(staging, answers, 0)[sat["place"]] > 0)
    if settings.sitting:
        sat = choose_sitting(sat, rows["sitting"], staging, lambda: _totals(staging, answers))
    listed = rows["student_id"].n_unique() if settings.sitting else rows.height
    students = read_weights(sat, staging) if settings.weight else sat
    return students, Attendance(
        rows.height, listed - sat.height, sat.height - students.height, students.height
    )


def is_present(answers: list[ItemAnswers]) -> NDArray[np.bool_]:
    found = np.zeros(len(answers[0].codes), bool)
    for given in answers:
        found |= given.codes >= np.uint8(Kind.DOUBLE_MARKED)
    return found


def _totals(
    staging: Staging, answers: Mapping[str, ItemAnswers], least: float = -np.inf
) -> NDArray[np.float64]:
    """By place. No mark counts for less than `least`."""
    paper, totals = staging.paper, np.zeros(staging.coder.count)
    for item in paper.counted:
        cut, given = paper.marker.cuts.get(item), answers[item]
        for booklet in paper.key.booklets:
            marks = np.nan_to_num([each.mark for each in paper.by_code(item, given, booklet)]).clip(least)
            for places in (each.places for each in staging.coder.origins if each.booklet == booklet):
                totals[places] += (marks >= cut if cut else marks).take(given.codes[places])
    return totals


def _check_ids(rows: pl.DataFrame, staging: Staging) -> None:
    heading, ids = staging.id_heading, rows["student_id"]
    staging.note("empty_ids", heading, "the id is empty", rows.filter(ID.is_null()))
    rounded = rows.filter(ID.str.contains("+", literal=True)).filter(ID.str.contains(ROUNDED_ID))
    staging.note("rounded_ids", heading, "is a rounded number", rounded, "student_id")
    hashes = np.sort(ids.hash().to_numpy())
    if (hashes[1:] == hashes[:-1]).any():  # far quicker than the search, which is seldom needed
        same = ["student_id", *["sitting"] * ("sitting" in rows.columns)]
        named = rows.filter(ID.is_not_null(), ~ID.str.contains(ROUNDED_ID)).sort("file", "row")
        repeats = named.with_columns(
            first_file=pl.col("file").first().over(same).replace_strict(dict(enumerate(staging.found))),
            first_row=pl.col("row").first().over(same),
        ).filter(pl.int_range(pl.len()).over(same) > 0)
        staging.note(
            "repeated_ids",
            heading,
            "is also the id in {}, row {}",
            repeats,
            "student_id",
            "first_file",
            "first_row",
        )


def in_one_case(labels: pl.Series) -> pl.Series:
    """`north` and `North` are one group, as are `7(b)` and its full-width form, spelt as most rows do."""
    if labels.dtype != pl.String:
        return labels
    usual: dict[str, str] = {}
    counts = sorted(
        labels.drop_nulls().rename("label").value_counts().rows(), key=lambda each: (-each[1], each[0])
    )
    others = {
        label: first
        for label, _ in counts
        if (first := usual.setdefault(label.translate(NARROW).lower(), label)) != label
    }
    return labels.replace(others) if others else labels
