"""The posterior of a population with the items held, by Laplace's approximation.

A group, a later year and a group's growth are each a `Population`: a likelihood in some coefficients z, which
have a standard normal prior. With H the information at the mode, z is about N(mode, (H + I)⁻¹). An error in
the held items that changes the likelihood's gradient by Δg moves the mode by (H + I)⁻¹ Δg, and a joint draw
holds both errors.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Generic, Protocol, TypeVar

import numpy as np

from cdm_engine.arrays import FloatArray, resampled
from cdm_engine.estimation.objective import Point
from cdm_engine.estimation.optimiser import Descent
from cdm_engine.inference.chain import FIRST_STEP_SIZE, FRICTION
from cdm_engine.inference.langevin import Langevin

# Distances from the mode, as the mean squared error per coefficient in standard errors
CLOSE, CLOSE_ENOUGH = 0.01**2, 0.03**2  # a descent aims at the first; the second has converged
ROUNDS, ROUND_STEPS = 6, 150  # limits that the narrow ridges of 400,000 students stay within


class Population(Protocol):
    """The likelihood of some students in their population's coefficients, with the items held."""

    @property
    def size(self) -> int:
        """How many coefficients it has."""

    def at(self, z: FloatArray) -> tuple[float, FloatArray]:
        """The log-likelihood and its gradient."""

    def rough_information(self, z: FloatArray) -> FloatArray:
        """A cheap approximation of the information, which only preconditions the optimiser."""


class MeasuredPopulation(Population, Protocol):
    """A population that also gives what the errors of its mode need."""

    def information(self, z: FloatArray) -> FloatArray:
        """Minus the log-likelihood's Hessian, or its expectation."""

    def item_gradients(self, z: FloatArray) -> FloatArray:
        """(draws, size): how the gradient changes under each draw of the items. There may be none."""


P = TypeVar("P", bound=MeasuredPopulation)


@dataclass(frozen=True, eq=False)
class Conditional(Generic[P]):
    population: P
    mode: FloatArray
    root: FloatArray  # of the covariance, which is root @ root.T
    converged: bool

    @cached_property
    def covariance(self) -> FloatArray:
        """With the items known, and the students independent."""
        return self.root @ self.root.T

    @cached_property
    def item_errors(self) -> FloatArray:
        """(draws, size): how far each draw of the items moves the mode."""
        return self.population.item_gradients(self.mode) @ self.covariance

    def draws(self, count: int, rng: np.random.Generator) -> FloatArray:
        """(count, size). They follow the items' draws in order, so populations on the same items pair up."""
        return self._with_item_errors(self.mode + rng.standard_normal((count, len(self.mode))) @ self.root.T)

    def chain_draws(self, count: int, rng: np.random.Generator) -> FloatArray:
        """As `draws`, but by Langevin dynamics, for so few students that the posterior is far from normal."""

        def density(z: FloatArray) -> tuple[float, FloatArray]:
            log_likelihood, gradient = self.population.at(z)
            return log_likelihood - float(z @ z) / 2, gradient - z

        sampler = Langevin(density, self.mode, np.linalg.inv(self.covariance), FIRST_STEP_SIZE, FRICTION, rng)
        sampler.run(count // 8, is_tuning=True)
        return self._with_item_errors(sampler.run(count))

    def _with_item_errors(self, draws: FloatArray) -> FloatArray:
        return draws + resampled(self.item_errors, len(draws)) if len(self.item_errors) else draws


def conditional(population: P, start: FloatArray | None = None) -> Conditional[P]:
    """Descends to the mode. If the exact information shows that it is still far off, descends again."""
    z = np.zeros(population.size) if start is None else start
    root = _covariance_root(population.rough_information(z))
    for _ in range(ROUNDS):
        point = _descend(population, z, root)
        z, root = point.z, _covariance_root(population.information(point.z))
        if converged := bool(np.sum((point.gradient @ root) ** 2) <= CLOSE_ENOUGH * len(z)):
            break
    return Conditional(population, z, root, converged)


def posterior_mode(population: Population, start: FloatArray) -> FloatArray:
    """The mode alone, for a caller who needs no covariance."""
    return _descend(population, start, _covariance_root(population.rough_information(start))).z


def _covariance_root(information: FloatArray) -> FloatArray:
    """Away from a maximum the information can be negative. The precision is kept at the prior's or more."""
    values, axes = np.linalg.eigh((information + information.T) / 2)
    return np.asarray(axes / np.sqrt(np.abs(values + 1).clip(1)))


def _descend(population: Population, start: FloatArray, root: FloatArray) -> Point:
    def at(z: FloatArray) -> Point:
        log_likelihood, gradient = population.at(z)
        loss = float(z @ z) / 2 - log_likelihood
        return Point(z, loss, z - gradient, lambda vector: root @ (vector @ root), -2 * log_likelihood)

    descent = Descent(at, start, least_gain=CLOSE * len(start))
    descent.plain_steps = 0
    descent.advance(ROUND_STEPS)
    return descent.point
