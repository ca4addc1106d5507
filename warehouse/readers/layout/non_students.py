"""Rows of keys, summaries and footers. One is left out only if no student could have it.

No mark, however rare or high, takes a student out. A file's ends are the rows before its first student and
after its last. A row is left out if it has:

- a label that is nobody's name, such as `Total`;
- mostly finer values than the marks are, and either no id, or words as its id and the columns' means;
- words among numbered ids, at an end, and no answers.

It is doubtful, and the user is asked, if it has:

- words among numbered ids, at an end, with answers;
- such finer values otherwise, or is a last row of means;
- an id such as `Key` or `Sum` at an end or with full marks, or one such as `000` with full marks.
"""

from collections.abc import Iterable, Mapping

import numpy as np
import polars as pl
from numpy.typing import NDArray

from warehouse.readers.names import fold, number
from warehouse.readers.scoring.answers import BESIDE, FIRST_ANSWER, ItemAnswers, Kind, file_mark
from warehouse.readers.scoring.paper import Paper

ID = pl.col("student_id")
NUMBERED = r"[0-9@]"  # an id that is not just words
NO_NAME = (
    r"(?i)^((.+ )?(totals?|average)|answer key|correct( answers?)?|median|m(ax|in)imum|highest|lowest|out of"
    r"|(max(imum|\.)?|full) ((score|mark|point)s?|possible)|(marks|points) possible|standard deviation"
    r"|答案|小计|合计|总计|满分|(平均|最高|最低)分|得分率|标准差)$"
)
SELDOM_A_NAME = r"(?i)^(key|answers?|(.+ )?(sum|mean))$"
PLACEHOLDER = r"(?i)^(max|00+|9999+)$"  # doubted with full marks only: scanners number the key's sheet so
ALSO_A_NAME = r"^(Max|Key|Sum|Mean)$"  # so written, and in the midst of names, these are students
ROUNDING = 0.051  # of a mean that is printed to one decimal
MOST_COMPARED = 200  # rows that are compared with the means; by judgement, no file has more summaries


def find_non_students(
    rows: pl.DataFrame, answers: Mapping[str, ItemAnswers], paper: Paper
) -> tuple[pl.Series, pl.Series]:
    """Gives the places of the rows that are surely not students, and of the doubtful ones."""
    settings, counted = paper.settings, {item: answers[item] for item in paper.counted}
    has_statistics, is_word = pl.col("has_statistics"), ~ID.str.contains(NUMBERED).fill_null(False)
    is_named = ID.is_in([*(settings.not_students or ()), settings.key_row or ""]).fill_null(False)
    is_labelled = ID.str.contains(f"{NO_NAME}|{SELDOM_A_NAME}|{PLACEHOLDER}")
    rows = rows.with_columns(has_statistics=pl.Series(_has_statistics(counted, paper)).gather(rows["place"]))
    odd = rows.filter(is_word | is_labelled | is_named | has_statistics)
    is_sure = is_named | ID.str.contains(NO_NAME).fill_null(False)
    is_last = is_word & (pl.col("row") == pl.col("row").max().over("file"))
    has_means = _among(_with_means(odd.filter(has_statistics | is_last), odd.filter(is_sure), counted))
    is_sure |= has_statistics & (ID.is_null() | (is_word & (has_means | ID.str.contains(SELDOM_A_NAME))))
    are_numbered = _are_numbered(rows["student_id"])
    is_unlike = is_word if are_numbered else ID.str.contains(SELDOM_A_NAME)
    is_apart = _among(_at_edges(rows, odd.filter(is_unlike.fill_null(True) | is_sure)["place"]))
    is_sure |= is_apart & ~pl.col("is_present")
    others = odd.filter(~is_sure, "is_present", ID.is_not_null())
    is_inside = ~_among(_at_edges(rows, odd.filter(is_labelled | is_sure)["place"]))
    labelled = others.filter(is_labelled & ~(ID.str.contains(ALSO_A_NAME) & is_inside & (not are_numbered)))
    full = [place for place in labelled["place"] if _has_full_marks(place, counted, paper)]
    doubtful = others.filter(is_apart | has_statistics | has_means | _among(full))
    return odd.filter(is_sure)["place"], doubtful["place"]


