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

    A family is a set of groups joined by cells of at least `least` students. The hidden columns count as
    one group, since their sum is known.
    """
    row, column = cells.coords
    node, size = len(rows) + np.where(columns[column], len(columns), column), len(rows) + len(columns) + 1
    joins = (cells.data >= least) & ~rows[row]
    family = connected_components(
        sparse.coo_array((cells.data[joins], (row[joins], node[joins])), (size, size))
    )[1]
    row_sizes, column_sizes, before = cells.sum(axis=1), cells.sum(axis=0), rows.sum() + columns.sum()
    for each in _revealing(cells, family[row], family[node], rows, minimum):
        if not _hide_smallest(rows, row_sizes, family[: len(rows)] == each) and len(columns) > 1:
            own = (family[len(rows) : -1] == each) & ~columns
            _hide_smallest(columns, column_sizes, own if own.any() else ~columns)
    return bool(rows.sum() + columns.sum() > before)


def _revealing(
    cells: sparse.coo_array, of_row: IntArray, of_column: IntArray, hidden: BoolArray, minimum: int
) -> IntArray:
    """The families whose rows, taken from their columns, leave a few students or just one hidden row."""
    row, is_apart = cells.coords[0], of_row != of_column
    columns_only, rows_only = np.flatnonzero(is_apart), np.flatnonzero(is_apart & ~hidden[row])
    left, families = np.r_[columns_only, rows_only], np.r_[of_column[columns_only], of_row[rows_only]]
    if not len(left):
        return families
    by_row = sparse.coo_array((cells.data[left], (families, row[left]))).tocsr().tocoo()
    students = np.bincount(families, cells.data[left])[by_row.row]
    is_whole = hidden[by_row.col] & (by_row.data == students) & (students == cells.sum(axis=1)[by_row.col])
    return np.unique(by_row.row[is_whole | (students < minimum)])


def _hide_smallest(hidden: BoolArray, sizes: IntArray, among: BoolArray) -> bool:
    shown = np.flatnonzero(among & ~hidden)
    if len(shown):
        hidden[shown[sizes[shown].argmin()]] = True
    return bool(len(shown))
