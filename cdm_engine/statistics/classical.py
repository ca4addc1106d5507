"""Classical test theory: difficulty, discrimination and Cronbach's alpha."""

from dataclasses import dataclass

import numpy as np

from cdm_engine.arrays import FloatArray, number, ratio, row_blocks
from cdm_engine.findings import Finding, reason
from cdm_engine.patterns import Patterns
from cdm_engine.statistics.margins import CONSTANT, Margins

NO_ALPHA = reason("statistics.no_alpha")


@dataclass(frozen=True)
class ItemStatistics:
    item: str
    students: int
    share_correct: float
    item_rest_correlation: float | None
    alpha_if_dropped: float | None
    reason: Finding | None


def cronbach_alpha(margins: Margins) -> float | None:
    """With missing answers, that of a test of the usual length with the mean variance and covariance."""
    return number(_alphas(margins)[0])


def item_statistics(patterns: Patterns, margins: Margins) -> list[ItemStatistics]:
    means, students = np.diag(margins.means), np.diag(margins.counts)
    correlations, alphas = _item_rest(patterns, means), _alphas(margins)[1:]
    return [
        ItemStatistics(item, round(n), float(mean), number(r), number(alpha), _reason(r, alpha))
        for item, n, mean, r, alpha in zip(patterns.items, students, means, correlations, alphas, strict=True)
    ]


def _reason(correlation: float, alpha: float) -> Finding | None:
    if np.isnan(correlation):
        return reason("statistics.constant_item")
    return NO_ALPHA if np.isnan(alpha) else None


def _alphas(margins: Margins) -> FloatArray:
    """Of the whole test, and then of the test without each item."""
    answers, pairs = _sums(margins.weights)
    variances, covariances = _sums(margins.weights * np.nan_to_num(margins.covariances))
    total = variances + covariances
    is_defined = (pairs > CONSTANT * answers) & (total > CONSTANT * answers)
    return ratio(covariances * (pairs + answers), np.where(is_defined, total * pairs, 0)).clip(max=1)


def _sums(matrix: FloatArray) -> tuple[FloatArray, FloatArray]:
    """On the diagonal and off it: over all items, and then without each."""
    on = np.diag(matrix)
    off = matrix.sum(axis=1) - on
    return on.sum() - np.r_[0, on], off.sum() - 2 * np.r_[0, off]


def _item_rest(patterns: Patterns, means: FloatArray) -> FloatArray:
    """The rest is a student's mean on the other items that they answered, each less its own mean."""
    sums = np.zeros((6, len(means)))
    for rows in row_blocks(*patterns.answers.shape):
        answered = patterns.answers[rows] >= 0
        others = answered.sum(axis=1, keepdims=True) - 1
        own = (patterns.answers[rows] - means) * answered
        rest = (own.sum(axis=1, keepdims=True) - own) * answered / np.maximum(others, 1)
        weights = patterns.weights[rows] * (others[:, 0] > 0)
        sums += [weights @ each for each in (answered, own, rest, own * own, rest * rest, own * rest)]
    x, y, xx, yy, xy = ratio(sums[1:], sums[0], 0)
    variances = np.array([xx - x * x, yy - y * y])
    return ratio(xy - x * y, np.sqrt(np.where(variances > CONSTANT, variances, 0).prod(axis=0))).clip(-1, 1)
