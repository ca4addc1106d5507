"""Distractor analysis: who gave each answer to an item, by their score and by the skills that they lack.

The thresholds were set by judgement.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from cdm_engine.arrays import BoolArray, FloatArray, IntArray, ratio
from cdm_engine.data.correlations import CONSTANT

FEWEST_PER_GROUP = 40  # students, for five score groups in place of three: a share's error is then under 0.08
FEWEST_CHOOSERS = 20  # for an option to point to a skill, since the test is a normal approximation
LEAST_SLOPE = 0.1  # the rise in an option's share of the wrong answers that is of use to a teacher
LEVEL = 0.01  # over all of an item's options and skills, by Bonferroni's correction


@dataclass(frozen=True, eq=False)
class Choices:
    """The options chosen by the students who have a mark on one item. A row may stand for many."""

    option: IntArray  # (rows,) from 0
    counts: FloatArray  # (rows,) students
    weights: FloatArray  # (rows,) the sum of their weights
    squares: FloatArray  # (rows,) the sum of their squared weights
    n_options: int

    def sums(self, values: FloatArray | BoolArray) -> FloatArray:
        """(options,): the weighted sum of `values` over the students who chose each option."""
        return np.bincount(self.option, self.weights * values, self.n_options).astype(float)

    def means(self, values: FloatArray | BoolArray) -> FloatArray:
        return ratio(self.sums(values), self.totals)

    @cached_property
    def totals(self) -> FloatArray:
        return np.bincount(self.option, self.weights, self.n_options).astype(float)

    @cached_property
    def students(self) -> FloatArray:
        return np.bincount(self.option, self.counts, self.n_options).astype(float)

    @property
    def shares(self) -> FloatArray:
        return self.totals / float(self.totals.sum())

    def correlations(self, rest: FloatArray) -> FloatArray:
        """(options,): the point-biserial correlation (M_o - M) / s * sqrt(p / (1 - p)), or NaN."""
        total, shares = self.totals.sum(), self.shares
        centred = rest - self.weights @ rest / total
        variance = self.weights @ centred**2 / total * shares * (1 - shares)
        deviation = np.sqrt(np.where(variance > CONSTANT, variance, 0))
        return ratio(self.sums(centred) / total, deviation).clip(-1, 1)

    def by_group(self, group: IntArray, n_groups: int) -> FloatArray:
        """(groups, options): the weight in each group that chose each option."""
        cells = np.bincount(group * self.n_options + self.option, self.weights, n_groups * self.n_options)
        return cells.reshape(n_groups, -1).astype(float)


def score_groups(scores: FloatArray, weights: FloatArray, students: int) -> IntArray:
    """Numbers the quintiles of the score from 0, or the terciles in a small cohort.

    Tied scores stay together, and no group is empty.
    """
    parts = 5 if students >= 5 * FEWEST_PER_GROUP else 3
    rank = np.unique(scores.round(6), return_inverse=True)[1]
    at = np.bincount(rank, weights)
    middle = (at.cumsum() - at / 2) / at.sum()
    return np.unique((middle * parts).astype(int), return_inverse=True)[1][rank]


def missing_skills(choices: Choices, is_wrong: BoolArray, lacking: FloatArray) -> IntArray:
    """(options,): the skill whose lack sets each wrong option apart from the other wrong ones, or -1.

    `lacking` is (rows, skills) posterior probabilities. Among wrong answers they do not depend on the
    option chosen, so the choice can be regressed on them. Regressing on all at once separates one skill
    from general weakness.
    """
    found, is_error = np.full(choices.n_options, -1), is_wrong[choices.option]
    tested = np.flatnonzero(is_wrong & (choices.students >= FEWEST_CHOOSERS))
    if not len(tested) or not lacking.shape[1]:
        return found
    weights, options = choices.weights[is_error], choices.option[is_error]
    weights = (
        weights * weights.sum() / choices.squares[is_error].sum()
    )  # they now sum to Kish's effective size
    centred = lacking[is_error]
    centred -= weights @ centred / weights.sum()
    inverse = np.linalg.inv((centred.T * weights) @ centred + np.eye(centred.shape[1]))  # a slight ridge
    for option in tested:
        own = weights * (options == option)
        slopes, share = inverse @ (own @ centred), own.sum() / weights.sum()
        covariance = share * (1 - share) * inverse
        if _stands_out(slopes, covariance, len(tested)):
            found[option] = slopes.argmax()
    return found


def _stands_out(slopes: FloatArray, covariance: FloatArray, options: int) -> bool:
    """Whether the largest slope is large, significant, and two standard errors above the next."""
    best, *others = np.argsort(-slopes)
    limit = -ndtri(LEVEL / options / len(slopes)) * np.sqrt(covariance[best, best])
    is_large = bool(slopes[best] > max(LEAST_SLOPE, limit))
    if not is_large or not others:
        return is_large
    second = others[0]
    variance = covariance[best, best] + covariance[second, second] - 2 * covariance[best, second]
    return bool((slopes[best] - slopes[second]) ** 2 > 4 * variance)
