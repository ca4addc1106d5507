"""A caller's table of marks, checked and taken apart by item."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cdm_engine.arrays import FloatArray, Tabular, column_names, columns, numbered

LABEL_COLUMN = "student_id"


def marks_by_item(responses: Tabular, items: Sequence[str] | None) -> dict[str, NDArray[Any]]:
    """`items` picks a frame's columns or names an array's."""
    if (present := column_names(responses)) is not None:
        names = tuple(items or (name for name in present if name != LABEL_COLUMN))
        marks = columns(responses, names)
    else:
        array = np.asarray(responses)
        if array.ndim != 2:
            raise ValueError("Responses need one row per student and one column per item.")
        names, marks = tuple(items or numbered("item", array.shape[1])), list(array.T)
        if len(names) != len(marks):
            raise ValueError(f"The responses have {len(marks)} columns for {len(names)} items.")
    if not names or not len(marks[0]):
        raise ValueError("There are no responses.")
    if len(set(names)) < len(names):
        raise ValueError("The responses name an item more than once.")
    return {name: _checked(name, column) for name, column in zip(names, marks, strict=True)}


def weights_and_counts(
    rows: int, weights: ArrayLike | None, counts: ArrayLike | None
) -> tuple[FloatArray, FloatArray]:
    """Per row: its weight, scaled to sum to the number of students, and the students that it stands for."""
    counts = np.ones(rows) if counts is None else _positive(counts, rows, "count")
    weights = counts if weights is None else _positive(weights, rows, "weight")
    return weights * (counts.sum() / weights.sum()), counts


def _checked(item: str, column: NDArray[Any]) -> NDArray[Any]:
    column = np.ascontiguousarray(column, dtype=None if column.dtype.kind in "biuf" else float)
    if (is_infinite := np.isinf(column)).any():
        row = int(is_infinite.argmax())
        raise ValueError(f"{item}, row {row + 1}: {column[row]} is not a mark. Use NaN for missing.")
    return column


def _positive(values: ArrayLike, rows: int, what: str) -> FloatArray:
    array = np.asarray(values, dtype=float)
    if array.shape != (rows,) or not (np.isfinite(array) & (array > 0)).all():
        raise ValueError(f"Each of the {rows} rows needs one positive {what}.")
    return array
