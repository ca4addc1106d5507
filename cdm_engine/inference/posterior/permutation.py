"""Whether a Q-matrix beats its own rows shuffled (Mantel's test).

Items that share skills should correlate more than one ability explains. The statistic is the sum, over
pairs of items, of that residual correlation, times the root of their students, times the cosine between
their rows of the Q-matrix.
"""

import math

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray, row_blocks
from cdm_engine.inference.pairs import loadings, observed_correlations
from cdm_engine.kernel.averaging import Draws
from cdm_engine.patterns import Patterns

PERMUTATIONS = 1999


def weighted_residuals(patterns: Patterns, ability: Draws, power: float) -> tuple[FloatArray, float]:
    """(items, items), 0 where unknown; and the items' mean correlation, in standard errors from none."""
    residuals, weights = observed_correlations(patterns)
    np.fill_diagonal(residuals, np.nan)
    roots = np.sqrt(power * weights)
    roots[np.isnan(residuals)] = 0
    association = np.vdot(roots, np.nan_to_num(residuals, copy=False)) / math.sqrt(
        2 * np.count_nonzero(roots) or 1
    )
    draws = zip(ability.probabilities, ability.shares, strict=True)
    every = np.hstack([loadings(patterns.item_steps, each[ability.cells], shares) for each, shares in draws])
    for rows in row_blocks(*residuals.shape):
        residuals[rows] = roots[rows] * (residuals[rows] - every[rows] @ every.T / len(ability.shares))
    return residuals, float(association)


def mantel_test(
    residuals: FloatArray, entries: BoolArray, rng: np.random.Generator
) -> tuple[float | None, FloatArray]:
    """The p-value, and each attribute's: the cosine is a sum over attributes, so each has a part in it."""
    directions = entries / np.linalg.norm(entries, axis=1, keepdims=True)
    orders = rng.permuted(np.tile(np.arange(len(entries)), (PERMUTATIONS + 1, 1)), axis=1)
    orders[0].sort()
    shuffled = (each[orders] for each in directions.T)
    parts = np.column_stack([np.vecdot(each @ residuals, each) for each in shuffled])
    statistics = np.column_stack([parts.sum(axis=1), parts])
    p_values = (statistics >= statistics[0] - 1e-9).mean(axis=0)
    is_testable = (entries.sum(axis=0) > 1) & ~entries.all(axis=0)
    overall = float(p_values[0]) if (entries != entries[0]).any() else None
    return overall, np.where(is_testable, p_values[1:], np.nan)