def _among(places: Iterable[int]) -> pl.Expr:
    return pl.col("place").is_in(list(places))


def _with_means(rows: pl.DataFrame, summaries: pl.DataFrame, items: Mapping[str, ItemAnswers]) -> list[int]:
    """Finds the rows whose every value is the mean of its column. Whole and half marks are a student's."""
    places, found, means = rows["place"].head(MOST_COMPARED).to_numpy(), [], []
    left_out = np.union1d(places, summaries["place"])
    for each in items.values() if len(places) else ():
        marks = np.array([None] * FIRST_ANSWER + [file_mark(text)[0] for text in each.texts], float)
        counts = each.counts - np.bincount(each.codes[left_out], minlength=len(marks))
        found.append(marks[each.codes[places]])
        means.append(np.nansum(marks * counts) / max(counts[np.isfinite(marks)].sum(), 1))
    values = np.reshape(found, (len(means), len(places))).T
    is_fine = 2 * np.count_nonzero(values % 0.5, axis=1) > len(means)
    return [*places[is_fine & (np.abs(values - means) <= ROUNDING).all(axis=1)].tolist()]


def _are_numbered(ids: pl.Series) -> bool:
    """Says whether the ids are numbered, judging by the middle of the rows, where no summary is."""
    sample = ids.gather_every(1 + len(ids) // 2_000).drop_nulls()
    middle = sample[len(sample) // 4 : len(sample) - len(sample) // 4]
    return middle.str.contains(NUMBERED).sum() > 0.9 * len(middle)


def _at_edges(rows: pl.DataFrame, odd: pl.Series) -> pl.Series:
    """Finds the `odd` rows that lie before a file's first ordinary row, or after its last."""
    row, usual = pl.col("row"), pl.col("row").filter(~_among(odd))
    is_outside = (row < usual.min().over("file")) | (row > usual.max().over("file"))
    return rows.filter(is_outside)["place"] if len(odd) else odd


def _has_statistics(items: Mapping[str, ItemAnswers], paper: Paper) -> NDArray[np.bool_]:
    """Marks the rows whose values are mostly means or percentages, on items that are marked more coarsely."""
    odd, given = np.zeros((2, len(next(iter(items.values())).codes)), np.uint16)
    for item, each in items.items():
        is_odd = np.array([False] * FIRST_ANSWER + [_is_statistic(text) for text in each.texts])
        is_odd &= each.counts <= max(2, len(each.codes) / 200)
        if item in paper.keyed:  # a written answer may be any number
            booklet = next(name for name, form in paper.key.booklets.items() if item in form)
            is_odd &= [meaning.kind == Kind.BAD for meaning in paper.by_code(item, each, booklet)]
        if 0 < 3 * each.counts[is_odd].sum() <= each.counts[FIRST_ANSWER:].sum():
            odd += is_odd.take(each.codes)
    for each in items.values() if odd.any() else ():
        given += each.codes >= FIRST_ANSWER
    return np.asarray((odd > 1) & (2 * odd >= given))


def _is_statistic(text: str) -> bool:
    """A percentage is a statistic, as is a number finer than the quarter marks that examiners give."""
    value = number(fold(text.rpartition(BESIDE)[2]).removesuffix("%"))
    return value is not None and (text.endswith("%") or value % 0.25 != 0)


def _has_full_marks(place: int, items: Mapping[str, ItemAnswers], paper: Paper) -> bool:
    """Says whether the row has full marks on some booklet of the key."""

    def is_highest(item: str, booklet: str) -> bool:
        marks = np.nan_to_num([each.mark for each in paper.by_code(item, items[item], booklet)])
        return bool(marks[items[item].codes[place]] == marks.max())

    return any(all(is_highest(item, booklet) for item in items) for booklet in paper.key.booklets)
