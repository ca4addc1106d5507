"""Which attributes each item requires."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from cdm_engine.arrays import BoolArray, Tabular, column_names, columns, numbered


@dataclass(frozen=True, eq=False)
class QMatrix:
    items: tuple[str, ...]
    attributes: tuple[str, ...]
    entries: BoolArray  # (items, attributes)

    def __post_init__(self) -> None:
        if self.entries.shape != (len(self.items), len(self.attributes)) or not self.entries.size:
            raise ValueError("A Q-matrix needs one row per item and one column per attribute.")
        for names in (self.items, self.attributes):
            if repeated := [name for name, count in Counter(names).items() if count > 1]:
                raise ValueError(f"The Q-matrix names {', '.join(repeated)} more than once.")

    @classmethod
    def of(cls, table: Tabular, items: Sequence[str] | None = None) -> Self:
        """From a 0/1 array or frame. A frame's `item` column, or a pandas index of text, names the items."""
        if isinstance(table, cls):
            return table
        attributes = column_names(table)
        if attributes is not None:
            items = _item_names(table, attributes) or items
            attributes = tuple(name for name in attributes if name != "item")
            table = np.column_stack(columns(table, attributes))
        entries = np.asarray(table)
        if entries.ndim != 2 or not np.isin(entries, (0, 1)).all():
            raise ValueError("A Q-matrix is a table of 0s and 1s, with an optional `item` column.")
        if items and len(items) != len(entries):
            raise ValueError(f"The Q-matrix has {len(entries)} rows for {len(items)} items.")
        return cls(
            tuple(items or numbered("item", len(entries))),
            attributes or numbered("A", entries.shape[1]),
            entries.astype(bool),
        )

    def select(self, items: Sequence[str]) -> Self:
        """The rows of these items, in this order."""
        rows = {item: row for row, item in enumerate(self.items)}
        if absent := [item for item in items if item not in rows]:
            raise ValueError(f"The Q-matrix has no row for {', '.join(absent)}.")
        return type(self)(tuple(items), self.attributes, self.entries[[rows[item] for item in items]])


def _item_names(frame: Tabular, names: tuple[str, ...]) -> list[str] | None:
    if "item" in names:
        return [str(item) for item in columns(frame, ["item"])[0]]
    index = list(getattr(frame, "index", ()))
    return index if index and all(isinstance(item, str) for item in index) else None
