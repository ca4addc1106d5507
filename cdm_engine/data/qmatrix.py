"""Which attributes each item requires, or each step of an item."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.optimize import linear_sum_assignment

from cdm_engine.arrays import BoolArray, FloatArray, IntArray, Tabular, column_names, columns, numbered
from cdm_engine.data.categories import Categories


@dataclass(frozen=True, eq=False)
class QMatrix:
    items: tuple[str, ...]
    attributes: tuple[str, ...]
    entries: BoolArray  # (items, attributes): all that full marks require
    by_step: Mapping[str, BoolArray] = field(default_factory=dict)  # (steps, attributes), where stated
    # The rows that models use in place of an item's stated ones, where the answers contradict those
    mended: Mapping[str, BoolArray] = field(default_factory=dict)
    loose: frozenset[str] = frozenset()  # the attributes that, by the answers, their items do not define

    def __post_init__(self) -> None:
        if self.entries.shape != (len(self.items), len(self.attributes)) or not self.entries.size:
            raise ValueError("A Q-matrix needs one row per item and one column per attribute.")
        for names in (self.items, self.attributes):
            if repeated := [name for name, count in Counter(names).items() if count > 1]:
                raise ValueError(f"The Q-matrix names {', '.join(repeated)} more than once.")
        for item, rows in self.by_step.items():
            if not np.array_equal(rows.any(axis=0), self.entries[self.items.index(item)]):
                raise ValueError(f"The row of {item} must unite those of its steps.")

    @classmethod
    def of(cls, table: Tabular, items: Sequence[str] | None = None) -> Self:
        """Reads a 0/1 array or frame. A frame's `item` column, or a pandas index of text, names the items.

        With a `step` column, an item has a row for each of its steps 1, 2, ...
        """
        if isinstance(table, cls):
            return table
        attributes, steps = column_names(table), None
        if attributes is not None:
            items, steps = _item_names(table, attributes) or items, _step_numbers(table, attributes)
            labels = ("item",) if steps is None else ("item", "step")
            attributes = tuple(name for name in attributes if name not in labels)
            table = np.column_stack(columns(table, attributes))
        entries = np.asarray(table)
        if entries.ndim != 2 or not np.isin(entries, (0, 1)).all():
            raise ValueError("A Q-matrix is a table of 0s and 1s, with an optional `item` column.")
        if items and len(items) != len(entries):
            raise ValueError(f"The Q-matrix has {len(entries)} rows for {len(items)} items.")
        items = tuple(items or numbered("item", len(entries)))
        attributes = attributes or numbered("A", entries.shape[1])
        if steps is None:
            return cls(items, attributes, entries.astype(bool))
        return cls.of_steps(items, steps, attributes, entries.astype(bool))

    @classmethod
    def of_steps(
        cls, items: Sequence[str], steps: Sequence[int], attributes: Sequence[str], rows: BoolArray
    ) -> Self:
        """Reads rows in any order, each with its item and step. A single row serves all an item's steps."""
        names, numbers, stated = np.array(items), np.array(steps), {}
        for item in dict.fromkeys(items):
            own = numbers[names == item]
            if sorted(own) != list(range(1, len(own) + 1)):
                raise ValueError(f"The steps of {item} must be numbered 1, 2, ..., each once.")
            stated[item] = rows[names == item][np.argsort(own)].astype(bool)
        entries = np.array([each.any(axis=0) for each in stated.values()])
        by_step = {item: each for item, each in stated.items() if len(each) > 1}
        return cls(tuple(stated), tuple(attributes), entries, by_step)

    @property
    def labels(self) -> list[tuple[str, int | None]]:
        """The item of each of `rows`, and its step if it has a row for each."""
        steps = {item: range(1, len(rows) + 1) for item, rows in self.by_step.items()}
        return [(item, step) for item in self.items for step in steps.get(item, [None])]

    @property
    def rows(self) -> BoolArray:
        """The stated rows: one for each item, or for each of its steps."""
        pairs = zip(self.items, self.entries, strict=True)
        return np.vstack([self.by_step.get(item, row) for item, row in pairs])

    @property
    def stated(self) -> Self:
        """The matrix as the experts gave it, without what a review found."""
        return replace(self, mended={}, loose=frozenset())

    @property
    def working(self) -> Self:
        """The matrix that models are fitted with: the mended rows stand in place of the stated ones."""
        entries = self.entries.copy()
        for item, rows in self.mended.items():
            entries[self.items.index(item)] = rows.any(axis=0)
        by_step = {item: self.mended.get(item, rows) for item, rows in self.by_step.items()}
        return type(self)(self.items, self.attributes, entries, by_step)

    @property
    def holds_together(self) -> BoolArray:
        """(attributes,) whether it is not loose, and keeps half of its stated items and of its working ones.

        If not, what the models measure under its name is not what the experts meant.
        """
        stated, working = self.entries, self.working.entries
        is_kept = 2 * (stated & working).sum(axis=0) >= np.maximum(stated.sum(axis=0), working.sum(axis=0))
        return np.asarray(is_kept & [name not in self.loose for name in self.attributes])

    def select(self, items: Sequence[str]) -> Self:
        """The rows of these items, in this order."""
        rows = {item: row for row, item in enumerate(self.items)}
        if absent := [item for item in items if item not in rows]:
            raise ValueError(f"The Q-matrix has no row for {', '.join(absent)}.")
        by_step, mended = (
            {item: own[item] for item in items if item in own} for own in (self.by_step, self.mended)
        )
        entries = self.entries[[rows[item] for item in items]]
        return replace(self, items=tuple(items), entries=entries, by_step=by_step, mended=mended)

    def reaching(self, attribute: int) -> BoolArray:
        """For each item that requires this attribute, the union of its steps up to the first that does."""
        rows = self.entries.copy()
        for item, steps in self.by_step.items():
            rows[self.items.index(item)] = steps[: steps[:, attribute].argmax() + 1].any(axis=0)
        return np.asarray(rows[self.entries[:, attribute]])

    def mapped(self, attributes: Sequence[str], sources: BoolArray) -> Self:
        """The Q-matrix on other attributes. `sources[k, l]` says that an item requiring k requires l."""
        by_step, mended = (
            {item: rows @ sources for item, rows in own.items()} for own in (self.by_step, self.mended)
        )
        return type(self)(self.items, tuple(attributes), self.entries @ sources, by_step, mended)

    def step_rows(self, categories: Mapping[str, Categories]) -> BoolArray:
        """(steps, attributes): what each step of the model requires, in the working matrix."""
        if self.mended:
            return self.working.step_rows(categories)
        return np.vstack(
            [
                _united(item, self.by_step[item], categories[item])
                if item in self.by_step
                else [row] * categories[item].n_steps
                for item, row in zip(self.items, self.entries, strict=True)
            ]
        )


