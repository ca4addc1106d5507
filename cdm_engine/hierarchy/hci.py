"""The hierarchy consistency index (HCI): does whoever solves an item also solve those that need less?"""

from dataclasses import dataclass

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray, IntArray, Tabular
from cdm_engine.design import ideal_responses
from cdm_engine.hierarchy.replicates import replicate
from cdm_engine.hierarchy.structure import Hierarchy
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.patterns import Patterns, pool
from cdm_engine.qmatrix import QMatrix
from cdm_engine.results import Fit

CHUNK_CELLS = 2**16
SIMULATED_CELLS = 10**6


@dataclass(frozen=True, eq=False)
class Consistency:
    patterns: Patterns
    comparisons: IntArray  # (pooled rows,)
    misfits: IntArray  # (pooled rows,)
    pair_comparisons: FloatArray  # (items, items): students right on the row's item who answered the column's
    pair_misfits: FloatArray  # (items, items): those of them who were wrong there

    @property
    def pooled_hci(self) -> FloatArray:
        return 1 - 2 * self.misfits / np.where(self.comparisons, self.comparisons, np.nan)

    @property
    def hci(self) -> FloatArray:
        """Per input row; NaN where there is no comparison."""
        return self.pooled_hci[self.patterns.index]

    @property
    def mean(self) -> float | None:
        known = self.comparisons > 0
        weights = self.patterns.weights[known]
        return float(np.average(self.pooled_hci[known], weights=weights)) if known.any() else None

    @property
    def students_without(self) -> int:
        return round(float(self.patterns.counts[self.comparisons == 0].sum()))

    def worst_pairs(self, most: int) -> tuple[IntArray, IntArray]:
        """The items solved and the items failed, for the pairs with the most misfits."""
        ranked = np.argsort(-self.pair_misfits, axis=None, kind="stable")[:most]
        solved, failed = np.divmod(ranked[self.pair_misfits.flat[ranked] > 0], len(self.pair_misfits))
        return solved, failed


@single_threaded_blas()
def consistency(responses: Tabular | Patterns, qmatrix: QMatrix, hierarchy: Hierarchy) -> Consistency:
    """A missing answer takes part in no comparison."""
    patterns, easier = pool(responses, items=qmatrix.items), _easier_items(hierarchy.close(qmatrix))
    per_row, per_pair = np.empty((2, len(patterns.weights)), dtype=np.int64), np.zeros((2, *easier.shape))
    step = max(1, CHUNK_CELLS // len(easier))
    for start in range(0, len(patterns.weights), step):
        rows = slice(start, start + step)
        right, wrong = ((patterns.answers[rows] == score).astype(np.float32) for score in (1, 0))
        due = right @ easier  # how many solved items call for each item
        for kind, outcome in enumerate((right + wrong, wrong)):
            per_row[kind, rows] = (due * outcome).sum(axis=1, dtype=float)
            per_pair[kind] += (right.T * patterns.weights[rows]) @ outcome * easier
    return Consistency(patterns, per_row[0], per_row[1], per_pair[0], per_pair[1])


def predicted_hci(
    fit: Fit, hierarchy: Hierarchy, like: Patterns | None = None, seed: int = 0
) -> float | None:
    """The mean HCI of students who follow the fitted model, and miss answers as those in `like` do."""
    responses, _ = replicate(fit, like, max(2000, SIMULATED_CELLS // len(fit.success)), seed)
    return consistency(responses, fit.qmatrix, hierarchy).mean


def predicted_misfit_rates(fit: Fit) -> FloatArray:
    """(items, items): the model's chance of failing the column's item, having solved the row's."""
    solved = fit.success * fit.shares
    return np.asarray(solved @ (1 - fit.success).T / solved.sum(axis=1, keepdims=True))


def _easier_items(closed: QMatrix) -> BoolArray:
    """(items, items): the column is another item that needs nothing beyond what the row needs."""
    return ideal_responses(closed.entries, closed.entries) & ~np.eye(len(closed.items), dtype=bool)
