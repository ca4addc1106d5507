"""How a cohort's distribution differs from an earlier one's, by the stable anchors alone.

Both are measured on the same items with the same parameters, so whatever the model gets wrong it gets wrong
twice, and equal cohorts show no change. The other items would pull the cut towards each paper's own middle.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from cdm_engine.arrays import FloatArray
from cdm_engine.data.survey import Sampled
from cdm_engine.inference.tilts import Tilt, shifted, slopes
from cdm_engine.linking.anchors import Anchors
from cdm_engine.model.ability import Fit2PL
from cdm_engine.model.fit import Fit

Quantities = Callable[[FloatArray, FloatArray], FloatArray]  # of the earlier and the later shares
Product = Callable[[FloatArray, FloatArray], FloatArray]

NUDGE = 0.01  # of an anchor's shift


class Errors(NamedTuple):
    """Variances, or covariances."""

    sampling: FloatArray  # of the students, and so of the items
    prior: FloatArray  # the part of that which the anchors leave to the prior
    linking: FloatArray  # of the anchors' own small moves
    shared: FloatArray  # the covariance of the earlier cohort's error here with that in its own figures


@dataclass(frozen=True, eq=False)
class Movement:
    anchors: Anchors  # the stable ones
    model: Fit | Fit2PL  # the earlier cohort's
    features: FloatArray
    heterogeneity: float  # the variance of an anchor's shift
    draws: Sequence[FloatArray] = ()  # of the model's success

    @property
    def converged(self) -> bool:
        return all(tilt.converged for tilt in (self._earlier, self._later) if tilt)

    def value(self, quantities: Quantities) -> FloatArray:
        return self._at(quantities, self._estimate)

    def errors(self, quantities: Quantities, product: Product = np.vecdot) -> Errors:
        """`product` multiplies rows: each with itself for variances, or with all for covariances."""
        derivatives = slopes(lambda z: self._at(quantities, z), self._estimate)
        return Errors(*(product(derivatives @ each, derivatives) for each in self._covariances))

    def _at(self, quantities: Quantities, z: FloatArray) -> FloatArray:
        return quantities(*map(self._later.shares_at, np.split(z, 2)))

    @cached_property
    def _earlier(self) -> Tilt | None:
        return self.anchors.tilt(0, self.model, self.features) if self.anchors.before.patterns else None

    @cached_property
    def _later(self) -> Tilt:
        return self.anchors.tilt(1, self.model, self.features)

    @cached_property
    def _estimate(self) -> FloatArray:
        return self._both(lambda tilt: tilt.estimate)

    def _both(self, of: Callable[[Tilt], FloatArray]) -> FloatArray:
        """Without the earlier answers, the model's own shares stand for them."""
        return np.append(
            of(self._earlier) if self._earlier else np.zeros(len(self.features)), of(self._later)
        )

    @cached_property
    def _covariances(self) -> Errors:
        """Of the two tilts."""
        size, later = len(self.features), self._later
        first, second = np.s_[:size, :size], np.s_[size:, size:]
        sampling, prior, linking, shared = np.zeros((4, 2 * size, 2 * size))
        sampling[second] = _covariance(self.anchors.after.students, later)
        prior[second] = later.covariance @ later.covariance
        if earlier := self._earlier:
            both = _covariance(self.anchors.before.students, earlier, self._own(earlier))
            sampling[first], shared[first] = both[first], (both[:size, size:] + both[size:, :size]) / 2
            prior[first] = earlier.covariance @ earlier.covariance
        if len(self.draws) > 1:
            tables = [self.anchors.success(self.model, each) for each in self.draws]
            sampling += np.cov(
                [self._both(partial(Tilt.moved, success=each)) for each in tables], rowvar=False
            )
        if self.heterogeneity:
            nudges = NUDGE * np.eye(len(later.patterns.items))
            moves = [later.moved(shifted(later.patterns, later.success, b)) - later.estimate for b in nudges]
            linking[second] = self.heterogeneity * np.transpose(moves) @ moves / NUDGE**2
        return Errors(sampling + prior, prior, linking, shared)

    def _own(self, earlier: Tilt) -> Tilt:
        """The earlier cohort, on the items that its published figures come from."""
        before = self.anchors.before
        items = (before.link and tuple(before.link.stable)) or self.model.items
        if set(items) == set(earlier.patterns.items):
            return earlier
        answers = before.students.on(self.model.categories_of(items))
        return Tilt(answers, self.model.success_for(answers), self.model.shares, self.features)


def _covariance(students: Sampled, *tilts: Tilt) -> FloatArray:
    """The sandwich, for tilts of the same students."""
    influences = {tilt: tilt.influence(np.eye(len(tilt.features))) for tilt in dict.fromkeys(tilts)}
    return students.sampling.covariance(
        students.patterns.weights, np.hstack([influences[each] for each in tilts])
    )
