"""The hierarchy consistency index (HCI; Cui and Leighton, 2009): 1 - 2 misfits / comparisons.

Each passed step is compared with every answered step of another item that needs no further attribute. It is
a misfit if that step was not passed.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray, IntArray, Tabular, ratio
from cdm_engine.data.categories import Categories
from cdm_engine.data.patterns import Patterns, pool
from cdm_engine.data.qmatrix import QMatrix
from cdm_engine.data.steps import ItemSteps
from cdm_engine.design import ideal_responses
from cdm_engine.hierarchy.structure import Hierarchy
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.model.fit import Fit
from cdm_engine.model.replicates import replicate

CHUNK_CELLS = 2**16  # rows x steps held at a time. It affects only speed and memory
SIMULATED_CELLS = 10**6  # students x steps behind the predicted mean. Set by judgement, to bound the time


@dataclass(frozen=True, eq=False)
class Consistency:
    patterns: Patterns
    comparisons: IntArray  # (pooled rows,)
    misfits: IntArray  # (pooled rows,)
    pair_comparisons: FloatArray  # (items, items) of the row's passed steps with the column's easier ones
    pair_misfits: FloatArray  # (items, items) the comparisons in which the easier step was not passed

    @property
    def pooled_hci(self) -> FloatArray:
        return 1 - 2 * self.misfits / np.where(self.comparisons, self.comparisons, np.nan)

    @property
    def hci(self) -> FloatArray:
        """The index of each input row, or NaN where it has no comparison."""
        return self.pooled_hci[self.patterns.index]

    @property
    def mean(self) -> float | None:
        known = self.comparisons > 0
        weights = self.patterns.weights[known]
        return float(np.average(self.pooled_hci[known], weights=weights)) if known.any() else None

    @property
    def students_without(self) -> int:
        """The number of students who have no comparison, and so no index."""
        return round(float(self.patterns.counts[self.comparisons == 0].sum()))

    def worst_pairs(self, most: int) -> tuple[IntArray, IntArray]:
        """The items solved and the items failed, for the pairs with the most misfits."""
        ranked = np.argsort(-self.pair_misfits, axis=None, kind="stable")[:most]
        solved, failed = np.divmod(ranked[self.pair_misfits.flat[ranked] > 0], len(self.pair_misfits))
        return solved, failed


@single_threaded_blas()
def consistency(responses: Tabular | Patterns, qmatrix: QMatrix, hierarchy: Hierarchy) -> Consistency:
    """Counts comparisons and misfits by student and by pair of items. Missing answers are left out."""
    patterns = pool(responses, items=qmatrix.items)
    steps, easier = patterns.item_steps, _easier_steps(hierarchy.close(qmatrix), patterns.categories)
    per_row, per_pair = np.empty((2, len(patterns.weights)), dtype=np.int64), np.zeros((2, *easier.shape))
    length = max(1, CHUNK_CELLS // len(easier))
    for start in range(0, len(patterns.weights), length):
        rows = slice(start, start + length)
        right = steps.attained(patterns.answers[rows]).astype(np.float32)
        answered = (patterns.answers[rows] >= 0)[:, steps.owners].astype(np.float32)
        due = right @ easier  # how many passed steps imply each step
        for kind, outcome in enumerate((answered, answered - right)):
            per_row[kind, rows] = (due * outcome).sum(axis=1, dtype=float)
            per_pair[kind] += (right.T * patterns.weights[rows]) @ outcome * easier
    return Consistency(patterns, per_row[0], per_row[1], *map(steps.per_pair, per_pair))


def predicted_hci(
    fit: Fit, hierarchy: Hierarchy, like: Patterns | None = None, seed: int = 0
) -> float | None:
    """The mean HCI of students who follow the fitted model, and miss answers as those in `like` do."""
    responses, _ = replicate(fit, like, max(2000, SIMULATED_CELLS // len(fit.success)), seed)
    patterns = pool(responses, items=fit.items, categories=fit.categories)
    return consistency(patterns, fit.qmatrix, hierarchy).mean


def predicted_misfit_rates(fit: Fit, hierarchy: Hierarchy) -> FloatArray:
    """(items, items): the model's ratio of `pair_misfits` to `pair_comparisons`; NaN without a comparison."""
    steps, easier = fit.item_steps, _easier_steps(hierarchy.close(fit.qmatrix), fit.categories)
    at_least = steps.at_least(fit.success)
    passed = at_least * fit.shares
    misfits, comparisons = passed @ (1 - at_least).T, passed.sum(axis=1, keepdims=True)
    return ratio(steps.per_pair(misfits * easier), steps.per_pair(comparisons * easier))


def _easier_steps(closed: QMatrix, categories: Mapping[str, Categories]) -> BoolArray:
    """(steps, steps): whether the column is a step of another item that needs no more than the row.

    Where several steps of an item need the same attributes, passing some fraction of them implies no larger
    a fraction of the other item's.
    """
    steps = ItemSteps.of(categories)
    needs = steps.accumulate(np.logical_or, closed.step_rows(categories))
    is_within, is_sibling = ideal_responses(needs, needs), steps.owners[:, None] == steps.owners
    is_alike = is_within & is_within.T & is_sibling
    part = np.tril(is_alike).sum(axis=1) / is_alike.sum(axis=1)
    return np.asarray(is_within & ~is_sibling & (part <= part[:, None]))
