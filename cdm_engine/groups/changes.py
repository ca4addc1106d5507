"""A group's change between two linked years, from the figures that each year published for it.

A group's figure is its cohort's plus its lead over the cohort, and those two errors are uncorrelated. The
link gives the variance of the cohort's change, with the anchors' error. A group that makes up a part f of its
cohort, with a sampling variance v, has a lead of variance (1 - f) v. So its change has the variance
    the link's + (1 - f₁) v₁ + (1 - f₂) v₂.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from cdm_engine.arrays import FloatArray

LEVEL = 0.05  # the chance that a group which has not changed is told that any of its figures has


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
    return _errors(before, after, np.vecdot(gradients @ covariance, gradients))


def mastery_errors(before: Figures, after: Figures, variance: float, mastery: float) -> FloatArray:
    """The standard errors of changes in mastery, given the link's variance at the later cohort's `mastery`.

    The link errs alike for all groups on the arcsine scale, so least where a share is near 0 or 1.
    """
    shares = (before.value + after.value) / 2
    return _errors(before, after, variance * shares * (1 - shares) / max(mastery * (1 - mastery), 0.01))


def margins(errors: FloatArray, tests: FloatArray) -> FloatArray:
    """The least changes that are beyond chance, for groups that have so many `tests` each (Bonferroni)."""
    return np.asarray(errors * ndtri(1 - LEVEL / 2 / tests))


def _errors(before: Figures, after: Figures, of_link: FloatArray) -> FloatArray:
    of_leads = sum(each.error**2 * (1 - each.part).clip(0) for each in (before, after))
    return np.asarray(np.sqrt(of_link + of_leads))
