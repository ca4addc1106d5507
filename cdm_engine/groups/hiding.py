"""Which groups must be hidden, so that no published figure, nor a difference of them, is about a few."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from cdm_engine.arrays import BoolArray, IntArray


def hidden_groups(columns: Sequence[IntArray], minimum: int) -> list[BoolArray]:
    """For each column of the students' group numbers (0, 1, ...), which of its groups to hide.

    Small groups are hidden first. Then the smallest others follow, until no shown groups of one column,
    taken from the cohort or from groups of another, leave one hidden group or under `minimum` students.
    """
    codes = [*columns, np.zeros_like(columns[0])]  # the last is the whole cohort, which is always shown
    hidden = [np.bincount(column) < minimum for column in columns] + [np.zeros(1, dtype=bool)]
    cells = {
        (a, b): sparse.coo_array((np.ones(len(codes[a])), (codes[a], codes[b]))).tocsr().tocoo()
        for a, b in permutations(range(len(codes)), 2)
        if a < len(columns)
    }
    while any(
        _protect(table, hidden[a], hidden[b], minimum, least)
        for (a, b), table in cells.items()
        for least in (1, minimum)
    ):
        pass
    return hidden[:-1]


def _protect(cells: sparse.coo_array, rows: BoolArray, columns: BoolArray, minimum: int, least: int) -> bool:
    """Hides one more group in each family whose figures reveal too much, and says whether it did.

    A family is a set of groups joined by cells of at least `least` students. Its rows, taken from its
    columns, leave the students whom only one side holds. The hidden columns count as one: their sum is known.
    """
    row, column = cells.coords
    node = len(rows) + np.where(columns[column], len(columns), column)
    joins, size = (cells.data >= least) & ~rows[row], len(rows) + len(columns) + 1
    family = connected_components(
        sparse.coo_array((cells.data[joins], (row[joins], node[joins])), (size, size))
    )[1]
    is_left = family[row] != family[node]
    sides = np.r_[family[node][is_left], family[row][is_left & ~rows[row]]]
    leftover = np.r_[np.flatnonzero(is_left), np.flatnonzero(is_left & ~rows[row])]
    students = np.bincount(sides, cells.data[leftover], size)
    row_sizes, column_sizes = cells.sum(axis=1), cells.sum(axis=0)
    by_row = (
        sparse.coo_array((cells.data[leftover], (sides, row[leftover])), (size, len(rows))).tocsr().tocoo()
    )
    is_whole = (
        rows[by_row.col] & (by_row.data == row_sizes[by_row.col]) & (by_row.data == students[by_row.row])
    )
    exposed = np.union1d(np.flatnonzero((students > 0) & (students < minimum)), by_row.row[is_whole])
    may_hide = len(columns) > 1
    return any(
        [
            _hide_smallest(rows, row_sizes, family[: len(rows)] == each)
            or (may_hide and _hide_smallest(columns, column_sizes, family[len(rows) : -1] == each))
            or (may_hide and _hide_smallest(columns, column_sizes, ~columns))
            for each in exposed
        ]
    )


def _hide_smallest(hidden: BoolArray, sizes: IntArray, among: BoolArray) -> bool:
    shown = np.flatnonzero(among & ~hidden)
    if len(shown):
        hidden[shown[sizes[shown].argmin()]] = True
    return bool(len(shown))
