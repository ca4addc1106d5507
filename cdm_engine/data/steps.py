"""The sequential model (Tutz, 1990; Ma and de la Torre, 2016): category h passes steps 1 to h only.

With p_h the chance of passing step h once it is reached, P(X >= h) = p_1 ... p_h and P(X = h) = P(X >= h)
(1 - p_h+1). Any distribution over ordered categories can be written so. A right/wrong item has one step.
"""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.data.categories import RIGHT_WRONG, Categories
from cdm_engine.data.coding import MISSING


class ItemSteps:
    """Gives each step of some items a row: item by item, and in order within each."""

    def __init__(self, counts: Mapping[str, int]) -> None:
        self.items, self.counts = tuple(counts), np.array(list(counts.values()), dtype=np.intp)
        self.firsts = np.cumsum(self.counts) - self.counts  # (items,) the row of each one's first step
        self.owners = np.repeat(np.arange(len(counts)), self.counts)  # (steps,) each one's item
        self.numbers = np.arange(len(self.owners)) - self.firsts[self.owners] + 1  # (steps,) within its item
        # The rows of all second steps, of all third steps, and so on
        self._later = [np.flatnonzero(self.numbers == h) for h in range(2, self.counts.max() + 1)]
        below = np.arange(len(self)) + self.owners  # among all categories: that of failing each step
        self._below_later = [below[rows] for rows in self._later]
        # Slices spare a copy of every table where they can stand for the same rows.
        self._below: IntArray | slice = below if self._later else np.s_[::2]
        self._above: IntArray | slice = below + 1 if self._later else np.s_[1::2]

    @classmethod
    def of(cls, categories: Mapping[str, Categories]) -> Self:
        return cls({item: each.n_steps for item, each in categories.items()})

    def __len__(self) -> int:
        return len(self.owners)

    @cached_property
    def labels(self) -> list[tuple[str, int]]:
        return [(self.items[j], int(h)) for j, h in zip(self.owners, self.numbers, strict=True)]

    @cached_property
    def spans(self) -> dict[str, range]:
        """The rows of each item's steps."""
        edges = zip(self.items, self.firsts, self.counts, strict=True)
        return {item: range(first, first + count) for item, first, count in edges}

    def rows(self, items: Iterable[str]) -> list[int]:
        """The rows of these items' steps, in this order."""
        names = list(items)
        if unknown := [item for item in names if item not in self.spans]:
            raise ValueError(f"The model has no item named {', '.join(unknown)}.")
        return [row for item in names for row in self.spans[item]]

    def per_item(self, values: NDArray[Any]) -> FloatArray:
        """Sums the rows of each item's steps."""
        return np.asarray(np.add.reduceat(values, self.firsts, dtype=float))

    def per_pair(self, values: FloatArray) -> FloatArray:
        """Sums a (steps, steps) matrix to (items, items)."""
        return self.per_item(self.per_item(values).T).T

    def squares(self, at_least: FloatArray) -> FloatArray:
        """(items, ...): E[X²], which is the sum of (2h - 1) P(X >= h)."""
        return self.per_item((2 * self.numbers - 1)[:, None] * at_least)

    def accumulate(self, operation: np.ufunc, values: NDArray[Any]) -> NDArray[Any]:
        """Each step's row, combined with those of the item's earlier steps."""
        running = values.copy() if self._later else values
        for rows in self._later:
            running[rows] = operation(running[rows], running[rows - 1])
        return running

    def at_least(self, success: FloatArray) -> FloatArray:
        """(steps, states): P(X >= h)."""
        return self.accumulate(np.multiply, success)

    def per_category(self, success: FloatArray) -> FloatArray:
        """(categories, states): P(X = h), item by item."""
        chances, at_least = np.empty((len(self) + len(self.items), success.shape[1])), self.at_least(success)
        chances[self._above] = at_least  # right for an item's top category; the others are written over
        chances[self._below] = 1 - success
        for rows, below in zip(self._later, self._below_later, strict=True):
            chances[below] *= at_least[rows - 1]
        return chances

    def per_step(self, counts: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Turns the weight in each category into the weights that failed and passed each step."""
        failed, passed = counts[self._below], counts[self._above]
        for rows in reversed(self._later):
            passed[rows - 1] += passed[rows]
        return failed, passed

    def attained(self, answers: NDArray[np.int8]) -> BoolArray:
        """(rows, steps): whether X >= h."""
        return answers[:, self.owners] >= self.numbers.astype(np.int8)

    def outcomes(self, answers: NDArray[np.int8]) -> NDArray[np.int8]:
        """(rows, steps): 1 for passed, 0 for failed, and MISSING for not reached."""
        return np.asarray(answers[:, self.owners] - (self.numbers - 1).astype(np.int8)).clip(MISSING, 1)

    def answers(self, is_passed: BoolArray) -> NDArray[np.int8]:
        """(rows, items) categories, from whether each step would be passed if it were reached."""
        return self.per_item(self.accumulate(np.logical_and, is_passed.T)).T.astype(np.int8)


class Marked:
    """A mixin that gives a frozen dataclass `item_steps`. An item without `categories` is right or wrong."""

    if TYPE_CHECKING:  # each subclass has them as fields or as properties

        @property
        def items(self) -> tuple[str, ...]: ...
        @property
        def categories(self) -> Mapping[str, Categories]: ...

    def __post_init__(self) -> None:
        complete = {item: self.categories.get(item, RIGHT_WRONG) for item in self.items}
        object.__setattr__(self, "categories", complete)

    @cached_property
    def item_steps(self) -> ItemSteps:
        return ItemSteps.of(self.categories)
