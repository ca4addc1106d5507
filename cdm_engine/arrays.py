"""The engine's array types, and the one place where a data frame becomes arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]
Tabular = Any  # an array, nested lists, or a polars or pandas frame


def column_names(table: Tabular) -> tuple[str, ...] | None:
    """A frame's column names; None for an array."""
    return tuple(map(str, table.columns)) if hasattr(table, "columns") else None


def columns(frame: Tabular, names: Sequence[str]) -> list[NDArray[Any]]:
    """The named columns of a frame."""
    labels = {str(label): label for label in frame.columns}
    if absent := [name for name in names if name not in labels]:
        raise ValueError(f"The table has no column named {', '.join(absent)}.")
    return [frame[labels[name]].to_numpy() for name in names]


def numbered(prefix: str, count: int) -> tuple[str, ...]:
    return tuple(f"{prefix}{number}" for number in range(1, count + 1))
