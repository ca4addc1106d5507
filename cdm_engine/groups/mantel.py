"""Mantel and Haenszel's common odds ratio between two groups with equal totals, and its ETS class.

For marks it is Liu and Agresti's: the sums run over every cut of the item, as well as over the totals.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray, IntArray, ratio
from cdm_engine.data.coding import MISSING
from cdm_engine.data.patterns import Patterns
from cdm_engine.data.survey import Sampled, Sampling, Z
from cdm_engine.inference.invariance import Gap

EtsClass = Literal["A", "B", "C"]

DELTA = 2.35  # ETS's units per logit
MOST_STRATA = 100  # on either side of the mean, so that a long test's strata are not empty
ROUNDS = 3  # of purification, at most: the customary procedure has two
ONE_SIDED_Z = 1.644854  # at 5%


def ets_class(gap: Gap) -> EtsClass:
    """Zieky's rule. C: a delta of 1.5 or more, and clearly over 1. B: 1 or more, and clearly over 0."""
    delta, error = DELTA * abs(gap.logits), DELTA * gap.error
    if delta >= 1.5 and delta - 1 > ONE_SIDED_Z * error:
        return "C"
    return "B" if delta >= 1 and delta > Z * error else "A"


@dataclass(frozen=True, eq=False)
class Matching:
    """Totals in which to compare a cohort's students, whichever of its items they were given.

    A total is a student's lead over the items' means, scaled to the usual booklet. Where
    everyone has every item, the strata are just the totals.
    """

    cohort: Patterns

    def gaps(self, reference: Sampled, focal: Sampled, items: IntArray) -> list[Gap]:
        """The items' gaps at equal totals. The total is purified: it leaves out other items of class C."""
        sides, is_counted = (reference, focal), np.ones(len(self.cohort.items), dtype=bool)
        for _ in range(ROUNDS):
            sums = [self._sums(side.patterns, is_counted) for side in sides]
            usual = float(np.median(sums[0][1]))
            gaps = []
            for j in items.tolist():
                own = [
                    each if is_counted[j] else each + self._terms(side.patterns, j)
                    for side, each in zip(sides, sums, strict=True)
                ]
                length = usual + self._deviations[j] * (not is_counted[j])
                gaps.append(_odds_ratio(sides, [self._strata(each, length) for each in own], j))
            is_clean = np.ones_like(is_counted)
            is_clean[items] = [ets_class(gap) != "C" for gap in gaps]
            if np.array_equal(is_clean, is_counted) or 2 * is_clean[items].sum() < len(items):
                break
            is_counted = is_clean
        return gaps

    def _sums(self, patterns: Patterns, is_counted: BoolArray) -> FloatArray:
        sums = np.zeros((2, len(patterns.weights)))
        for j in np.flatnonzero(is_counted).tolist():
            sums += self._terms(patterns, j)
        return sums

    def _terms(self, patterns: Patterns, item: int) -> FloatArray:
        """(2, rows): the lead over the item's mean, and its standard deviation. MISSING takes the last: 0."""
        leads = self._leads[item]
        table = np.pad([leads, np.full(len(leads), self._deviations[item])], ((0, 0), (0, 1)))
        return np.asarray(table[:, patterns.answers[:, item]])

    def _strata(self, sums: FloatArray, length: float) -> IntArray:
        totals = ratio(sums[0] * length, sums[1], 0) / max(self._least_step, 2 * length / MOST_STRATA)
        return np.asarray(
            np.floor(totals + 1e-7).clip(-MOST_STRATA, MOST_STRATA) + MOST_STRATA, dtype=np.intp
        )

    @cached_property
    def _marks(self) -> list[tuple[FloatArray, FloatArray]]:
        """Per item: each category's least mark, and its share."""
        cohort = self.cohort
        return [
            (np.array(each.floors), counts / (counts.sum() or 1))
            for each, answers in zip(cohort.categories.values(), cohort.answers.T, strict=True)
            for counts in [np.bincount(answers - MISSING, cohort.weights, each.n_steps + 2)[1:]]
        ]

    @cached_property
    def _leads(self) -> list[FloatArray]:
        return [marks - marks @ shares for marks, shares in self._marks]

    @cached_property
    def _deviations(self) -> list[float]:
        return [
            math.sqrt(leads**2 @ shares) for leads, (_, shares) in zip(self._leads, self._marks, strict=True)
        ]

    @cached_property
    def _least_step(self) -> float:
        return float(min(np.diff(marks).min() for marks, _ in self._marks))


def _odds_ratio(sides: tuple[Sampled, Sampled], strata: list[IntArray], item: int) -> Gap:
    """The log odds ratio, log ΣR - log ΣS, with a variance by linearisation that follows the design."""
    width = int(sides[0].patterns.item_steps.counts[item]) + 2  # with a first place for MISSING
    cells = [
        own * width + (side.patterns.answers[:, item] - MISSING)
        for side, own in zip(sides, strata, strict=True)
    ]
    size = (2 * MOST_STRATA + 1) * width
    tables = np.array(
        [np.bincount(own, side.patterns.weights, size) for side, own in zip(sides, cells, strict=True)]
    )
    counts = tables.reshape(2, -1, width)[..., 1:]  # (sides, strata, categories)
    inverse = ratio(np.ones(1), counts.sum(axis=(0, 2)), 0)[:, None]
    leads = np.subtract.outer(np.arange(width - 1), np.arange(width - 1)).clip(
        0
    )  # the cuts between two categories
    r, s = ((counts[1] @ each * counts[0] * inverse).sum(axis=1) for each in (leads, leads.T))
    r_sum, s_sum = (each.sum() + 0.5 * (r.sum() * s.sum() == 0) for each in (r, s))
    kernel = leads / r_sum - leads.T / s_sum
    gradients = np.array([counts[1] @ kernel, counts[0] @ kernel.T]) - (r / r_sum - s / s_sum)[:, None]
    variance = 0.0
    for (patterns, sampling), own, gradient in zip(sides, cells, gradients * inverse, strict=True):
        values = np.pad(gradient, ((0, 0), (1, 0))).ravel()[own, None] * patterns.weights.sum()
        variance += max(
            each.covariance(patterns.weights, values).item()
            for each in (sampling, Sampling(sampling.squares))
        )
    sizes = counts.sum(axis=2)
    means = ratio(counts @ np.arange(width - 1), sizes, 0) / (width - 2)
    focal = sizes[1] * (sizes[0] > 0)
    mean = focal @ (means[1] - means[0]) / (focal.sum() or 1)  # Dorans and Kulick's standardised difference
    return Gap(math.log(r_sum / s_sum), math.sqrt(max(variance, 1 / (r_sum + s_sum))), float(mean))
