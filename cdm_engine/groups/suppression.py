"""Which groups to hide or round, so that no published figure, nor a difference of them, is about a few."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import lsmr

from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.data.survey import Sample
from cdm_engine.groups.rounding import EXACT, TOLERANCE, Rounding

COARSEST = 0.1  # step of a rounded share. At 100 students its error is then within one standard error


def suppressed_groups(
    columns: Sequence[IntArray], minimum: int, earlier: Sequence[BoolArray] = ()
) -> list[BoolArray]:
    """For each column of the students' group numbers (0, 1, ...), which of its groups to hide.

    Small groups are hidden first. The smallest others follow, until no difference between two columns is
    about fewer than `minimum` students, and no combination of any shown groups is a hidden one.
    Those that an `earlier` release hid are chosen before the others: showing one now would undo its cover.
    """
    codes = [*columns, np.zeros_like(columns[0])]  # the last is the whole cohort, which is always shown
    hidden = [np.bincount(column) < minimum for column in columns] + [np.zeros(1, dtype=bool)]
    costs = [np.bincount(column).astype(float) for column in codes]
    for cost, was_hidden in zip(costs, earlier, strict=False):
        cost[was_hidden] = 0
    cells = {
        (a, b): sparse.coo_array((np.ones(len(codes[a])), (codes[a], codes[b]))).tocsr().tocoo()
        for a, b in permutations(range(len(codes)), 2)
        if a < len(columns)
    }
    while any(
        _cover_remainders(table, hidden[a], hidden[b], np.r_[costs[a], costs[b]], minimum, least)
        for (a, b), table in cells.items()
        for least in (1, minimum)
    ) or _cover_derivable(codes, hidden, np.concatenate(costs)):
        pass
    return hidden[:-1]


def _cover_remainders(
    cells: sparse.coo_array, rows: BoolArray, columns: BoolArray, costs: FloatArray, minimum: int, least: int
) -> bool:
    """Hides the smallest group of each family whose rows and columns differ by a few. Says whether it did.

    A family is a set of groups joined by cells of at least `least` students. The hidden columns count as
    one group, since their sum is known.
    """
    row, column = cells.coords
    node, size = len(rows) + np.where(columns[column], len(columns), column), len(rows) + len(columns) + 1
    joins = (cells.data >= least) & ~rows[row]
    family = connected_components(
        sparse.coo_array((cells.data[joins], (row[joins], node[joins])), (size, size))
    )[1]
    apart = cells.data * (family[row] != family[node])
    remainders = np.bincount(family[node], apart, size) + np.bincount(family[row], apart * ~rows[row], size)
    may_hide = np.r_[~rows, ~columns & (len(columns) > 1)]
    families = (
        may_hide & (family[:-1] == each) for each in np.flatnonzero((remainders > 0) & (remainders < minimum))
    )
    return _hide_smallest([rows, columns], costs, [own if own.any() else may_hide for own in families])


def _cover_derivable(codes: Sequence[IntArray], hidden: Sequence[BoolArray], costs: FloatArray) -> bool:
    """Breaks up one sum of shown groups, with any weights, that equals a hidden one. Says whether it did.

    Random values per student are changed until they sum to zero in every shown group. They then sum to
    zero in a hidden group only if it is such a sum.
    """
    is_hidden = np.concatenate(hidden)
    if not is_hidden.any():
        return False
    members = sparse.hstack(
        [sparse.csc_array((np.ones(len(c)), (np.arange(len(c)), c))) for c in codes], "csc"
    )
    sizes = members.sum(axis=0)
    shown = members @ sparse.diags_array(~is_hidden / np.sqrt(sizes))

    def solve(values: FloatArray) -> FloatArray:
        return np.asarray(lsmr(shown, values, atol=1e-13, btol=1e-13, maxiter=10_000)[0])

    values = np.random.default_rng(0).normal(size=len(codes[0]))
    sums = members.T @ (values - shown @ solve(values))
    for group in np.flatnonzero(is_hidden & (np.abs(sums) < TOLERANCE)):
        weights = np.abs(solve(members[:, [group]].toarray().ravel()) / np.sqrt(sizes))[:-1]
        if _hide_smallest(hidden[:-1], costs, [weights > max(weights.max() / 2, TOLERANCE)]):
            return True
    return False


def _hide_smallest(hidden: Sequence[BoolArray], sizes: FloatArray, choices: Sequence[BoolArray]) -> bool:
    """Hides the smallest group of each choice, a mask over all columns' groups. Says whether it hid any."""
    chosen = [np.flatnonzero(among)[sizes[: len(among)][among].argmin()] for among in choices if among.any()]
    start = 0
    for column in hidden:
        column |= np.isin(np.arange(start, start + len(column)), chosen)
        start += len(column)
    return bool(chosen)


def shown_groups(
    columns: Sequence[IntArray], minimum: int, weights: FloatArray, earlier: Sequence[BoolArray] = ()
) -> list[dict[int, Rounding]]:
    """For each column, the groups that may be shown, by number.

    A large group that would be hidden only to cover for others is rounded instead.
    """
    is_few = np.any([np.bincount(column)[column] < minimum for column in columns], axis=0)
    heaviest, found = weights[is_few].max(initial=0), []
    for column, is_suppressed in zip(columns, suppressed_groups(columns, minimum, earlier), strict=True):
        totals = np.bincount(column, weights)
        covered = minimum * np.maximum(totals / np.bincount(column), heaviest)
        shown = {group: EXACT for group in range(len(totals)) if not is_suppressed[group]}
        for group in np.flatnonzero(is_suppressed & (covered <= COARSEST * totals + TOLERANCE)).tolist():
            shown[group] = Rounding(minimum, covered[group], covered[group] / totals[group])
        found.append(dict(sorted(shown.items())))
    return found


def without_hidden_clusters(group: Sample, is_hidden: BoolArray, minimum: int) -> Sample:
    """Merges the clusters that are hidden groups, in runs that each hold `minimum` of this group's students.

    A clustered variance is a sum of the clusters' squared leads. Less those of the shown ones, the interval
    of a region would otherwise give away its one small school. `is_hidden` has an entry for each student.
    """
    if group.clusters is None or not is_hidden.any():
        return group
    names, places, sizes = np.unique(group.clusters[is_hidden], return_inverse=True, return_counts=True)
    into, first, held, left = names.copy(), 0, 0, int(sizes.sum())
    for place, size in enumerate(sizes.tolist()):
        if held >= minimum and left >= minimum:
            first, held = place, 0
        into[place], held, left = names[first], held + size, left - size
    clusters = group.clusters.copy()
    clusters[is_hidden] = into[places]
    return group._replace(clusters=clusters)
