"""A calibrated latent class model, moved to fit other students.

The shares are tilted, share ∝ its old value * exp(λ · features), and each item may be shifted:
P(X = h) ∝ its old value * exp(b h). For a right/wrong item, b is added to the log odds in every state.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.data.coding import MISSING
from cdm_engine.data.patterns import Patterns
from cdm_engine.kernel.averaging import map_posteriors
from cdm_engine.kernel.estep import Expectation, lumped
from cdm_engine.model.ability import Fit2PL

SPREAD = 4.0  # the prior standard deviation of each λ and b: it only keeps them finite
PAIR_SPREAD = 1.0  # the same for the log odds ratio between two attributes
NEWTON_STEPS = 30
NUDGE = 1e-6  # for differences of the gradient
EDGE = 1e-9


class _Point(NamedTuple):
    z: FloatArray
    loss: float
    gradient: FloatArray
    covariance: FloatArray  # the inverse of the observed information

    @property
    def is_reached(self) -> bool:
        """Whether Newton's next step would be under a tenth of a standard error."""
        return bool(self.gradient @ self.covariance @ self.gradient < 0.01)


@dataclass(frozen=True, eq=False)
class Tilt:
    """Its parameters are λ, and then any b, each in prior standard deviations."""

    patterns: Patterns
    success: FloatArray  # (steps of the patterns, states)
    shares: FloatArray  # (states,)
    features: FloatArray  # (tilts, states), scaled by their prior standard deviations
    shifts_items: bool = False

    @property
    def estimate(self) -> FloatArray:
        """The posterior mode."""
        return self._mode.z

    @property
    def covariance(self) -> FloatArray:
        return self._mode.covariance

    @property
    def converged(self) -> bool:
        return self._mode.is_reached

    @cached_property
    def _mode(self) -> _Point:
        """L-BFGS comes close cheaply, but crawls along a large cohort's ridges. Newton's method ends it."""
        size = len(self.features) + self.shifts_items * len(self.patterns.items)
        options = {"ftol": 1e-11, "gtol": 1e-3, "maxcor": 50, "maxiter": 100}
        point = self._point(
            minimize(self.loss, np.zeros(size), jac=True, method="L-BFGS-B", options=options).x
        )
        for _ in range(NEWTON_STEPS):
            if point.is_reached:
                break
            trials = (point.z - point.covariance @ point.gradient / 2**halvings for halvings in range(12))
            if (better := next((z for z in trials if self.loss(z)[0] < point.loss), None)) is None:
                break
            point = self._point(better)
        return point

    def _point(self, z: FloatArray) -> _Point:
        """The information is never taken to be less than the prior's."""
        bend = slopes(lambda near: self.loss(near)[1], z)
        values, axes = np.linalg.eigh((bend + bend.T) / 2)
        return _Point(z, *self.loss(z), axes / np.abs(values).clip(1) @ axes.T)

    @property
    def shifts(self) -> FloatArray:
        """(items,) b"""
        return SPREAD * self.estimate[len(self.features) :]

    def shares_at(self, z: FloatArray) -> FloatArray:
        logarithms = np.log(self.shares.clip(1e-300)) + z[: len(self.features)] @ self.features
        return np.asarray(softmax(logarithms).clip(1e-200))

    def success_at(self, z: FloatArray) -> FloatArray:
        if not self.shifts_items:
            return self.success
        return shifted(self.patterns, self.success, SPREAD * z[len(self.features) :])

    @cached_property
    def _expect(self) -> Callable[[FloatArray, FloatArray], Expectation]:
        return lumped(self.patterns, self.success)

    def loss(self, z: FloatArray) -> tuple[float, FloatArray]:
        """Minus the log posterior, and its gradient."""
        success, shares, steps = self.success_at(z), self.shares_at(z), self.patterns.item_steps
        found = self._expect(success, shares)
        gradient = self.features @ (found.students - found.students.sum() * shares)
        if self.shifts_items:
            expected = found.reached[steps.firsts] * steps.per_item(steps.at_least(success))
            gradient = np.append(gradient, SPREAD * (steps.per_item(found.right) - expected).sum(axis=1))
        return float(z @ z / 2 - found.log_likelihood), z - gradient

    def moved(self, success: FloatArray) -> FloatArray:
        """The estimate if the items were a little different, by one of Newton's steps."""
        change = replace(self, success=success).loss(self.estimate)[1] - self._mode.gradient
        return np.asarray(self.estimate - self.covariance @ change)

    def influence(self, derivatives: FloatArray) -> FloatArray:
        """(rows that were pooled, quantities): to first order, an estimate errs by their weighted mean.

        `derivatives` is (quantities, parameters).
        """
        z, patterns, steps = self.estimate, self.patterns, self.patterns.item_steps
        success, gains = self.success_at(z), derivatives @ self.covariance * patterns.weights.sum()
        by_tilt, by_shift = np.hsplit(gains, [len(self.features)])
        by_state, means = (by_tilt @ self.features).T, steps.per_item(steps.at_least(success))

        def of(rows: slice, posterior: FloatArray) -> FloatArray:
            own = posterior @ by_state
            if self.shifts_items:
                answers = patterns.answers[rows]
                own += SPREAD * ((answers - posterior @ means.T) * (answers != MISSING)) @ by_shift.T
            return np.asarray(own)

        return np.vstack(list(map_posteriors(of, patterns, success, self.shares_at(z))))[patterns.index]


def shifted(patterns: Patterns, success: FloatArray, shifts: FloatArray) -> FloatArray:
    """(steps, states) with each item's b."""
    steps = patterns.item_steps
    logarithms = np.concatenate([b * np.arange(m + 1) for b, m in zip(shifts, steps.counts, strict=True)])
    failed, passed = steps.per_step(steps.per_category(success) * np.exp(logarithms.clip(-99, 99))[:, None])
    return np.asarray(passed / (failed + passed)).clip(EDGE, 1 - EDGE)


def skill_features(states: BoolArray) -> FloatArray:
    """Each attribute, and each pair of them."""
    held = states.T - 0.5
    first, second = np.triu_indices(len(held), 1)
    return np.vstack([SPREAD * held, PAIR_SPREAD * held[first] * held[second]])


def ability_features(fit: Fit2PL) -> FloatArray:
    """θ and θ², which turn one normal distribution into any other."""
    standard = (fit.nodes - fit.means[0]) / fit.deviations[0]
    return np.array([SPREAD * standard, standard**2 / 2])


def slopes(function: Callable[[FloatArray], FloatArray], z: FloatArray) -> FloatArray:
    """(values, parameters), by forward differences."""
    centre = function(z)
    return np.column_stack([(function(z + move) - centre) / NUDGE for move in NUDGE * np.eye(len(z))])
