"""From staged rows to one row for each student who sat the exam: ids, sittings and weights."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

import duckdb
import numpy as np
import polars as pl

from warehouse.database import in_memory
from warehouse.errors import Refusal
from warehouse.readers.layout.account import Attendance
from warehouse.readers.layout.staging import ROW, Staging
from warehouse.readers.names import fold, listing
from warehouse.readers.scoring.answers import Answers, ItemAnswers, taken
from warehouse.readers.scoring.outcomes import mark_items
from warehouse.readers.scoring.paper import Paper
from warehouse.readers.settings import ResponseSettings

ID = pl.col("student_id")
ROUNDED_ID = r"(^|/)\d([.,]\d+)?[eE]\+\d+($|/)"
SITTING, WEIGHT = pl.col("sitting"), pl.col("weight")
NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0x3000: ord(" ")}  # full-width to ASCII
LIGHTEST, HEAVIEST = 1e-9, 1e12  # weights whose sums fit the decimal(38, 15) that they are added in


def select_students(
    rows: pl.DataFrame, answers: Mapping[str, ItemAnswers], staging: Staging
) -> tuple[pl.DataFrame, Attendance]:
    """Leaves out absentees and the sittings not chosen, and notes faulty ids and weights."""
    settings = staging.settings
    rows = rows.with_columns(in_one_case(rows[name]) for name in rows.columns if name not in (*ROW, "weight"))
    _check_ids(rows, staging)
    sat = rows.filter("is_present")
    if settings.sitting:
        sat = _choose_sitting(sat, rows["sitting"], answers, staging)
    listed = rows["student_id"].n_unique() if settings.sitting else rows.height
    students = _read_weights(sat, staging) if "weight" in sat else sat
    absentees, weightless = listed - sat.height, sat.height - students.height
    return students, Attendance(rows.height, absentees, weightless, students.height)


def totals(
    rows: pl.DataFrame, items: Mapping[str, ItemAnswers], paper: Paper, least: float = -np.inf
) -> pl.Series:
    """Gives each staged row's total. No mark counts for less than `least`."""
    earned = np.zeros(rows.height)
    for each in mark_items(Answers(rows, taken(items, rows["place"].to_numpy())), paper, {}).values():
        earned += np.nan_to_num(each.scale).clip(least).take(each.outcomes)
    return pl.Series(earned)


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
            first_file=pl.col("file").first().over(same).replace_strict(dict(enumerate(staging.tables))),
            first_row=pl.col("row").first().over(same),
        ).filter(pl.int_range(pl.len()).over(same) > 0)
        problem = "is also the id in {}, row {}"
        staging.note("repeated_ids", heading, problem, repeats, "student_id", "first_file", "first_row")


def in_one_case(labels: pl.Series) -> pl.Series:
    """Spells each label as most rows do, among those that differ only in case or in full-width letters."""
    if labels.dtype != pl.String:
        return labels
    counts = (
        labels.drop_nulls().rename("label").value_counts().sort("count", "label", descending=[True, False])
    )
    usual = {label.translate(NARROW).lower(): label for label in counts["label"].reverse()}
    spelt = {label: usual[label.translate(NARROW).lower()] for label in counts["label"]}
    return labels.replace(spelt) if len(usual) < len(spelt) else labels


def _choose_sitting(
    rows: pl.DataFrame, sittings: pl.Series, answers: Mapping[str, ItemAnswers], staging: Staging
) -> pl.DataFrame:
    """Keeps one row per student. `rows` have answers, and `sittings` include those of absentees."""
    settings, labels = staging.settings, sittings.drop_nulls().unique().sort().to_list()
    column, rule = settings.sitting_column, fold(settings.sitting or "")
    staging.note("empty_sittings", column, "the sitting is empty", rows.filter(SITTING.is_null()))
    if named := [label for label in labels if fold(label) == rule]:
        return rows.filter(SITTING.is_in(named))
    if rule == "best":
        rank = -totals(rows, answers, staging.paper)
    elif rule in ("first", "last"):
        in_order = require_order(labels, settings)[:: -1 if rule == "last" else 1]
        rank = rows["sitting"].cast(pl.Enum(in_order)).to_physical()
    else:
        raise Refusal(
            f"No row has {settings.sitting} in {column}. Set `sitting` to first, last, best, all or a label.",
            details=f"{column} has: {listing(labels)}",
        )
    ranked = rows.with_columns(rank=rank).sort("rank", "sitting", "place", nulls_last=True)
    return ranked.unique("student_id", keep="first").sort("place").drop("rank")


