"""Whether a Q-matrix beats its own rows shuffled (Mantel's test).

Items that share skills should correlate more than one ability explains. The statistic is the sum, over
pairs of items, of that residual correlation, times the root of their students, times the cosine between
their rows of the Q-matrix.
"""

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray, ratio, row_blocks
from cdm_engine.kernel.averaging import Draws
from cdm_engine.kernel.coding import MISSING
from cdm_engine.patterns import Patterns
from cdm_engine.steps import ItemSteps

PERMUTATIONS = 1999


def observed_correlations(patterns: Patterns) -> tuple[FloatArray, FloatArray]:
    """(items, items) twice: among the students who answered both; and those students, if both items vary."""
    sums = np.zeros((4, len(patterns.items), len(patterns.items)))
    for rows in row_blocks(*patterns.answers.shape):
        answers, weights = patterns.answers[rows], patterns.weights[rows]
        given, x = (answers != MISSING).astype(float), answers.clip(0).astype(float)
        sums += [(a.T * weights) @ b for a, b in ((given, given), (x, given), (x * x, given), (x, x))]
    mean, square, product = ratio(sums[1:], sums[0], 0)
    variance = (square - mean**2).clip(0)
    scale = np.sqrt(variance * variance.T) - 1e-9
    return ratio(product - mean * mean.T, scale, 0), sums[0] * (scale > 0) * (1 - np.eye(len(scale)))


def implied_correlations(steps: ItemSteps, draws: Draws) -> FloatArray:
    """(items, items) under the model, off the diagonal."""
    total = np.zeros((len(steps.items),) * 2)
    for probabilities, shares in zip(draws.probabilities, draws.shares, strict=True):
        at_least = steps.at_least(probabilities[draws.cells])
        expected = steps.per_item(at_least)
        mean, square = expected @ shares, steps.per_item((2 * steps.numbers - 1) * (at_least @ shares))
        standard = (expected - mean[:, None]) / np.sqrt(square - mean**2)[:, None]
        total += (standard * shares) @ standard.T
    return total / len(draws.shares)


def mantel_test(
    residuals: FloatArray, entries: BoolArray, rng: np.random.Generator
) -> tuple[float | None, FloatArray]:
    """The p-value, and each attribute's: the cosine is a sum over attributes, so each has a part in it."""
    directions = entries / np.linalg.norm(entries, axis=1, keepdims=True)
    orders = rng.permuted(np.tile(np.arange(len(entries)), (PERMUTATIONS + 1, 1)), axis=1)
    orders[0].sort()
    parts = np.column_stack([np.vecdot(each[orders] @ residuals, each[orders]) for each in directions.T])
    statistics = np.column_stack([parts.sum(axis=1), parts])
    p_values = (statistics >= statistics[0] - 1e-9).mean(axis=0)
    is_testable = (entries.sum(axis=0) > 1) & ~entries.all(axis=0)
    overall = float(p_values[0]) if (entries != entries[0]).any() else None
    return overall, np.where(is_testable, p_values[1:], np.nan)
