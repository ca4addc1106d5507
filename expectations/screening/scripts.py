"""A cohort's marks, with each student's place in the files, as the screening needs them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from warehouse.readers.names import listing
from warehouse.readers.scoring.answers import Kind, recoded
from warehouse.readers.scoring.outcomes import MarkedItem

SHOWN_RANGES = 6


@dataclass(frozen=True, eq=False)
class Scripts:
    items: Mapping[str, MarkedItem]  # in the paper's order
    origins: pl.DataFrame  # each student's `file` and `row`
    ids: pl.Series
    options: Mapping[str, int] = field(default_factory=dict)  # of the items that a key marks; 0 if written
    skills: Sequence[Sequence[str]] = ()  # each attribute's items

    def shares(self, students: IntArray) -> NDArray[np.float32]:
        """Gives (items, students) shares of the top mark, at least 0; NaN where there is no answer."""
        return np.array([_shares(each).take(each.outcomes.take(students)) for each in self.items.values()])

    def has_credit(self, item: str) -> BoolArray:
        return _where(self.items[item], self.items[item].scale > 0)

    def is_marked(self, item: str) -> BoolArray:
        """Marks the students who have a mark for the item, as a blank that counts as wrong has."""
        return _where(self.items[item], np.isfinite(self.items[item].scale))

    @cached_property
    def credits(self) -> IntArray:
        """The number of items on which each student has some credit."""
        return self._count([each.scale > 0 for each in self.items.values()])

    @cached_property
    def marked(self) -> IntArray:
        return self._count([np.isfinite(each.scale) for each in self.items.values()])

    @cached_property
    def order(self) -> IntArray | slice:
        """The index that puts the students in the order of the files."""
        files, rows = self.origins["file"].to_physical().to_numpy(), self.origins["row"].to_numpy()
        is_next = (files[1:] > files[:-1]) | ((files[1:] == files[:-1]) & (rows[1:] > rows[:-1]))
        return slice(None) if is_next.all() else np.lexsort((rows, files))

    def at(self, places: IntArray) -> IntArray:
        """Gives the students at these places in the files."""
        return places if isinstance(self.order, slice) else self.order[places]

    def drawn(self, rates: FloatArray | float) -> BoolArray:
        """Samples students by a hash of the id, so that the order of the rows does not matter."""
        return np.asarray(self._uniforms < rates) if np.min(rates) < 1 else np.ones(len(self.ids), bool)

    def rows(self, students: IntArray) -> str:
        """Words these students' rows, as in `a.csv: 2–41, 77`."""
        own = self.origins[students].sort("file", "row")
        ranges = own.group_by(
            "file", (pl.col("row").diff() != 1).fill_null(True).cum_sum().alias("range"), maintain_order=True
        )
        spans = ranges.agg(first=pl.col("row").min(), last=pl.col("row").max())
        files = spans.head(SHOWN_RANGES).partition_by("file", maintain_order=True)
        shown = [f"{each['file'][0]}: {listing(map(_span, each['first'], each['last']))}" for each in files]
        return "; ".join(shown) + ", …" * (spans.height > SHOWN_RANGES)

    @cached_property
    def _uniforms(self) -> NDArray[np.float32]:
        parts = (each.to_series().hash().to_numpy() >> 40 for each in self.ids.to_frame().iter_slices(2**17))
        return np.concatenate([each.astype(np.float32) / 2**24 for each in parts])

    def _count(self, kinds: Sequence[BoolArray]) -> IntArray:
        total = np.zeros(len(self.ids), np.min_scalar_type(len(kinds)))
        for item, is_counted in zip(self.items.values(), kinds, strict=True):
            total += _where(item, is_counted)
        return total


def runs(is_in: BoolArray, shortest: int) -> list[slice]:
    """Finds the unbroken stretches of at least that length."""
    lasting = is_in
    for span in (1, 2, 4)[: min(3, shortest.bit_length() - 1)]:  # a quick way to find that there are none
        lasting = lasting[span:] & lasting[:-span]
    if not lasting.any():
        return []
    starts, stops = np.flatnonzero(np.diff(is_in, prepend=False, append=False)).reshape(-1, 2).T
    is_long = stops - starts >= shortest
    return list(map(slice, starts[is_long], stops[is_long]))


def _span(first: int, last: int) -> str:
    return f"{first}–{last}" if last > first else str(first)


def _shares(item: MarkedItem) -> NDArray[np.float32]:
    is_answer = np.arange(len(item.scale)) >= Kind.MARKED
    return np.where(is_answer, item.shares, np.nan).astype(np.float32)


def _where(item: MarkedItem, by_outcome: BoolArray) -> BoolArray:
    given = by_outcome[item.counts > 0]
    if given.all() or not given.any():
        return np.full(len(item.outcomes), given.any())
    first = int(np.flatnonzero(by_outcome & (item.counts > 0))[0])
    if (by_outcome | (item.counts == 0))[first:].all():  # as usual, and far quicker
        return np.asarray(item.outcomes >= first)
    return recoded(item.outcomes, by_outcome.astype(np.uint8)).astype(bool)