def in_time(labels: Sequence[str], order: Sequence[str]) -> list[str] | None:
    """Sorts sittings by `order`, or else as numbers or dates. It never takes the alphabet for time."""
    given = [fold(label) for label in order]
    if given and all(fold(label) in given for label in labels):
        return sorted(labels, key=lambda label: given.index(fold(label)))
    for kind, form in (("bigint", r"\d{1,5}|(19|20)\d{4}(\d\d)?"), ("timestamp", r"\d{4}[-/]\d.*")):
        if not given and all(re.fullmatch(form, label) for label in labels):
            query = f"select label from unnest(?::text[]) as given(label) order by label::{kind}, label"
            with in_memory() as db, suppress(duckdb.ConversionException):
                return [label for (label,) in db.execute(query, [labels]).fetchall()]
    return None


def require_order(labels: Sequence[str], settings: ResponseSettings) -> list[str]:
    if (in_order := in_time(labels, settings.sitting_order)) is not None:
        return in_order
    raise Refusal(
        f"The order of the sittings in {settings.sitting_column} is not known. "
        "List them all in `sitting_order` in the study file, earliest first, "
        "or write each as a number or as a date with the year first, such as 2025-03-12 09:10.",
        details=f"{settings.sitting_column} has: {listing(labels)}",
    )


def _read_weights(rows: pl.DataFrame, staging: Staging) -> pl.DataFrame:
    """Turns the weights into numbers, drops the students of weight zero, and notes faulty weights."""
    note, decimal = partial(staging.note, "bad_weights", staging.settings.weight), staging.settings.decimal
    number = _ungrouped(decimal).str.replace_all(",", ".").cast(pl.Float64, strict=False)
    rows = rows.with_columns(WEIGHT.fill_null(""), number=number).filter(pl.col("number").ne_missing(0))
    is_weight = pl.col("number").is_between(LIGHTEST, HEAVIEST).fill_null(False)
    note("is not a positive number", rows.filter(~is_weight), "weight")
    for mark in ",.":
        marked = rows.filter(WEIGHT.str.contains(mark, literal=True))
        if decimal is None and _may_group_thousands(rows, mark):
            note("may have a decimal mark or a thousands separator", marked, "weight")
        elif decimal not in (None, mark):
            is_grouped = WEIGHT.str.contains(rf"^[1-9]\d{{0,2}}([{mark}]\d{{3}})+([^{mark}0-9]\d+)?$")
            note("has another decimal mark than `decimal`", marked.filter(~is_grouped), "weight")
    return rows.with_columns(weight=pl.when(is_weight).then("number").otherwise(1.0)).drop("number")


def _ungrouped(decimal: str | None) -> pl.Expr:
    """Removes thousands separators. In 1,234.5 and 1.234,5 the last mark is the decimal one."""
    without = {".": WEIGHT.str.replace_all(",", ""), ",": WEIGHT.str.replace_all(".", "", literal=True)}
    if decimal:
        return without[decimal]
    return (
        pl.when(WEIGHT.str.contains(r"^\d{1,3}(,\d{3})+\.\d+$"))
        .then(without["."])
        .when(WEIGHT.str.contains(r"^\d{1,3}(\.\d{3})+,\d+$"))
        .then(without[","])
        .otherwise(WEIGHT.str.replace_all("[ \u202f'](\\d{3})", "${1}"))
    )


def _may_group_thousands(rows: pl.DataFrame, mark: str) -> bool:
    """A weight such as 1,234 is ambiguous among 987 or 17.5, and is not among 17,4682."""
    is_marked = WEIGHT.str.contains(mark, literal=True)
    is_grouped = WEIGHT.str.contains(rf"^[1-9]\d{{0,2}}[{mark}]\d{{3}}$")
    is_larger = (pl.col("number") >= 100) | WEIGHT.str.contains("[.,]")
    return bool(rows.select(is_grouped.filter(is_marked).all() & is_larger.filter(~is_marked).any()).item())
