"""Recognises a division of the cohort that was made from its marks, such as pass and fail, or grades.

Such parts are weak because they were selected, and have no like students elsewhere. A misread part differs
in its students' chances, so its totals overlap with the others' unless they lie very far apart.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linprog

from cdm_engine.arrays import BoolArray, FloatArray

MOST_GRADES = 12  # by judgement
SAMPLE = 1_000  # students on each side, likewise
FAR_APART = 4.5  # Cohen's d, likewise: the halves of a normal distribution have 2.6, of a uniform one 3.5


def is_cut_score(shares: NDArray[np.float32], is_below: BoolArray) -> bool:
    """Whether some weighted total of the (items, students) shares divides these students from the rest."""
    below, above = (
        np.nan_to_num(shares[:, side[:: 1 + len(side) // SAMPLE]].T)
        for side in (np.flatnonzero(is_below), np.flatnonzero(~is_below))
    )
    weights = _widest_margin(below, above)
    low, high = below @ weights, above @ weights
    is_close = high.mean() - low.mean() < FAR_APART * np.sqrt((low.var() + high.var()) / 2)
    return bool(high.min() - low.max() > 1e-6 and is_close)


def _widest_margin(below: NDArray[np.float32], above: NDArray[np.float32]) -> FloatArray:
    """Maximises b - a, where below @ w <= a and above @ w >= b, over weights w >= 0 that sum to one."""
    items = below.shape[1]
    limits = np.block(
        [[below, np.tile([-1, 0], (len(below), 1))], [-above, np.tile([0, 1], (len(above), 1))]]
    )
    total = np.r_[np.ones(items), 0, 0]
    solution = linprog(np.r_[np.zeros(items), 1, -1], limits, np.zeros(len(limits)), [total], [1])
    return np.asarray(solution.x[:items])
