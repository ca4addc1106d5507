"""A group's change between two linked years, from the figures that each year published for it.

A group's figure is its cohort's plus its lead over the cohort, and those two errors are uncorrelated. The
link gives the variance of the cohort's change, with the anchors' error. A group that makes up a part f of its
cohort, with a sampling variance v, has a lead of variance (1 - f) v. So its change has the variance
    the link's + (1 - f₁) v₁ + (1 - f₂) v₂.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from cdm_engine.arrays import FloatArray, ratio

# The chance that a group which has not changed is told that any of its figures has. It is a little under the
# promised 5%, to leave room for the normal approximation.
LEVEL = 0.04
# No model is exact, so two papers place an unchanged group a little apart however large it is. These are the
# root mean squares in simulated groups of 30,000: in standard deviations, and in a mastery of one half.
ABILITY_MISFIT, MASTERY_MISFIT = 0.015, 0.008
LEAST_BINOMIAL = 0.01  # of a cohort's p (1 - p), which only keeps a ratio finite
# For `are_renamed`, all by judgement: the fewest groups that can show it, how many times further than by
# chance they must move, and the rank correlation that real schools exceed from year to year
MANY_GROUPS, FAR, RELATED = 20, 1.75, 1 / 3


class Figures(NamedTuple):
    """One measure in one year. Each array has an entry per group."""

    value: FloatArray
    error: FloatArray  # the standard error due to its own students
    part: FloatArray  # of its cohort's weight


def ability_errors(before: Figures, after: Figures, covariance: FloatArray, mean: float) -> FloatArray:
    """The standard errors of changes in mean ability.

    `covariance` is that of the link's error in the later cohort's `mean` and in its log deviation. The second
    moves a group by as much more as it lies further from that mean.
    """
    gradients = np.column_stack([np.ones_like(after.value), after.value - mean])
    return _errors(np.vecdot(gradients @ covariance, gradients) + ABILITY_MISFIT**2, before, after)


def mastery_errors(before: Figures, after: Figures, variance: float, mastery: float) -> FloatArray:
    """The standard errors of changes in mastery, given the link's variance at the later cohort's `mastery`.

    A share's variance is in proportion to p (1 - p). As in the score test of two proportions, each is taken
    at the two years' mean: at its own, a share that is near 0 or 1 by chance would seem too precise. The
    floor under p (1 - p) is that of `around`.
    """
    own = [np.maximum(each.value * (1 - each.value), each.error / 2) for each in (before, after)]
    pooled = (own[0] + own[1]) / 2 + (after.value - before.value) ** 2 / 4
    sides = (
        each._replace(error=each.error * np.sqrt(ratio(pooled, binomial, 1)))
        for each, binomial in zip((before, after), own, strict=True)
    )
    of_link = variance / max(mastery * (1 - mastery), LEAST_BINOMIAL) + 4 * MASTERY_MISFIT**2
    return _errors(of_link * pooled, *sides)


def margins(errors: FloatArray, tests: FloatArray) -> FloatArray:
    """The least changes that are beyond chance, for groups that have so many `tests` each (Bonferroni)."""
    return np.asarray(errors * ndtri(1 - LEVEL / 2 / tests))


def are_renamed(before: FloatArray, after: FloatArray, errors: FloatArray) -> bool:
    """Whether the names stand for other groups in the two years, as when a survey numbers its schools afresh.

    Most groups then move far beyond chance, and the earlier order says little about the later.
    """
    if len(errors) < MANY_GROUPS:
        return False
    moves = np.abs(after - before - np.median(after - before)) / errors
    ranks = np.argsort(np.argsort([before, after]))
    return bool(np.median(moves) > FAR * ndtri(0.75) and np.corrcoef(ranks).min() < RELATED)


def _errors(of_link: FloatArray, *years: Figures) -> FloatArray:
    of_leads = sum(each.error**2 * (1 - each.part).clip(0) for each in years)
    return np.asarray(np.sqrt(of_link + of_leads))
