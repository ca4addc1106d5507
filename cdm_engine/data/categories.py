"""The rule that turns an item's marks into the ordered categories of a model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cdm_engine.arrays import FloatArray, IntArray
from cdm_engine.data.coding import MISSING

FEWEST_STUDENTS = 10  # in a category. Set by judgement: fewer say little about the steps on either side of it
MOST_CATEGORIES = 8  # equal bins then keep 63/64 of a uniform scale's variance
MOST_MARKS = 200  # a finer scale is first cut at quantiles. Set by judgement, to bound the time of pooling
DECIMALS = 4  # marks that agree this far are equal, also after a trip through single precision


@dataclass(frozen=True)
class Categories:
    """A mark's category is the number of cuts that it reaches, whether or not it was seen before."""

    cuts: tuple[float, ...]  # the least mark that passes each step, rising
    marks: tuple[float, ...]  # those that occurred, rising, with zero or less as 0
    # Only a board's standard reads these two, and they are not stored.
    students: tuple[float, ...] = field(default=(), compare=False, repr=False)  # who earned each mark
    out_of: float = field(default=0.0, compare=False, repr=False)  # the item's worth, if it is stated

    @classmethod
    def up_to(cls, top: int) -> Self:
        marks = tuple(map(float, range(top + 1)))
        return cls(marks[1:], marks)

    @classmethod
    def of(cls, marks: ArrayLike, counts: FloatArray | None = None, out_of: float = 0.0) -> Self:
        """Makes categories of the marks that occur, pooling rare marks and long scales.

        `counts` gives the number of students that each entry of `marks` stands for.
        """
        seen, students = _tally(np.asarray(marks), counts)
        is_constant = len(seen) < 2  # everybody passed the one step, or nobody did
        cuts = [float(seen.sum()) or 1.0] if is_constant else seen[_pooled(seen, students)[1:]].tolist()
        return cls(tuple(cuts), tuple(seen.tolist()), tuple(students.tolist()), out_of)

    @classmethod
    def shared(cls, cohorts: Sequence[Self]) -> Self | None:
        """The categories with every cut that no cohort pooled across, or None if there is no such cut."""
        if all(each == cohorts[0] for each in cohorts):
            return cohorts[0]
        cuts = sorted({cut for each in cohorts for cut in each.cuts if cut in each.marks}) or [1.0]
        kept = tuple(cut for cut in cuts if not any(each._straddles(cut) for each in cohorts))
        return cls(kept, tuple(sorted({mark for each in cohorts for mark in each.marks}))) if kept else None

    @property
    def n_steps(self) -> int:
        return len(self.cuts)

    @property
    def floors(self) -> tuple[float, ...]:
        """The least mark of each category."""
        return min((mark for mark in self.marks if mark < self.cuts[0]), default=0.0), *self.cuts

    @property
    def means(self) -> FloatArray:
        """The mean mark of each category."""
        marks, students = np.array(self.marks), np.array(self.students or [1.0] * len(self.marks))
        earned, sizes = (
            np.bincount(self(marks), each, self.n_steps + 1) for each in (students * marks, students)
        )
        return np.where(sizes > 0, earned / sizes.clip(1), self.floors)

    @property
    def worth(self) -> float:
        return max(self.out_of, *self.marks, *self.cuts)

    def __call__(self, marks: ArrayLike) -> NDArray[np.int8]:
        """Converts marks to category numbers, and NaN to MISSING."""
        values = np.asarray(marks)
        numbers: NDArray[np.int8] = np.isnan(values).view(np.int8) * np.int8(MISSING)
        for cut in self.cuts:
            numbers += (values >= cut - 10.0**-DECIMALS / 2).view(np.int8)
        return numbers

    def within(self, other: Self) -> NDArray[np.int8] | None:
        """The category of `other` that contains each of these, or None if one of these spans several."""
        return None if any(map(self._straddles, other.cuts)) else other(self.floors)

    def _straddles(self, cut: float) -> bool:
        """Whether one category holds marks on both sides of this cut."""
        marks = np.array(self.marks)
        return bool(set(self(marks[marks < cut])) & set(self(marks[marks >= cut])))


RIGHT_WRONG = Categories.up_to(1)


def _tally(marks: NDArray[Any], counts: FloatArray | None) -> tuple[FloatArray, FloatArray]:
    """The distinct marks and their students. Most are a few whole numbers, which need no sorting."""
    is_left = ~np.isnan(marks)
    students: list[float] = []
    while len(students) < MOST_CATEGORIES and is_left.any():
        is_equal = marks == len(students)
        students.append(float(np.count_nonzero(is_equal) if counts is None else counts[is_equal].sum()))
        is_left ^= is_equal
    seen, totals = np.arange(len(students), dtype=float), np.array(students)
    if is_left.any():
        others = marks[is_left].astype(float).clip(0).round(DECIMALS)
        seen, place = np.unique(np.append(seen, others), return_inverse=True)
        sizes = np.append(totals, np.ones(len(others)) if counts is None else counts[is_left])
        totals = np.bincount(place, sizes).astype(float)
    return _binned(seen[totals > 0], totals[totals > 0])


def _binned(marks: FloatArray, students: FloatArray) -> tuple[FloatArray, FloatArray]:
    if len(marks) <= MOST_MARKS:
        return marks, students
    quantile = (np.cumsum(students) - students) * MOST_MARKS // students.sum()
    firsts = np.union1d(np.unique(quantile, return_index=True)[1], [1])
    return marks[firsts], np.add.reduceat(students, firsts)


def _pooled(marks: FloatArray, students: FloatArray) -> IntArray:
    """The position of each category's first mark. Neighbours merge by Ward's rule: least variance lost."""
    firsts = np.arange(len(marks))
    while len(firsts) > 2:
        sizes = np.add.reduceat(students, firsts)
        means = np.add.reduceat(students * marks, firsts) / sizes
        loss = np.diff(means) ** 2 / (1 / sizes[:-1] + 1 / sizes[1:])
        is_rare = np.minimum(sizes[:-1], sizes[1:]) < FEWEST_STUDENTS
        if not is_rare.any() and len(firsts) <= MOST_CATEGORIES:
            break
        firsts = np.delete(firsts, 1 + np.where(is_rare | ~is_rare.any(), loss, np.inf).argmin())
    return firsts
