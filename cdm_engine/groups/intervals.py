"""Intervals for a group's mastery."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cdm_engine.arrays import FloatArray
from cdm_engine.data.patterns import Patterns
from cdm_engine.data.survey import Z, design_effects
from cdm_engine.groups.shares import Group, is_large
from cdm_engine.inference.information import expected_information, regular_inverse
from cdm_engine.inference.jacobians import Jacobians
from cdm_engine.inference.posterior import Posterior
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.model.fit import Fit


@dataclass(frozen=True, eq=False)
class GroupIntervals:
    """Wilson's interval, widened for imperfect measurement, for the sample's design, and by the cohort's own.

    The last matters where the exam does not determine an attribute: no group's is then determined either.
    """

    patterns: Patterns
    posterior: Posterior
    probabilities: FloatArray  # (pooled rows, attributes)

    @property
    def fit(self) -> Fit:
        return self.posterior.fit

    @cached_property
    def mastery_range(self) -> FloatArray:
        """(2, attributes): the ends of the cohort's intervals."""
        return np.array(self.posterior.intervals()[:2])

    def __call__(self, group: Group, mastery: FloatArray) -> FloatArray:
        """(2, attributes)"""
        size = self._effective_size(group)
        spread = mastery * (1 - mastery) + self._noise(group) * (1 + Z**2 / size)
        half = Z * np.sqrt(size * spread + Z**2 / 4)
        ends = (size * mastery + Z**2 / 2 + np.array([-half, half])) / (size + Z**2)
        distances = np.hypot(ends - mastery, self.mastery_range - self.fit.mastery)
        return np.asarray((mastery + distances * [[-1], [1]]).clip(0, 1))

    def _effective_size(self, group: Group) -> FloatArray | float:
        """Kish's, and with clusters each attribute's own."""
        if group.clusters is None:
            return float(group.weights.sum() ** 2 / (group.weights**2).sum())
        return len(group.rows) / design_effects(self.probabilities[group.rows], group.weights, group.clusters)

    def _noise(self, group: Group) -> FloatArray:
        """The variance per student that comes of not seeing their states."""
        used = slice(None if is_large(group, self.fit) else self.fit.states.shape[1])
        slopes, size = self._slopes[:, used], len(group.rows)
        with single_threaded_blas():
            variance = np.vecdot(slopes @ regular_inverse(size * self._information[used, used]), slopes)
        return np.asarray(size * variance - self.fit.mastery * (1 - self.fit.mastery)).clip(0)

    @cached_property
    def _tangents(self) -> Jacobians:
        """Of the shares alone. The first parameters are the attributes' tilts."""
        tangents = Jacobians.of(self.fit, self.patterns.items)
        return replace(tangents, items=[each[:0] for each in tangents.items])

    @cached_property
    def _information(self) -> FloatArray:
        return expected_information(self.patterns, self._tangents)

    @cached_property
    def _slopes(self) -> FloatArray:
        return self._tangents.of_totals(self.fit.states.T)
