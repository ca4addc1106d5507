"""A group's share at each level, with an interval that follows the survey design.

It is Wilson's (1927) score interval on the effective number of students, n over the design effect (Kott and
Carr, 1997). Unlike share ± 1.96 standard errors, it holds also for a small group or an empty level.
"""

import numpy as np

from cdm_engine.arrays import FloatArray, IntArray
from cdm_engine.data.survey import Sample, Z
from cdm_engine.groups.rounding import DIGITS, EXACT, Rounding
from cdm_engine.inference.intervals import CredibleInterval

# A level's own design effect and the mean of all levels' count equally if it holds, or leaves, so many
# students. Set by judgement; `python -m benchmarks groups` measures the result.
FEW_STUDENTS = 5


def level_shares(group: Sample, levels: IntArray, count: int, rounding: Rounding = EXACT) -> CredibleInterval:
    """The group's share at each level. `levels` gives each row's level, from 0 to `count` - 1.

    A rounded group's interval is found from its rounded shares and size, so it adds no digits to them.
    """
    is_at = levels[group.rows, None] == np.arange(count)
    shares = rounding.shares(np.bincount(levels[group.rows], group.weights, count) / group.weights.sum())
    shares, step = shares.clip(0, 1), rounding.step()
    sizes = rounding.students_of(len(group.rows)) / _design_effects(group, is_at.astype(float))
    # A share is the difference of two rounded running totals, so it may be a whole step out.
    low, high = _wilson(shares - step, sizes, -Z), _wilson(shares + step, sizes, Z)
    if step:
        low, high = (np.floor(low / step) * step).round(DIGITS), (np.ceil(high / step) * step).round(DIGITS)
    return CredibleInterval(shares, low.clip(0, shares), high.clip(shares, 1))


def _design_effects(group: Sample, is_at: FloatArray) -> FloatArray:
    """A rare level hardly shows how it clusters, so its design effect is drawn towards the levels' mean."""
    own = group.sampling().design_effects(group.weights, is_at)
    rarer = np.minimum(is_at.sum(axis=0), len(is_at) - is_at.sum(axis=0))
    mean = np.average(own, weights=rarer + 1e-9)
    return np.asarray((rarer * own + FEW_STUDENTS * mean) / (rarer + FEW_STUDENTS))


def _wilson(shares: FloatArray, sizes: FloatArray, z: float) -> FloatArray:
    """Wilson's limit: the true share from which the observed one lies `z` standard errors away."""
    shares, pseudo_share = shares.clip(0, 1), z**2 / sizes
    half_width = z * np.sqrt((shares * (1 - shares) + pseudo_share / 4) / sizes)
    return np.asarray((shares + pseudo_share / 2 + half_width) / (1 + pseudo_share))
