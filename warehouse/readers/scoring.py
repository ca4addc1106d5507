"""From answers to scores: what is right, what blanks mean, which items remain, and the pooled patterns."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import compress
from typing import Any

import duckdb
import numpy as np
import polars as pl
import pyarrow.compute as pc
from numpy.typing import NDArray

from warehouse.catalog import OFFLINE
from warehouse.readers.answers import Answers, as_strings
from warehouse.readers.designs import Design, find_design
from warehouse.readers.keys import EVERYONE, Key
from warehouse.readers.marks import (
    ATTEMPTS,
    BAD,
    BLANK,
    MARKS,
    NO_ANSWERS,
    NOT_GIVEN,
    NOT_REACHED,
    RIGHT,
    WRONG,
    Marks,
    has,
)
from warehouse.readers.names import code, fold
from warehouse.readers.paper import Paper
from warehouse.readers.students import Attendance

Counts = dict[str, NDArray[np.int64]]  # by mark: (items,) students
Selection = slice | NDArray[np.intp]  # of students

EMPTY = BLANK + NOT_GIVEN + NOT_REACHED
MISSING = "."
SAMPLE = 20_000  # students, for the design
BATCH = 20_000  # students
MOST_BOOKLETS = 500


@dataclass(frozen=True, eq=False)
class Scores:
    """Arrays run over the paper's counted items."""

    answers: Answers
    paper: Paper
    marks: Marks  # (items, students)
    counts: Counts
    is_taken: NDArray[np.bool_]
    design: Design
    blanks_are: str
    patterns: pl.DataFrame  # the rows of that table
    pattern: NDArray[np.int32]  # (students,)

    @property
    def items(self) -> list[str]:
        """Those in the patterns."""
        return list(compress(self.paper.counted, self.is_taken))

    @property
    def attempts(self) -> NDArray[np.int64]:
        """(items,) students who gave an answer of any kind."""
        return _attempts(self.counts)

    def students(self) -> pl.DataFrame:
        """The rows of that table."""
        rows = self.answers.students.drop("booklet_sat")
        return rows.insert_column(1, pl.Series("pattern", self.pattern)).sort("student_id")

    def item_responses(self) -> pl.DataFrame:
        """The rows of that table."""
        return pl.DataFrame(
            {"item": self.paper.counted} | {name: self.counts[m] for name, m in MARKS.items()}
        )

    def intake(self, attendance: Attendance) -> dict[str, Any]:
        """The row of that table."""
        right, wrong = self.counts[RIGHT].tolist(), self.counts[WRONG].tolist()
        totals = sorted(zip(map(fold, self.paper.counted), right, wrong, strict=True))
        return {
            **asdict(attendance),
            "design": self.design.name,
            "blanks_are": self.blanks_are,
            "is_weighted": self.paper.settings.weight is not None,
            "answers_fingerprint": hashlib.sha256(
                json.dumps([attendance.students, totals]).encode()
            ).hexdigest(),
        }


def score(answers: Answers, paper: Paper, keep_untaken: bool = False) -> Scores:
    """A pure function. An item that nobody attempted is left out of the patterns, unless `keep_untaken`."""
    marks = _mark(answers, paper)
    counts = _count(marks)
    is_taken = (_attempts(counts) > 0) | keep_untaken
    has_empty_cells = any(counts[mark][is_taken].any() for mark in EMPTY)
    design = _design(answers.students, marks, is_taken) if has_empty_cells else Design(False, 0.0)
    if design.has_booklets and not keep_untaken and not paper.key.has_booklets:
        _mark_items_outside_booklets(answers.students, marks)
        counts = _count(marks)
    rule = paper.settings.blank
    blanks_are = rule if rule != "auto" else "missing" if design.has_booklets else "wrong"
    as_wrong = [WRONG, *(MARKS[kind] for kind in paper.settings.count_as_wrong)]
    as_wrong += [BLANK] if blanks_are == "wrong" else []
    patterns, pattern = _pool(_rows_of_scores(marks, is_taken, as_wrong), answers.students["weight"])
    return Scores(answers, paper, marks, counts, is_taken, design, blanks_are, patterns, pattern)


def by_form(students: pl.DataFrame, key: Key) -> Iterator[tuple[str, Selection]]:
    """The students whom each booklet of the key marks."""
    if not key.has_booklets:
        yield EVERYONE, slice(None)
        return
    labels = students["booklet_sat"].fill_null("")
    booklets = labels.replace({label: code(label) for label in labels.unique()})
    for booklet in booklets.unique().sort():
        yield booklet, np.flatnonzero((booklets == booklet).to_numpy())


