"""From answers to scores: each cell's mark, what blanks mean, which items remain, and the pooled patterns."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from string import ascii_letters, digits
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from warehouse.database import in_memory
from warehouse.errors import Refusal
from warehouse.readers.names import fold
from warehouse.readers.scoring.answers import NO_ANSWERS, Answers, Kind, as_strings, narrow, recoded
from warehouse.readers.scoring.blanks import BlankDesign, Mask, find_design, not_given
from warehouse.readers.scoring.out_of_range import out_of_range
from warehouse.readers.scoring.outcomes import EMPTY, MarkedItem, mark_items
from warehouse.readers.scoring.paper import Paper

SAMPLE = 20_000  # students from whom the design is inferred; by judgement, enough for rare booklets
MOST_BOOKLETS = 500  # by judgement, a column with more labels does not hold booklets
RARE = 0.05  # of a booklet's students, by judgement: so few answers to an item may be in the wrong rows
Legend = dict[float, str]  # by mark
MISSING = "."
BEYOND_ASCII = range(0x100, 0xD800)  # each is one unit of UTF-16
LARGEST_TABLE = 2**24  # numbers up to this are ranked by counting, which is quicker than sorting


@dataclass(frozen=True, eq=False)
class Scores:
    """A cohort's answers once they are marked, from which the stored tables' rows are made."""

    answers: Answers
    paper: Paper
    marked: Mapping[str, MarkedItem]  # every counted item of the paper
    legends: Mapping[str, Legend]  # of the items in the patterns
    design: BlankDesign
    blanks_are: str
    patterns: pl.DataFrame  # the rows of that table
    pattern: NDArray[np.int32]  # (students,)

    @property
    def items(self) -> list[str]:
        """The items in the patterns."""
        return list(self.legends)

    def count(self, kind: Kind) -> int:
        """Counts the cells of one kind, over the items in the patterns."""
        return sum(int(self.marked[item].counts[kind]) for item in self.items)

    def students(self) -> pl.DataFrame:
        """Gives the rows of `students`."""
        rows = self.answers.students.drop("booklet_sat").insert_column(1, pl.Series("pattern", self.pattern))
        return rows if rows["student_id"].is_sorted() else rows.sort("student_id")

    def item_rows(self, passages: Mapping[str, str]) -> list[dict[str, Any]]:
        """Gives the rows of `items`."""
        return [
            {
                "item": item,
                "position": position,
                "max_score": self.marked[item].top,
                "passage": passages.get(item),
            }
            for position, item in enumerate(self.items, 1)
        ]

    def item_marks(self) -> list[dict[str, Any]]:
        """Gives the rows of `item_marks`."""
        return [
            {"item": item, "symbol": symbol, "mark": mark}
            for item, own in self.legends.items()
            for mark, symbol in own.items()
        ]

    def item_responses(self) -> pl.DataFrame:
        """Gives the rows of `item_responses`."""
        return pl.DataFrame(
            {"item": item, "correct": each.correct, "incorrect": each.incorrect}
            | {kind.name.lower(): int(each.counts[kind]) for kind in NO_ANSWERS}
            for item, each in self.marked.items()
        )

    def intake(self) -> dict[str, Any]:
        """Gives the row of `intake`, without the attendance."""
        totals = sorted((fold(item), each.correct, each.incorrect) for item, each in self.marked.items())
        return {
            "design": self.design.name,
            "blanks_are": self.blanks_are,
            "is_weighted": self.paper.settings.weight is not None,
            "answers_fingerprint": hashlib.sha256(
                json.dumps([self.answers.students.height, totals]).encode()
            ).hexdigest(),
        }


def score(
    answers: Answers,
    paper: Paper,
    known: Mapping[str, Legend] | None = None,
    outside_booklets: Mapping[str, Mask] | None = None,
) -> Scores:
    """Marks the answers. The patterns have the items already `known`, or else all that somebody attempted.

    A cohort shows its own booklets. For further scripts, `outside_booklets` says who was not given an item.
    """
    marked = mark_items(answers, paper, out_of_range(answers.items, paper))
    taken = {item: each for item, each in marked.items() if (item in known if known else each.attempts)}
    outside = not_given(marked, paper)
    design = _design(answers.students, taken, outside)
    marked |= {item: marked[item].without(own) for item, own in outside.items()}
    if design.has_booklets and not known and not paper.key.has_booklets:
        marked = dict(_within_booklets(answers.students, marked, paper.settings.blank == "wrong"))
    for item, is_outside in (outside_booklets or {}).items():
        marked[item] = marked[item].without(is_outside & marked[item].is_empty())
    rule = paper.settings.blank
    blanks_are = rule if rule != "auto" else "missing" if design.has_booklets else "wrong"
    as_wrong = [Kind[name.upper()] for name in paper.settings.count_as_wrong]
    as_wrong += [Kind.BLANK] if blanks_are == "wrong" else []
    marked = {item: each.counting_as_wrong(as_wrong) for item, each in marked.items()}
    legends = {item: _legend(item, marked[item].marks, known[item] if known else {}) for item in taken}
    rows, pattern = _distinct_rows([(marked[item], legends[item]) for item in taken], answers.students.height)
    patterns = _patterns(rows, pattern, answers.students["weight"])
    return Scores(answers, paper, marked, legends, design, blanks_are, patterns, pattern)


def _design(
    students: pl.DataFrame, items: Mapping[str, MarkedItem], explained: Mapping[str, Mask]
) -> BlankDesign:
    """The sample is drawn by id, so that the order of the rows does not matter."""
    if not any(each.counts[EMPTY].any() for each in items.values()):
        return BlankDesign(False, 0.0)
    sample = _query(
        students.select("student_id", "booklet_sat").with_row_index("place"),
        "select place, dense_rank() over (order by booklet_sat) as booklet "
        f"from (from given order by hash(student_id), place limit {SAMPLE})",
    )
    places = sample["place"].to_numpy()
    is_empty = [
        each.is_empty(places) & ~explained[item][places] if item in explained else each.is_empty(places)
        for item, each in items.items()
    ]
    return find_design(np.column_stack(is_empty), sample["booklet"].to_numpy())


def _within_booklets(
    students: pl.DataFrame, marked: Mapping[str, MarkedItem], are_blanks_wrong: bool
) -> Iterator[tuple[str, MarkedItem]]:
    """An item that nobody with a booklet touched is not in that booklet, whatever a blank counts as."""
    names = students["booklet_sat"].drop_nulls().unique().sort()
    if len(names) >= MOST_BOOKLETS:
        yield from marked.items()
        return
    booklets = students["booklet_sat"].rank("dense").fill_null(0).to_numpy()
    sizes = np.bincount(booklets)[1:]  # without those who have no booklet
    for item, each in marked.items():
        touched = np.bincount(booklets, ~each.is_empty())[1:]
        is_rare = (touched > 0) & (touched < RARE * sizes) & (touched > sizes / 2).any()
        if are_blanks_wrong and is_rare.any():
            odd = int(is_rare.argmax())
            raise Refusal(
                f"Only {touched[odd]:.0f} of the {sizes[odd]:,} students with booklet {names[odd]} answered "
                f"{item}. Correct their booklet or cell, or write 0 for the others if it was in that booklet."
            )
        yield item, each.without(np.r_[False, touched == 0].take(booklets))


def _patterns(rows: Any, pattern: NDArray[np.int32], weights: pl.Series) -> pl.DataFrame:
    """Weights are added as decimals, whose sum does not depend on their order."""
    students = np.bincount(pattern, minlength=len(rows))
    patterns = pl.DataFrame(
        {"answers": pl.Series(rows), "students": students, "weight": students.astype(float)}
    )
    if not (weights == 1).all():
        query = "select sum(weight::decimal(38, 15))::double from given group by pattern order by pattern"
        summed = _query(pl.DataFrame({"weight": weights, "pattern": pattern}), query)
        patterns = patterns.with_columns(weight=summed.to_series())
    return patterns.insert_column(0, pl.Series("pattern", np.arange(len(rows), dtype=np.int32)))


def _query(given: pl.DataFrame, query: str) -> pl.DataFrame:
    with in_memory() as db:
        rows: pl.DataFrame = db.register("given", given).sql(query).pl()
    return rows


def _legend(item: str, marks: Iterable[float], known: Mapping[float, str]) -> Legend:
    """Gives each mark its symbol: `0` for 0, and then in order. Those already `known` keep theirs."""
    new = sorted({0.0, *marks} - known.keys(), key=lambda mark: (mark < 0, abs(mark)))
    if len(new) + len(known) > len(BEYOND_ASCII):
        raise Refusal(f"{item} has more than {len(BEYOND_ASCII):,} different marks. Round them.")
    taken = set(known.values())
    free = (each for each in chain(digits, ascii_letters, map(chr, BEYOND_ASCII)) if each not in taken)
    return {**known, **dict(zip(new, free, strict=False))}


def _distinct_rows(
    items: Sequence[tuple[MarkedItem, Legend]], students: int
) -> tuple[Any, NDArray[np.int32]]:
    """Gives the distinct rows of symbols as sorted Arrow texts, and each student's index among them."""
    points = [np.array([ord(own.get(mark, MISSING)) for mark in each.scale]) for each, own in items]
    numbers = _numbered([each for each, _ in items], points, students)
    examples = np.empty(numbers.max(initial=-1) + 1, np.intp)
    examples[numbers] = np.arange(students)
    is_ascii = all(own.max() < 128 for own in points)
    symbols = np.empty((len(items), len(examples)), np.uint8 if is_ascii else np.uint32)
    for row, own, (each, _) in zip(symbols, points, items, strict=True):
        row[:] = recoded(each.outcomes.take(examples), own.astype(row.dtype))
    if is_ascii:
        return as_strings(symbols.T), numbers
    return pa.array(np.ascontiguousarray(symbols.T).view(f"U{len(items)}").ravel().tolist()), numbers


def _numbered(
    items: Sequence[MarkedItem], points: Sequence[NDArray[Any]], students: int
) -> NDArray[np.int32]:
    """Numbers the distinct rows. Each item adds a digit, and ranks replace the numbers before an overflow."""
    numbers, size = np.zeros(students, np.int64), 1
    for each, own in zip(items, points, strict=True):
        used = np.unique(own[each.counts > 0])
        if size * len(used) >= 2**63:
            numbers, size = ranked(numbers, size)
            if size == students:  # all differ already
                break
        numbers *= len(used)
        numbers += recoded(each.outcomes, narrow(np.searchsorted(used, own).tolist()))
        size *= len(used)
    return ranked(numbers, size)[0].astype(np.int32)


def ranked(numbers: NDArray[np.int64], size: int) -> tuple[NDArray[np.int64], int]:
    """Ranks numbers that are below `size`, densely and from 0, and gives the count of distinct ones."""
    if size > min(LARGEST_TABLE, 16 * len(numbers)):
        distinct, ranks = np.unique_inverse(numbers)
        return ranks, len(distinct)
    is_used = np.bincount(numbers, minlength=size) > 0
    return (np.cumsum(is_used) - 1).take(numbers), int(is_used.sum())
