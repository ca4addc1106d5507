"""Rows of keys, summaries and footers. One is left out only if no student could have it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from warehouse.readers.names import fold, number
from warehouse.readers.scoring.answers import BESIDE, FIRST_ANSWER, ItemAnswers, Kind
from warehouse.readers.scoring.marker import Paper

ID = pl.col("student_id")
NUMBERED = r"[0-9@]"  # an id that is not just words
NO_NAME = (
    r"(?i)^((.+ )?(totals?|average)|answer key|median|m(ax|in)imum"
    r"|max(imum)? (score|mark|point)s?|答案|小计|合计|总计|满分|(平均|最高|最低)分)$"
)
SELDOM_A_NAME = r"(?i)^(key|answers?|(.+ )?(sum|mean))$"
PLACEHOLDER = r"(?i)^(max|00+|9999+)$"  # doubted with full marks only: scanners number the key's sheet so


class NonStudents(NamedTuple):
    """Places among the rows."""

    sure: pl.Series
    doubtful: pl.Series


def find_non_students(rows: pl.DataFrame, answers: Mapping[str, ItemAnswers], paper: Paper) -> NonStudents:
    """docs/files.md states the rules. No mark, however rare or high, takes a student out."""
    settings, counted = paper.settings, {item: answers[item] for item in paper.counted}
    has_statistics, is_word = pl.col("has_statistics"), ~ID.str.contains(NUMBERED).fill_null(False)
    is_named = _is_among([*(settings.not_students or ()), *filter(None, [settings.key_row])])
    rows = rows.with_columns(has_statistics=pl.Series(_has_statistics(counted, paper)).gather(rows["place"]))
    is_labelled = ID.str.contains(f"{NO_NAME}|{SELDOM_A_NAME}|{PLACEHOLDER}")
    odd = rows.filter(is_word | is_labelled | is_named | has_statistics)
    is_sure = is_named | ID.str.contains(NO_NAME).fill_null(False) | (has_statistics & is_word)
    is_unlike = (
        is_word if _are_numbered(rows["student_id"]) else ID.str.contains(SELDOM_A_NAME).fill_null(True)
    )
    edges = _at_edges(rows, odd.filter(is_unlike | is_sure)["place"])
    is_apart = pl.col("place").is_in(edges.implode())
    is_sure |= is_apart & ~pl.col("is_present")
    others = odd.filter(~is_sure, "is_present", ID.is_not_null(), settings.not_students is None)
    full = [place for place in others.filter(is_labelled)["place"] if _has_full_marks(place, counted, paper)]
    doubtful = others.filter(is_apart | has_statistics | pl.col("place").is_in(full))
    return NonStudents(odd.filter(is_sure)["place"], doubtful["place"])


def _are_numbered(ids: pl.Series) -> bool:
    """Judged away from the ends, where the other rows are."""
    sample = ids.gather_every(1 + len(ids) // 2_000).drop_nulls()
    middle = sample[len(sample) // 4 : len(sample) - len(sample) // 4]
    return middle.str.contains(NUMBERED).sum() > 0.9 * len(middle)


def _is_among(ids: list[str]) -> pl.Expr:
    return (
        ID.str.to_lowercase().is_in([each.lower() for each in ids]).fill_null(False) if ids else pl.lit(False)
    )


def _at_edges(rows: pl.DataFrame, odd: pl.Series) -> pl.Series:
    """Those of the odd places that no other row parts from an end of their file."""
    row, usual = pl.col("row"), pl.col("row").filter(~pl.col("place").is_in(odd.implode()))
    is_outside = (row < usual.min().over("file")) | (row > usual.max().over("file"))
    return rows.filter(is_outside)["place"] if len(odd) else odd


def _has_statistics(items: Mapping[str, ItemAnswers], paper: Paper) -> NDArray[np.bool_]:
    """By place: whether most of the row's values are means or percentages, on items marked more coarsely."""
    odd, given = np.zeros((2, len(next(iter(items.values())).codes)), np.uint16)
    for item, each in items.items():
        is_odd = np.array([False] * FIRST_ANSWER + [_is_statistic(text) for text in each.texts])
        is_odd &= each.counts <= max(2, len(each.codes) / 200)
        if item in paper.marker.keyed:  # a written answer may be any number
            booklet = next(name for name, form in paper.key.booklets.items() if item in form)
            is_odd &= [meaning.kind == Kind.BAD for meaning in paper.by_code(item, each, booklet)]
        if 0 < 3 * each.counts[is_odd].sum() <= each.counts[FIRST_ANSWER:].sum():
            odd += is_odd.take(each.codes)
    for each in items.values() if odd.any() else ():
        given += each.codes >= FIRST_ANSWER
    return np.asarray((odd > 1) & (2 * odd >= given))


def _is_statistic(text: str) -> bool:
    """Examiners give halves and quarters."""
    value = number(fold(text.rpartition(BESIDE)[2]).removesuffix("%"))
    return value is not None and (text.endswith("%") or value % 0.25 != 0)


def _has_full_marks(place: int, items: Mapping[str, ItemAnswers], paper: Paper) -> bool:
    """On any booklet of the key."""

    def is_highest(item: str, booklet: str) -> bool:
        marks = np.nan_to_num([each.mark for each in paper.by_code(item, items[item], booklet)])
        return bool(marks[items[item].codes[place]] == marks.max())

    return any(all(is_highest(item, booklet) for item in items) for booklet in paper.key.booklets)
