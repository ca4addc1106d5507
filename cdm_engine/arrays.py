"""The engine's array types, the one place where a data frame becomes arrays, and some arithmetic on them."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]
Tabular = Any  # an array, nested lists, or a polars or pandas frame

BLOCK_CELLS = 2**19  # of a long table, held in floats at a time: 4 MB
STEP = 1e-6  # of a finite difference: near the square root of an E-step's relative rounding error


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


def ratio(above: FloatArray, below: FloatArray, otherwise: float = np.nan) -> FloatArray:
    """`above / below`, or `otherwise` where `below` is not positive."""
    result = np.full(np.broadcast(above, below).shape, otherwise, dtype=float)
    np.divide(above, below, out=result, where=below > 0)
    return result


def number(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def crossed(left: NDArray[Any], weights: FloatArray, right: NDArray[Any]) -> FloatArray:
    """left' diag(weights) right, without holding either in floats."""
    blocks = row_blocks(max(len(left), 1), left.shape[1])
    parts = ((left[rows].T * weights[rows]) @ right[rows].astype(float) for rows in blocks)
    return np.asarray(reduce(iadd, parts))


def row_blocks(rows: int, columns: int) -> Iterator[slice]:
    step = max(512, BLOCK_CELLS // columns)
    return (slice(start, start + step) for start in range(0, rows, step))


def spaced(length: int, count: int) -> IntArray:
    """At most `count` evenly spaced positions among `length`."""
    return resampled(np.arange(length), min(count, length))


def resampled(rows: NDArray[Any], count: int) -> NDArray[Any]:
    """Exactly `count` evenly spaced rows, in order. If there are fewer, each is repeated."""
    return np.asarray(rows[(2 * np.arange(count) + 1) * len(rows) // (2 * count)])


def weighted_quantiles(values: NDArray[Any], weights: FloatArray, levels: FloatArray) -> FloatArray:
    """For each row of (rows, points), the midpoint between two values that leaves nearest its level below."""
    quantiles = []
    for row, level in zip(values, levels, strict=True):
        order = np.argsort(row)
        gap = np.abs(np.cumsum(weights[order])[:-1] - level * weights.sum()).argmin()
        quantiles.append(row[order[gap : gap + 2]].astype(float).mean())
    return np.array(quantiles)


def forward_differences(function: Callable[[FloatArray], FloatArray], z: FloatArray) -> FloatArray:
    """(values, parameters): the Jacobian of `function` at `z`."""
    centre = function(z)
    return np.column_stack([(function(z + move) - centre) / STEP for move in STEP * np.eye(len(z))])
