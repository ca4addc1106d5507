"""From answers to scores: each cell's mark, what blanks mean, which items remain, and the pooled patterns."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from warehouse.database import in_memory
from warehouse.readers.names import fold
from warehouse.readers.scoring.answers import NO_ANSWERS, Answers, Kind
from warehouse.readers.scoring.blanks import Design, Mask, find_design, not_given
from warehouse.readers.scoring.marker import Paper
from warehouse.readers.scoring.outcomes import EMPTY, MarkedItem, mark_items
from warehouse.readers.scoring.symbols import Legend, distinct_rows, legend

SAMPLE = 20_000  # students, for the design
MOST_BOOKLETS = 500


@dataclass(frozen=True, eq=False)
class Scores:
    answers: Answers
    paper: Paper
    marked: Mapping[str, MarkedItem]  # every counted item of the paper
    legends: Mapping[str, Legend]  # of the items in the patterns
    design: Design
    blanks_are: str
    patterns: pl.DataFrame  # the rows of that table
    pattern: NDArray[np.int32]  # (students,)

    @property
    def items(self) -> list[str]:
        """Those in the patterns."""
        return list(self.legends)

    def count(self, kind: Kind) -> int:
        """Cells, over the items in the patterns."""
        return sum(int(self.marked[item].counts[kind]) for item in self.items)

    def students(self) -> pl.DataFrame:
        """The rows of that table."""
        rows = self.answers.students.drop("booklet_sat").insert_column(1, pl.Series("pattern", self.pattern))
        return rows if rows["student_id"].is_sorted() else rows.sort("student_id")

    def item_rows(self) -> list[dict[str, Any]]:
        """The rows of `items`."""
        return [
            {"item": item, "position": position, "max_score": self.marked[item].top}
            for position, item in enumerate(self.items, 1)
        ]

    def item_marks(self) -> list[dict[str, Any]]:
        """The rows of that table."""
        return [
            {"item": item, "symbol": symbol, "mark": mark}
            for item, own in self.legends.items()
            for mark, symbol in own.items()
        ]

    def item_responses(self) -> pl.DataFrame:
        """The rows of that table."""
        return pl.DataFrame(
            {"item": item, "correct": each.correct, "incorrect": each.incorrect}
            | {kind.name.lower(): int(each.counts[kind]) for kind in NO_ANSWERS}
            for item, each in self.marked.items()
        )

    def intake(self) -> dict[str, Any]:
        """The row of that table, but for the attendance."""
        totals = sorted((fold(item), each.correct, each.incorrect) for item, each in self.marked.items())
        return {
            "design": self.design.name,
            "blanks_are": self.blanks_are,
            "is_weighted": self.paper.settings.weight is not None,
            "answers_fingerprint": hashlib.sha256(
                json.dumps([self.answers.students.height, totals]).encode()
            ).hexdigest(),
        }


def score(answers: Answers, paper: Paper, known: Mapping[str, Legend] | None = None) -> Scores:
    """A pure function. The patterns have the items that somebody attempted, or else those already `known`."""
    marked = mark_items(answers, paper)
    taken = {item: each for item, each in marked.items() if (item in known if known else each.attempts)}
    outside = not_given(marked, paper)
    design = _design(answers.students, taken, outside)
    marked |= {item: marked[item].without(own) for item, own in outside.items()}
    if design.has_booklets and not known and not paper.key.has_booklets:
        marked = dict(_within_booklets(answers.students, marked))
    rule = paper.settings.blank
    blanks_are = rule if rule != "auto" else "missing" if design.has_booklets else "wrong"
    as_wrong = [Kind[name.upper()] for name in paper.settings.count_as_wrong]
    as_wrong += [Kind.BLANK] if blanks_are == "wrong" else []
    marked = {item: each.counting_as_wrong(as_wrong) for item, each in marked.items()}
    legends = {item: legend(item, marked[item].marks, known[item] if known else {}) for item in taken}
    rows, pattern = distinct_rows([(marked[item], legends[item]) for item in taken], answers.students.height)
    patterns = _patterns(rows, pattern, answers.students["weight"])
    return Scores(answers, paper, marked, legends, design, blanks_are, patterns, pattern)


def _design(students: pl.DataFrame, items: Mapping[str, MarkedItem], explained: Mapping[str, Mask]) -> Design:
    """The sample is drawn by id, so that the order of the rows does not matter."""
    if not any(each.counts[EMPTY].any() for each in items.values()):
        return Design(False, 0.0)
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
    students: pl.DataFrame, marked: Mapping[str, MarkedItem]
) -> Iterator[tuple[str, MarkedItem]]:
    """An item that nobody with a booklet touched is not in that booklet, whatever a blank counts as."""
    booklets = students["booklet_sat"].rank("dense").fill_null(0).to_numpy()
    for item, each in marked.items():
        is_outside = np.bincount(booklets, ~each.is_empty()) == 0
        is_outside[0] = False  # those with no booklet
        yield item, each.without(is_outside.take(booklets)) if len(is_outside) <= MOST_BOOKLETS else each


def _patterns(rows: Any, pattern: NDArray[np.int32], weights: pl.Series) -> pl.DataFrame:
    students = np.bincount(pattern, minlength=len(rows))
    patterns = {
        "pattern": np.arange(len(rows), dtype=np.int32),
        "answers": pl.Series(rows),
        "students": students,
        "weight": students.astype(float) if (weights == 1).all() else _summed(weights, pattern),
    }
    return pl.DataFrame(patterns)


def _summed(weights: pl.Series, pattern: NDArray[np.int32]) -> pl.Series:
    """As decimals, whose sum does not depend on their order."""
    query = "select sum(weight::decimal(38, 15))::double from given group by pattern order by pattern"
    return _query(pl.DataFrame({"weight": weights, "pattern": pattern}), query).to_series()


def _query(given: pl.DataFrame, query: str) -> pl.DataFrame:
    with in_memory() as db:
        rows: pl.DataFrame = db.register("given", given).sql(query).pl()
    return rows
