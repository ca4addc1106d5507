"""Mantel and Haenszel's common odds ratio between two groups with equal totals, and its ETS class.

For marks it is Liu and Agresti's: the sums run over every cut of the item, as well as over the totals. Each
of its steps also has a ratio of its own, among the students in that category and the one below.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
from scipy.special import exprel

from cdm_engine.arrays import FloatArray, IntArray, ratio
from cdm_engine.data.coding import MISSING
from cdm_engine.data.patterns import Patterns
from cdm_engine.data.survey import Sampled, Sampling, Z
from cdm_engine.inference.invariance import STEPS_SHARE, Gap

EtsClass = Literal["A", "B", "C"]

DELTA = 2.35  # ETS's units per logit
MOST_STRATA = 100  # on either side of the mean, so that a long test's strata are not empty
ROUNDS = 3  # of purification, at most: the customary procedure has two
LARGE_DELTA = 1.5  # the least of class C
ONE_SIDED_Z = 1.644854  # at 5%


def ets_class(gap: Gap) -> EtsClass:
    """Zieky's rule. C: a delta of 1.5 or more, and clearly over 1. B: 1 or more, and clearly over 0."""
    delta, error = DELTA * abs(gap.logits), DELTA * gap.error
    if delta >= LARGE_DELTA and delta - 1 > ONE_SIDED_Z * error:
        return "C"
    return "B" if delta >= 1 and delta > Z * error else "A"


@dataclass(frozen=True, eq=False)
class Matching:
    """Totals in which to compare a cohort's students, whichever of its items they were given.

    A total is a student's lead over the items' means, scaled to the usual booklet. Where
    everyone has every item, the strata are just the totals.
    """

    cohort: Patterns

    def gaps(self, reference: Sampled, focal: Sampled, items: IntArray) -> list[list[Gap]]:
        """Each item's gap at equal totals, and then if it has marks, each step's.

        The total is purified: it leaves out other items of class C.
        """
        sides, is_counted = (reference, focal), np.ones(len(self.cohort.items), dtype=bool)
        whole = [sum(self._terms(side.patterns, j) for j in range(len(is_counted))) for side in sides]
        for _ in range(ROUNDS):
            left_out = np.flatnonzero(~is_counted).tolist()
            terms = [{j: self._terms(side.patterns, j) for j in left_out} for side in sides]
            sums = [np.asarray(each - sum(own.values())) for each, own in zip(whole, terms, strict=True)]
            usual = float(np.median(sums[0][1]))
            common, tables = [self._strata(each, usual) for each in sums], []
            for j in items.tolist():
                with_item = (each + own[j] for each, own in zip(sums, terms, strict=True))
                length = usual + self._deviations[j]
                strata = common if is_counted[j] else [self._strata(each, length) for each in with_item]
                tables.append(StratifiedTable.of(sides, strata, j))
            is_clean = np.ones_like(is_counted)
            is_clean[items] = [not table.is_class_c for table in tables]
            if np.array_equal(is_clean, is_counted) or 2 * is_clean[items].sum() < len(items):
                break
            is_counted = is_clean
        return [table.gaps() for table in tables]

    def _terms(self, patterns: Patterns, item: int) -> FloatArray:
        """(2, rows): the lead over the item's mean, and its standard deviation."""
        return self._lookups[item].take(patterns.answers[:, item], axis=1)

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
    def _centred_marks(self) -> list[FloatArray]:
        return [marks - marks @ shares for marks, shares in self._marks]

    @cached_property
    def _deviations(self) -> list[float]:
        return [
            math.sqrt(leads**2 @ shares)
            for leads, (_, shares) in zip(self._centred_marks, self._marks, strict=True)
        ]

    @cached_property
    def _lookups(self) -> list[FloatArray]:
        """Per item: `_terms` by category. MISSING takes the last column, which is 0."""
        pairs = zip(self._centred_marks, self._deviations, strict=True)
        return [np.pad(np.broadcast_arrays(*each), ((0, 0), (0, 1))) for each in pairs]

    @cached_property
    def _least_step(self) -> float:
        return float(min(np.diff(marks).min() for marks, _ in self._marks))