def _mark(answers: Answers, paper: Paper) -> Marks:
    marks = np.empty((len(paper.counted), answers.students.height), np.uint8)
    for booklet, holders in by_form(answers.students, paper.key):
        for place, item in enumerate(paper.counted):
            given = answers.of(item)
            by_code = NO_ANSWERS + "".join(paper.marker.mark(booklet, item, text) for text in given.texts)
            marks[place, holders] = np.frombuffer(by_code.encode(), np.uint8).take(given.codes[holders])
    return marks


def _count(marks: Marks) -> Counts:
    return {
        mark: np.array([np.count_nonzero(has(row, mark)) for row in marks], np.int64)
        for mark in (*MARKS.values(), BAD)
    }


def _attempts(counts: Counts) -> NDArray[np.int64]:
    attempts: NDArray[np.int64] = np.sum([counts[mark] for mark in ATTEMPTS], axis=0)
    return attempts


def _design(students: pl.DataFrame, marks: Marks, is_taken: NDArray[np.bool_]) -> Design:
    """The sample is drawn by id, so that the order of the rows does not matter."""
    sample = _query(
        students.select("student_id", "booklet_sat").with_row_index("place"),
        "select place, dense_rank() over (order by booklet_sat) as booklet "
        f"from (from given order by hash(student_id), place limit {SAMPLE})",
    )
    is_empty = has(marks[:, sample["place"].to_numpy()][is_taken], EMPTY)
    return find_design(np.ascontiguousarray(is_empty.T), sample["booklet"].to_numpy())


def _mark_items_outside_booklets(students: pl.DataFrame, marks: Marks) -> None:
    """An item that nobody with a booklet touched is not in that booklet, whatever a blank counts as."""
    booklets = students.select("booklet_sat").with_row_index("place").drop_nulls()
    if booklets["booklet_sat"].n_unique() > MOST_BOOKLETS:
        return
    for booklet in booklets.partition_by("booklet_sat"):
        holders = booklet["place"].to_numpy()
        is_outside = has(marks[:, holders], EMPTY).all(axis=1)
        marks[np.ix_(is_outside, holders)] = ord(NOT_GIVEN)


def _rows_of_scores(marks: Marks, is_taken: NDArray[np.bool_], as_wrong: list[str]) -> Any:
    """A text of 1, 0 and . for each student."""
    others = bytes(set(range(128)) - {ord(RIGHT)})
    table = bytes.maketrans(others, bytes(ord(WRONG if chr(m) in as_wrong else MISSING) for m in others))
    rows = (marks if is_taken.all() else marks[is_taken]).T
    scores = np.empty(rows.shape, np.uint8)
    for start in range(0, len(rows), BATCH):
        batch = rows[start : start + BATCH]
        scores[start : start + BATCH] = np.frombuffer(batch.tobytes().translate(table), np.uint8).reshape(
            batch.shape
        )
    return as_strings(scores)


def _pool(rows: Any, weights: pl.Series) -> tuple[pl.DataFrame, NDArray[np.int32]]:
    """The distinct rows, numbered in their alphabetical order, and the number of each student's."""
    encoded = pc.dictionary_encode(rows)
    order = pc.sort_indices(encoded.dictionary).to_numpy()
    pattern = np.argsort(order).astype(np.int32).take(encoded.indices.to_numpy())
    students = np.bincount(pattern, minlength=len(order))
    patterns = {
        "pattern": np.arange(len(order), dtype=np.int32),
        "answers": pl.Series(encoded.dictionary.take(order)),
        "students": students,
        "weight": students.astype(float) if (weights == 1).all() else _summed(weights, pattern),
    }
    return pl.DataFrame(patterns), pattern


def _summed(weights: pl.Series, pattern: NDArray[np.int32]) -> pl.Series:
    """As decimals, whose sum does not depend on their order."""
    query = "select sum(weight::decimal(38, 15))::double from given group by pattern order by pattern"
    return _query(pl.DataFrame({"weight": weights, "pattern": pattern}), query).to_series()


def _query(given: pl.DataFrame, query: str) -> pl.DataFrame:
    with duckdb.connect(config=OFFLINE | {"temp_directory": ""}) as db:  # no student data spills to disk
        rows: pl.DataFrame = (
            db.execute("set enable_progress_bar = false").register("given", given).sql(query).pl()
        )
    return rows
