"""From marks to scores: what blanks mean, which items remain, and the pooled patterns."""

from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from warehouse.catalog import literal
from warehouse.readers.designs import Design, find_design
from warehouse.readers.marks import ATTEMPTS, BAD, BLANK, MARKS, NOT_GIVEN, NOT_REACHED, RIGHT, WRONG
from warehouse.readers.scoring import has
from warehouse.readers.staging import Staging
from warehouse.readers.students import Attendance, select_students

if TYPE_CHECKING:
    import polars as pl

Counts = dict[str, NDArray[np.int64]]  # by mark: (items,) students

EMPTY = BLANK + NOT_GIVEN + NOT_REACHED
SAMPLE = 20_000  # students, for the design
MOST_BOOKLETS = 500


@dataclass(frozen=True, eq=False)
class Cohort:
    """Its database also has the table `patterns`."""

    staging: Staging
    attendance: Attendance
    counts: Counts
    is_taken: NDArray[np.bool_]  # (items,)
    design: Design
    blanks_are: str

    @property
    def items(self) -> list[str]:
        return [item for item, is_taken in zip(self.staging.items, self.is_taken, strict=True) if is_taken]

    @property
    def attempts(self) -> NDArray[np.int64]:
        """(items,) students who gave an answer of any kind."""
        return _attempts(self.counts)

    def patterns(self) -> "pl.DataFrame":
        return self.staging.frame("from patterns order by pattern")

    def students(self) -> "pl.DataFrame":
        groups = dict(zip(self.staging.groups, self.staging.settings.groups, strict=True))
        columns = ", ".join(["student_id", "pattern", "weight_of(sat.weight) as weight", *groups])
        query = f"select {columns} from sat join patterns on answers = scored(marks)"
        return self.staging.frame(query).sort("student_id").rename(groups)


def settle(staging: Staging, keep_untaken: bool = False) -> Cohort:
    attendance = select_students(staging)
    counts = _count_marks(staging, "true")
    is_taken = (_attempts(counts) > 0) | keep_untaken
    has_empty_cells = any(counts[mark][is_taken].any() for mark in EMPTY)
    design = _design(staging, is_taken) if has_empty_cells else Design(False, 0.0)
    if design.has_booklets and not keep_untaken and _mark_items_outside_booklets(staging):
        counts = _count_marks(staging, "true")
    rule = staging.settings.blank
    blanks_are = rule if rule != "auto" else "missing" if design.has_booklets else "wrong"
    _pool(staging, counts, is_taken, blanks_are)
    return Cohort(staging, attendance, counts, is_taken, design, blanks_are)


def _count_marks(staging: Staging, condition: str) -> Counts:
    counts = {mark: np.zeros(len(staging.items), np.int64) for mark in (*MARKS.values(), BAD)}
    for marks, _ in staging.matrices(f"select marks, 1 from sat where {condition}", len(staging.items)):
        by_item = np.ascontiguousarray(marks.T)
        for mark, count in counts.items():
            if (found := has(by_item, mark)).any():
                count += found.sum(axis=1, dtype=np.int32)
    return counts


def _attempts(counts: Counts) -> NDArray[np.int64]:
    attempts: NDArray[np.int64] = np.sum([counts[mark] for mark in ATTEMPTS], axis=0)
    return attempts


def _design(staging: Staging, is_taken: NDArray[np.bool_]) -> Design:
    sample = f"select marks, booklet from sat order by hash(student_id), marks limit {SAMPLE}"
    query = f"select marks, dense_rank() over (order by booklet) from ({sample})"
    marks, booklets = map(np.concatenate, zip(*staging.matrices(query, len(is_taken)), strict=True))
    return find_design(has(marks, EMPTY)[:, is_taken], booklets.astype(int))


def _mark_items_outside_booklets(staging: Staging) -> bool:
    """An item that nobody with a booklet touched is not in that booklet, whatever a blank counts as."""
    booklets = staging.db.sql("select distinct booklet from sat where booklet is not null").fetchall()
    if staging.key.has_booklets or not 0 < len(booklets) <= MOST_BOOKLETS:
        return False
    for (booklet,) in booklets:
        condition = f"booklet = {literal(booklet)}"
        counts = _count_marks(staging, condition)
        is_inside = np.any([count for mark, count in counts.items() if mark not in EMPTY], axis=0)
        staging.db.execute(f"update sat set marks = {_splice(is_inside, NOT_GIVEN)} where {condition}")
    return True


def _splice(is_kept: NDArray[np.bool_], filler: str) -> str:
    """SQL for `marks` with `filler` in place of each mark that is not kept."""
    pieces, start = ["''"], 1
    for kept, run in groupby(is_kept):
        length = len(list(run))
        pieces.append(f"substr(marks, {start}, {length})" if kept else f"'{filler * length}'")
        start += length
    return f"concat({', '.join(pieces)})"


def _pool(staging: Staging, counts: Counts, is_taken: NDArray[np.bool_], blanks_are: str) -> None:
    as_wrong = {WRONG, *(MARKS[kind] for kind in staging.settings.count_as_wrong)}
    as_wrong |= {BLANK} if blanks_are == "wrong" else set()
    scored = "marks" if is_taken.all() else _splice(is_taken, "")
    for mark in (mark for mark, count in counts.items() if count.any() and mark not in (RIGHT, WRONG)):
        scored = f"replace({scored}, '{mark}', '{WRONG if mark in as_wrong else '.'}')"
    weight = "sum(weight_of(weight)::decimal(38, 15))" if staging.settings.weight else "count(*)"
    staging.db.execute(f"""
        create macro scored(marks) as {scored};
        create table patterns as
        select (row_number() over (order by answers) - 1)::integer as pattern, * from (
            select scored(marks) as answers, count(*) as students, {weight}::double as weight
            from sat group by all
        )
    """)
