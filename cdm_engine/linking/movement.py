"""How a cohort's distribution differs from an earlier one's, by the stable anchors alone.

Both are measured on the same items with the same parameters, so whatever the model gets wrong it gets wrong
twice, and equal cohorts show no change. The other items are left out, because a discrete model puts the line
between masters and others nearer to where its paper measures best, and that differs between papers.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from zlib import crc32

import numpy as np

from cdm_engine.arrays import FloatArray, forward_differences
from cdm_engine.data.survey import Sampled
from cdm_engine.inference.conditional import Conditional, conditional
from cdm_engine.inference.invariance import shifted
from cdm_engine.inference.tilts import Tilt, influence
from cdm_engine.linking.anchors import Anchors
from cdm_engine.model.ability import Fit2PL
from cdm_engine.model.fit import Fit
from cdm_engine.model.space import LatentModel

Quantities = Callable[[FloatArray, FloatArray], FloatArray]  # of the earlier and the later cohort's weights
Product = Callable[[FloatArray, FloatArray], FloatArray]
SHIFT_STEP = 0.01  # logits, for the derivative in an anchor's shift


class Errors(NamedTuple):
    """Variances, or covariances."""

    sampling: FloatArray  # of the students, and so of the items
    prior: FloatArray  # the part of that which the anchors leave to the prior
    linking: FloatArray  # of the anchors' own small moves
    shared: FloatArray  # the covariance of the earlier cohort's errors on the anchors and as published


@dataclass(frozen=True, eq=False)
class Movement:
    """Each cohort is a tilt of the earlier one's model. Joint arrays hold the earlier tilt first."""

    anchors: Anchors  # the stable ones
    fit: Fit | Fit2PL  # the earlier cohort's
    success: FloatArray  # (steps, points) of all its items
    model: LatentModel  # on the anchors
    heterogeneity: float  # the variance of an anchor's shift

    @property
    def converged(self) -> bool:
        return all(found.converged for found in (self._earlier, self._later) if found)

    def value(self, quantities: Quantities) -> FloatArray:
        return self._at(quantities, self._mode)

    def errors(self, quantities: Quantities, product: Product = np.vecdot) -> Errors:
        """By the delta method. `product` multiplies rows: each with itself, or with all for covariances."""
        derivatives = self._derivatives(quantities)
        return Errors(*(product(derivatives @ each, derivatives) for each in self._covariances))

    def error_draws(self, quantities: Quantities, count: int) -> FloatArray:
        """(count, quantities): joint draws of their errors, which follow the earlier cohort's chain."""
        # The links of a chain must not share their random numbers, so the later answers are the seed.
        rng = np.random.default_rng(crc32(self.anchors.after.students.patterns.totals.tobytes()))
        draws = self._stacked(lambda found: found.draws(count, rng))
        return np.asarray((draws - draws.mean(axis=0)) @ self._derivatives(quantities).T)

    @cached_property
    def _earlier(self) -> Conditional[Tilt] | None:
        is_known = self.anchors.before.patterns is not None
        return conditional(Tilt(self.model, self.anchors.earlier_students)) if is_known else None

    @cached_property
    def _later(self) -> Conditional[Tilt]:
        return conditional(Tilt(self.model, self.anchors.later_students))

    def _stacked(self, of: Callable[[Conditional[Tilt]], FloatArray]) -> FloatArray:
        """Without the earlier answers, the model's own weights stand for them: their tilt is 0."""
        later = of(self._later)
        return np.hstack([of(self._earlier) if self._earlier else np.zeros_like(later), later])

    @cached_property
    def _mode(self) -> FloatArray:
        return self._stacked(lambda found: found.mode)

    def _at(self, quantities: Quantities, z: FloatArray) -> FloatArray:
        return quantities(*map(self.model.space.tilted, np.split(z, 2)))

    def _derivatives(self, quantities: Quantities) -> FloatArray:
        return forward_differences(lambda z: self._at(quantities, z), self._mode)

    @cached_property
    def _covariances(self) -> Errors:
        size, later = len(self._later.mode), self._later
        first, second = np.s_[:size, :size], np.s_[size:, size:]
        sampling, prior, linking, shared = np.zeros((4, 2 * size, 2 * size))
        sampling[second] = _sandwich(self.anchors.after.students, later)
        prior[second] = later.covariance @ later.covariance
        if earlier := self._earlier:
            both = _sandwich(self.anchors.before.students, earlier, self._as_published(earlier))
            sampling[first], shared[first] = both[first], (both[:size, size:] + both[size:, :size]) / 2
            prior[first] = earlier.covariance @ earlier.covariance
        else:  # it sat the same paper, so it erred as the later cohort does, but for its size
            sizes = self.anchors.later_students.patterns.n_students / self.fit.n_students
            sampling[first] = shared[first] = sampling[second] * sizes
        if len(self.model.success_draws) > 1:
            sampling += np.cov(self._stacked(lambda found: found.item_errors), rowvar=False)
        if self.heterogeneity:
            by_shift = self._by_shift()
            linking[second] = self.heterogeneity * by_shift.T @ by_shift
        return Errors(sampling + prior, prior, linking, shared)

    def _by_shift(self) -> FloatArray:
        """(anchors, size): the derivative of the later tilt in each anchor's shift."""
        later, steps = self._later, self.anchors.later_students.patterns.item_steps
        tables = [
            shifted(steps, self.model.success, b[:, None]) for b in SHIFT_STEP * np.eye(len(steps.items))
        ]
        return later.population.gradient_changes(later.mode, tables) @ later.covariance / SHIFT_STEP

    def _as_published(self, earlier: Conditional[Tilt]) -> Conditional[Tilt]:
        """The earlier cohort, on the items that its published figures come from."""
        before = self.anchors.before
        items = (before.link and tuple(before.link.stable)) or self.fit.items
        if set(items) == set(self.anchors.names.values()):
            return earlier
        students = before.students.on(self.fit.categories_of(items))
        success = self.success[self.fit.item_steps.rows(items)]
        return conditional(
            Tilt(LatentModel(self.model.space, success, (), self.fit.passages.on(items)), students)
        )


def _sandwich(students: Sampled, *tilts: Conditional[Tilt]) -> FloatArray:
    """The joint sampling covariance, under the design, of tilts that were fitted to these students."""
    influences = {
        found: influence(found, np.eye(len(found.mode)))[found.population.students.patterns.index]
        for found in dict.fromkeys(tilts)
    }
    return students.sampling.covariance(
        students.patterns.weights, np.hstack([influences[each] for each in tilts])
    )
