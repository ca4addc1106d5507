"""A first look at a table's columns, to tell which is which."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from warehouse.readers.formats.grids import Grid, Text, encode
from warehouse.readers.names import code
from warehouse.readers.scoring.answers import BLANKS, LARGEST_MARK, written_mark

SAMPLE = 1_000  # rows, spread over the first batch


@dataclass(frozen=True, eq=False)
class Sample:
    """Of one column."""

    cells: Text
    codes: Collection[str]  # that stand for no answer

    @cached_property
    def texts(self) -> list[str]:
        """As answers are compared; empty for no answer."""
        distinct, places = encode(self.cells)
        plain = ["" if each in BLANKS or each in self.codes else each for each in map(code, distinct)]
        return [plain[place] for place in places]

    @property
    def filled(self) -> list[str]:
        return [*filter(None, self.texts)]

    @cached_property
    def variety(self) -> int:
        return len(set(self.filled))

    @cached_property
    def marks(self) -> NDArray[np.float64]:
        """NaN for any other cell."""
        known = {text: written_mark(text)[0] for text in set(self.texts)}
        marks = np.array([known[text] for text in self.texts], float)
        return np.where(abs(marks) <= LARGEST_MARK, marks, np.nan)

    @property
    def may_vary(self) -> bool:
        """A few late scripts cannot show it."""
        return self.variety > 1 or len(self.filled) < 5

    @property
    def holds_marks(self) -> bool:
        return bool(self.variety and 4 * np.isfinite(self.marks).sum() >= 3 * len(self.filled))

    @property
    def holds_options(self) -> bool:
        return 2 * sum(bool(re.fullmatch("[1a-h]", text)) for text in self.filled) > len(self.filled)


def sampled(grid: Grid, codes: Collection[str]) -> tuple[Grid, list[Sample]]:
    """Gives back the grid with all its rows still to be read."""
    first, plain = next(grid.batches, None), set(map(code, codes))
    if first is None:
        return grid, [Sample(pa.array([], pa.string()), plain) for _ in grid.header]
    places = np.arange(len(first.rows))[:: -(len(first.rows) // -SAMPLE)]
    samples = [Sample(column.take(places), plain) for column in first.columns]
    return replace(grid, batches=chain([first], grid.batches)), samples
