"""The experts' draft of a Q-matrix, whose cells may be stated, locked or empty."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.data.patterns import Patterns
from cdm_engine.data.qmatrix import QMatrix
from cdm_engine.inference.review import split_steps

MOST_ATTRIBUTES = 13  # each one doubles the time of every fit. Set by judgement
WIDEST_ROW = 8  # attributes of a stated row; each one doubles its parameters. Set by judgement
FOUND = "found"  # with a number, the name of an attribute that no expert named


def found_attributes(qmatrix: QMatrix) -> list[str]:
    """Lists the attributes whose names say that a search found them."""
    return [name for name in qmatrix.attributes if re.fullmatch(rf"{FOUND}\d+", name, re.IGNORECASE)]


@dataclass(frozen=True, eq=False)
class Draft:
    items: tuple[str, ...]  # per row. An item with a row for each step has them together, in order.
    attributes: tuple[str, ...]
    cells: FloatArray  # (rows, attributes): 0, 1, or NaN where it is empty
    is_locked: BoolArray

    def __post_init__(self) -> None:
        if not self.cells.shape == self.is_locked.shape == (len(self.items), len(self.attributes)):
            raise ValueError("A draft needs one row per item and one column per attribute.")
        if np.isnan(self.cells[self.is_locked]).any():
            raise ValueError("An empty cell cannot be locked.")
        for item, row, is_locked in zip(self.items, self.cells, self.is_locked, strict=True):
            if len(row) and is_locked.all() and not row.any():
                raise ValueError(f"Every cell of {item} is a locked 0, but an item needs an attribute.")
            if np.nansum(row) > WIDEST_ROW:
                raise ValueError(f"{item} has {np.nansum(row):.0f} attributes; the most is {WIDEST_ROW}.")

    @classmethod
    def of(cls, qmatrix: QMatrix) -> Self:
        """A draft that states every cell of the Q-matrix and locks none."""
        items, cells = tuple(item for item, _ in qmatrix.labels), qmatrix.rows.astype(float)
        return cls(items, qmatrix.attributes, cells, np.zeros(cells.shape, bool))

    @classmethod
    def empty(cls, items: Sequence[str]) -> Self:
        return cls(tuple(items), (), np.zeros((len(items), 0)), np.zeros((len(items), 0), bool))

    @property
    def steps(self) -> list[int]:
        """Each row's number within its item."""
        return [self.items[: row + 1].count(item) for row, item in enumerate(self.items)]

    @cached_property
    def is_stated(self) -> BoolArray:
        return ~np.isnan(self.cells)

    @property
    def is_whole(self) -> bool:
        """Whether the draft is a complete Q-matrix."""
        return bool(self.is_stated.all() and (self.cells == 1).any(axis=1).all())

    @property
    def is_named(self) -> BoolArray:
        """(attributes,): whether the experts gave it an item, which ties its name to its column."""
        return np.asarray((self.cells == 1).any(axis=0))

    def covering(self, items: Sequence[str]) -> Self:
        """The draft for these items in this order, with an empty row for each one that it lacks."""
        own = np.array(self.items)
        rows = [row for item in items for row in np.flatnonzero(own == item).tolist() or [-1]]
        names = tuple(item for item in items for _ in range(self.items.count(item) or 1))
        cells = np.pad(self.cells, ((0, 1), (0, 0)), constant_values=np.nan)[rows]
        return replace(
            self, items=names, cells=cells, is_locked=np.pad(self.is_locked, ((0, 1), (0, 0)))[rows]
        )

    def widened(self, attributes: int) -> Self:
        """The draft with empty, numbered columns added, up to this many attributes."""
        free = (f"{FOUND}{n}" for n in range(1, attributes + 1) if f"{FOUND}{n}" not in self.attributes)
        names, more = (*self.attributes, *free)[:attributes], ((0, 0), (0, attributes - len(self.attributes)))
        cells = np.pad(self.cells, more, constant_values=np.nan)
        return replace(self, attributes=names, cells=cells, is_locked=np.pad(self.is_locked, more))

    def reopened(self) -> Self:
        """The draft with any row of nothing but 0s left to be filled, since an item needs an attribute."""
        is_open = (self.cells == 0).all(axis=1, keepdims=True) & ~self.is_locked
        return replace(self, cells=np.where(is_open, np.nan, self.cells))

    def qmatrix(self, entries: BoolArray) -> QMatrix:
        return QMatrix.of_steps(self.items, self.steps, self.attributes, entries)

    def by_row(self, patterns: Patterns) -> Patterns:
        """Recodes the answers with one item per row of the draft. A step is missing until it is reached."""
        counts, steps = Counter(self.items), patterns.item_steps
        if len(counts) == len(self.items):
            return patterns
        for item, span in steps.spans.items():
            if counts[item] not in (1, len(span)):
                raise ValueError(
                    f"The draft gives {item} {counts[item]} steps, but its marks have {len(span)}. "
                    "Give it a row for each, or a single row."
                )
        return split_steps(patterns, [item for item, rows in counts.items() if rows > 1])