def column_order(columns: FloatArray, target: FloatArray | BoolArray) -> IntArray:
    """The permutation of `columns` that is nearest to `target`, ignoring the target's NaN cells."""
    distances = np.nansum(np.abs(target[:, :, None] - columns[:, None]), axis=0)
    order: IntArray = linear_sum_assignment(distances)[1]
    return order


def _united(item: str, stated: BoolArray, categories: Categories) -> list[BoolArray]:
    """The rows of the model's steps. Where marks were pooled or never occur, a row unites several."""
    marks, floors = np.array(categories.marks), np.array(categories.floors)
    if categories.n_steps == len(stated):
        passed = np.arange(len(floors))
    elif len(marks) == len(stated) + 1:  # each stated step leads to the next mark
        passed = np.searchsorted(marks, floors)
    elif set(floors) <= set(range(len(stated) + 1)):  # each is worth one mark
        passed = floors.astype(int)
    else:
        raise ValueError(
            f"The Q-matrix gives {item} {len(stated)} steps, which do not match its marks: "
            f"{', '.join(f'{mark:g}' for mark in marks)}. Give it a step per mark above 0, or a single row."
        )
    return [np.asarray(stated[low:high].any(axis=0)) for low, high in pairwise(passed)]


def _step_numbers(frame: Tabular, names: tuple[str, ...]) -> list[int] | None:
    """The `step` column, if there is one. A column of that name that holds a 0 is an attribute."""
    steps = columns(frame, ["step"])[0].tolist() if "step" in names else [0]
    return None if 0 in steps else steps


def _item_names(frame: Tabular, names: tuple[str, ...]) -> list[str] | None:
    if "item" in names:
        return [str(item) for item in columns(frame, ["item"])[0]]
    index = list(getattr(frame, "index", ()))
    return index if index and all(isinstance(item, str) for item in index) else None
