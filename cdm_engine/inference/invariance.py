"""Whether items work alike for two sets of students, at equal state and equal ability.

Each set gets its own shares, and its own shift of every item. Students in one state still differ in ability,
so a stronger set finds all items easier within states too, in proportion to their discrimination. An item's
gap is therefore its difference in shift, less what the other items' differences predict (generalised least
squares). In the ability model the states are abilities, and the same holds.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.data.survey import Sampled
from cdm_engine.inference.tilts import SPREAD, Tilt, shifted

LEVEL = 0.05  # the chance of flagging any item when none differs, before the size is looked at
SLOPE = 0.8 * 0.2  # a size is the gap in success for a student whose chance is 0.8
# Prior standard deviations of differences, in logits per unit of discrimination
COMMON = 10.0  # what all items share
BY_ATTRIBUTE = 0.3  # what the items of one attribute share
WOBBLE = 0.05  # in logits: no model is exact, so no item's difference is trusted further


class Gap(NamedTuple):
    """In the second set less the first: positive is easier."""

    logits: float  # in the odds of reaching each category
    error: float  # its standard error
    mean: float  # in success, over the second set's students; an item's steps count equally

    @property
    def size(self) -> float:
        return SLOPE * abs(self.logits)

    @property
    def statistic(self) -> float:
        return (self.logits / self.error) ** 2

    @property
    def p_value(self) -> float:
        return float(chdtrc(1, self.statistic))

    def counts(self, least_size: float, items: int) -> bool:
        return self.size > least_size and self.p_value < LEVEL / items


class Estimates(NamedTuple):
    shifts: FloatArray  # (items,)
    covariance: FloatArray


@dataclass(frozen=True, eq=False)
class Shifts:
    tilt: Tilt  # that shifts items
    students: Sampled  # whose answers it has

    @cached_property
    def estimates(self) -> Estimates:
        """The covariance is inflated by the mean design effect (Rao and Scott)."""
        tilt, count, (patterns, sampling) = self.tilt, len(self.tilt.features), self.students
        covariance = SPREAD**2 * tilt.covariance[count:, count:]
        if not sampling.is_simple(patterns):
            scores = tilt.influence(np.linalg.inv(tilt.covariance)[count:].astype(float))
            covariance *= sampling.design_effect(patterns, scores)
        return Estimates(tilt.shifts, covariance)

    @cached_property
    def logits_per_shift(self) -> FloatArray:
        """(items,): the move in the log odds of all its cuts that changes an item's mean as b = 1 does."""
        steps, z = self.tilt.patterns.item_steps, self.tilt.estimate
        at_least = steps.at_least(self.tilt.success_at(z))
        variance = steps.squares(at_least) - steps.per_item(at_least) ** 2
        by_shift, by_cuts = np.array(
            [variance, steps.per_item(at_least * (1 - at_least))]
        ) @ self.tilt.shares_at(z)
        return np.asarray((by_shift + 1e-12) / (by_cuts + 1e-12))

    def gains(self, items: IntArray, parts: FloatArray) -> FloatArray:
        """The success per step that these items owe to these parts of their shifts."""
        tilt, steps, without = self.tilt, self.tilt.patterns.item_steps, self.tilt.shifts
        without[items] -= parts
        now, else_ = (steps.at_least(shifted(tilt.patterns, tilt.success, b)) for b in (tilt.shifts, without))
        return np.asarray(steps.per_item((now - else_) @ tilt.shares_at(tilt.estimate)) / steps.counts)[items]


def screen(
    first: Estimates, second: Shifts, items: IntArray, loadings: FloatArray, least_size: float
) -> tuple[BoolArray, list[Gap]]:
    """Which of these items differ, and their gaps. The clearest is freed first, since it distorts the others.

    `loadings` comes from `item_loadings`, and like both sets has all the items.
    """
    own = np.ix_(items, items)
    apart, sampled = (
        (second.tilt.shifts - first.shifts)[items],
        (first.covariance + second.estimates.covariance)[own],
    )
    variance = sampled + (loadings @ loadings.T)[own] + WOBBLE**2 * np.eye(len(apart))
    to_logits = second.logits_per_shift[items]
    is_free = np.zeros(len(apart), dtype=bool)
    while True:
        precision = np.linalg.inv(variance + np.diag(1e4 * is_free))
        contrasts = precision / np.diag(precision)[:, None]
        found, unseen = contrasts @ apart, contrasts @ loadings[items, 0]  # a lone item is all unseen
        errors = np.sqrt(np.vecdot(contrasts @ sampled, contrasts) + unseen**2)
        gaps = [
            Gap(*row)
            for row in np.transpose(
                [found * to_logits, errors * to_logits, second.gains(items, found)]
            ).tolist()
        ]
        suspects = [j for j, gap in enumerate(gaps) if not is_free[j] and gap.counts(least_size, len(gaps))]
        if not suspects:
            return is_free, gaps
        is_free[max(suspects, key=lambda j: found[j] ** 2 * precision[j, j])] = True


def item_loadings(discrimination: FloatArray, required: BoolArray | None = None) -> FloatArray:
    """(items, causes): how far each unseen difference between the two sets moves each item."""
    parts = (
        np.zeros((len(discrimination), 0)) if required is None else required / required.sum(1, keepdims=True)
    )
    return np.asarray(
        discrimination[:, None] * np.column_stack([np.full(len(parts), COMMON), BY_ATTRIBUTE * parts])
    )
