"""Distractor analysis: who gave each answer to an item, by their score and by the skills that they lack."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from cdm_engine.arrays import BoolArray, FloatArray, IntArray, ratio
from cdm_engine.data.correlations import CONSTANT

FEWEST_PER_GROUP = 40  # students, for five score groups in place of three
FEWEST_CHOOSERS = 20  # for an option to point to a skill
LEAST_PULL = 0.1  # how much likelier a wrong answer is this option, when the skill is lacking
LEVEL = 0.01  # over an item's options and the skills


@dataclass(frozen=True, eq=False)
class Choices:
    """Of the students who have a mark on one item. A row may stand for many who are alike."""

    option: IntArray  # (rows,) from 0
    counts: FloatArray  # (rows,) students
    weights: FloatArray  # (rows,) the sum of their weights
    squares: FloatArray  # (rows,) that of their squared weights
    n_options: int

    def sums(self, values: FloatArray | BoolArray) -> FloatArray:
        """(options,) weighted sums over those who gave each."""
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
        """(options,) point-biserial: (M_o - M) / s * sqrt(p / (1 - p)). NaN where it does not exist."""
        total, shares = self.totals.sum(), self.shares
        centred = rest - self.weights @ rest / total
        variance = self.weights @ centred**2 / total * shares * (1 - shares)
        deviation = np.sqrt(np.where(variance > CONSTANT, variance, 0))
        return ratio(self.sums(centred) / total, deviation).clip(-1, 1)

    def by_group(self, group: IntArray, n_groups: int) -> FloatArray:
        """(groups, options) weights."""
        cells = np.bincount(group * self.n_options + self.option, self.weights, n_groups * self.n_options)
        return cells.reshape(n_groups, -1).astype(float)


def score_groups(scores: FloatArray, weights: FloatArray, students: int) -> IntArray:
    """Fifths of the cohort, or thirds of a small one, from 0. Ties stay together, and none is empty."""
    parts = 5 if students >= 5 * FEWEST_PER_GROUP else 3
    rank = np.unique(scores.round(6), return_inverse=True)[1]
    at = np.bincount(rank, weights)
    middle = (at.cumsum() - at / 2) / at.sum()
    return np.unique((middle * parts).astype(int), return_inverse=True)[1][rank]


def missing_skills(choices: Choices, is_wrong: BoolArray, lacking: FloatArray) -> IntArray:
    """(options,) the skill whose lack sets each wrong option apart from the other wrong ones, or -1.

    `lacking` is (rows, skills) posterior probabilities. Among wrong answers they owe nothing to which
    option was chosen, so choosing it is regressed on them all: that parts one skill from general weakness.
    The largest slope must reach `LEAST_PULL`, and exceed both zero and the next slope beyond chance.
    """
    found, erring = np.full(choices.n_options, -1), is_wrong[choices.option]
    judged = np.flatnonzero(is_wrong & (choices.students >= FEWEST_CHOOSERS))
    if not len(judged) or not lacking.shape[1]:
        return found
    weights, options = choices.weights[erring], choices.option[erring]
    weights = weights * weights.sum() / choices.squares[erring].sum()  # they now sum to Kish's effective size
    centred = lacking[erring]
    centred -= weights @ centred / weights.sum()
    inverse = np.linalg.inv((centred.T * weights) @ centred + np.eye(centred.shape[1]))  # a slight ridge
    for option in judged:
        own = weights * (options == option)
        slopes, share = inverse @ (own @ centred), own.sum() / weights.sum()
        covariance = share * (1 - share) * inverse
        if _stands_out(slopes, covariance, len(judged)):
            found[option] = slopes.argmax()
    return found


def _stands_out(slopes: FloatArray, covariance: FloatArray, options: int) -> bool:
    best, *others = np.argsort(-slopes)
    limit = -ndtri(LEVEL / options / len(slopes)) * np.sqrt(covariance[best, best])
    gaps = (
        (
            slopes[best] - slopes[other],
            covariance[best, best] + covariance[other, other] - 2 * covariance[best, other],
        )
        for other in others[:1]
    )
    return bool(
        slopes[best] > max(LEAST_PULL, limit) and all(gap**2 > 4 * variance for gap, variance in gaps)
    )