@dataclass(frozen=True, eq=False)
class StratifiedTable:
    """One item's answers, by group and total. The common odds ratio is ΣR / ΣS, over the strata."""

    sides: tuple[Sampled, Sampled]
    cells: list[IntArray]  # per side: each row's stratum and category, with a first category for MISSING
    counts: FloatArray  # (sides, strata, categories), weighted
    categories: slice  # of that width: the categories that are compared
    width: int  # the number of the item's categories, with MISSING

    @classmethod
    def of(cls, sides: tuple[Sampled, Sampled], strata: list[IntArray], item: int) -> Self:
        width = int(sides[0].patterns.item_steps.counts[item]) + 2
        cells: list[IntArray] = [
            own * width + (side.patterns.answers[:, item] - MISSING)
            for side, own in zip(sides, strata, strict=True)
        ]
        size = (2 * MOST_STRATA + 1) * width
        sums = [np.bincount(own, side.patterns.weights, size) for side, own in zip(sides, cells, strict=True)]
        return cls(sides, cells, np.array(sums, float).reshape(2, -1, width)[..., 1:], slice(1, None), width)

    @property
    def is_class_c(self) -> bool:
        """Whether the ETS class is C. The costly error is computed only if the ratio is large enough."""
        return (
            DELTA * abs(self._logits) >= LARGE_DELTA and ets_class(Gap(self._logits, self._error, 0)) == "C"
        )

    def gaps(self) -> list[Gap]:
        """The item's, and then if it has marks, each step's."""
        n_steps, sizes = self.counts.shape[2] - 1, self.counts.sum(axis=2)
        means, focal = ratio(self.counts @ np.arange(n_steps + 1), sizes, 0), sizes[1] * (sizes[0] > 0)
        # Dorans and Kulick's standardised difference
        mean = float(focal @ (means[1] - means[0]) / (focal.sum() or 1) / n_steps)
        gaps = [Gap(self._logits, self._error, mean, 1 - STEPS_SHARE * (n_steps > 1))]
        for h in range(1, n_steps + 1) if n_steps > 1 else ():
            step = replace(self, counts=self.counts[..., h - 1 : h + 1], categories=slice(h, h + 2))
            gaps.append(Gap(step._logits, max(step._error, step._null_error), mean, STEPS_SHARE / n_steps, h))
        return gaps

    @cached_property
    def _cuts_between(self) -> FloatArray:
        """(categories, categories): the cuts by which the first lies above the second."""
        places = np.arange(self.counts.shape[2], dtype=float)
        return np.maximum(places[:, None] - places, 0)

    @cached_property
    def _inverse_sizes(self) -> FloatArray:
        return ratio(np.ones(1), np.einsum("gsc->s", self.counts), 0)

    @cached_property
    def _terms(self) -> FloatArray:
        """(2, strata): R and S."""
        reference, focal = self.counts
        pairs = [np.vecdot(focal @ each, reference) for each in (self._cuts_between, self._cuts_between.T)]
        return np.asarray(pairs * self._inverse_sizes)

    @cached_property
    def _sums(self) -> list[float]:
        """ΣR and ΣS. If either is 0, each gets a half."""
        sums = self._terms.sum(axis=1)
        return list((sums + 0.5 * (not sums.all())).tolist())

    @property
    def _logits(self) -> float:
        return math.log(self._sums[0] / self._sums[1])

    @cached_property
    def _error(self) -> float:
        """The standard error by linearisation, under the design. It is at least independent students'."""
        (r, s), (r_sum, s_sum), (reference, focal) = self._terms, self._sums, self.counts
        kernel = self._cuts_between / r_sum - self._cuts_between.T / s_sum
        gradients, variance = np.zeros((2, len(r), self.width)), 0.0
        by_cell = np.array([focal @ kernel, reference @ kernel.T]) - (r / r_sum - s / s_sum)[:, None]
        gradients[..., self.categories] = by_cell * self._inverse_sizes[:, None]
        for (patterns, sampling), cells, gradient in zip(self.sides, self.cells, gradients, strict=True):
            values = gradient.take(cells)[:, None] * patterns.weights.sum()
            designs = [sampling] if sampling.clusters is None else [sampling, Sampling(sampling.squares)]
            variance += max(each.covariance(patterns.weights, values).item() for each in designs)
        return math.sqrt(max(variance, 1 / (r_sum + s_sum)))

    @property
    def _null_error(self) -> float:
        """The error that gives two categories Cochran's test, which holds also where one group has none.

        That test sets ΣR - ΣS against its variance under no difference (Miettinen's test-based error).
        """
        s_sum, margins = self._sums[1], (self.counts.sum(axis=2), self.counts.sum(axis=0).T)
        variance = np.prod(margins, axis=(0, 1)) @ self._inverse_sizes**3
        return math.sqrt(variance) / (s_sum * float(exprel(self._logits)))
