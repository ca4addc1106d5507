"""Whether a Q-matrix beats its own rows shuffled (Mantel's test).

Items that share skills should correlate more than one ability explains. The statistic is the sum, over
pairs of items, of that residual correlation, times the root of their students, times the cosine between
their rows of the Q-matrix.

A fitted ability may lean towards one skill. That hides the skill's residuals, and shifts each item's row of
them by about a constant. So the residuals are double-centred, which removes the shift. Pairs that share
a declared passage are left out.
"""

import math
from itertools import product

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray, row_blocks
from cdm_engine.data.correlations import (
    keep_between_passages,
    loadings,
    observed_correlations,
    within_passages,
)
from cdm_engine.data.patterns import Patterns
from cdm_engine.kernel.averaging import Draws

PERMUTATIONS = 1999  # the least p-value is then 0.0005


def weighted_residuals(patterns: Patterns, ability: Draws, power: float) -> tuple[FloatArray, float]:
    """The (items, items) centred residual correlations, and the mean correlation, in standard errors."""
    residuals, weights = observed_correlations(patterns)
    np.fill_diagonal(residuals, np.nan)
    draws = zip(ability.probabilities, ability.shares, strict=True)
    every = np.hstack([loadings(patterns.item_steps, each[ability.cells], shares) for each, shares in draws])
    passages, total, pairs = ability.testlets.members, 0.0, 0
    within = within_passages(residuals, every / math.sqrt(len(ability.shares)), passages)
    for rows in row_blocks(*residuals.shape):
        roots = np.where(np.isnan(residuals[rows]), 0, np.sqrt(power * weights[rows]))
        observed = np.nan_to_num(residuals[rows])
        total, pairs = total + np.vdot(roots, observed), pairs + int(np.count_nonzero(roots))
        residuals[rows] = roots * (observed - every[rows] @ every.T / len(ability.shares))
    keep_between_passages(residuals, within, passages)
    residuals -= residuals.mean(axis=0)
    residuals -= residuals.mean(axis=1, keepdims=True)
    np.fill_diagonal(residuals, 0)
    for members in passages:
        residuals[np.ix_(members, members)] = 0
    return residuals, float(total / math.sqrt(2 * pairs or 1))


def mantel_test(
    residuals: FloatArray, entries: BoolArray, rng: np.random.Generator
) -> tuple[float | None, FloatArray]:
    """The p-value, and each attribute's: the cosine is a sum over attributes, so each has a part in it."""
    directions = entries / np.linalg.norm(entries, axis=1, keepdims=True)
    orders = rng.permuted(np.tile(np.arange(len(entries), dtype=np.int32), (PERMUTATIONS + 1, 1)), axis=1)
    orders[0].sort()
    parts = np.empty((len(orders), entries.shape[1]))
    for rows, attribute in product(row_blocks(*orders.shape), range(entries.shape[1])):
        shuffled = directions[orders[rows], attribute]
        parts[rows, attribute] = np.vecdot(shuffled @ residuals, shuffled)
    statistics = np.column_stack([parts.sum(axis=1), parts])
    p_values = (statistics >= statistics[0] - 1e-9).mean(axis=0)
    is_testable = (entries.sum(axis=0) > 1) & ~entries.all(axis=0)
    overall = float(p_values[0]) if (entries != entries[0]).any() else None
    return overall, np.where(is_testable, p_values[1:], np.nan)
