"""A latent space is a set of weighted points, which is all that the kernel needs.

| Space         | Its points           | Their coordinates                | A point's state          |
|---------------|----------------------|----------------------------------|--------------------------|
| Discrete      | The permitted states | ±½ for each attribute            | Itself                   |
| One ability   | Quadrature nodes     | Standardised θ                   | None                     |
| Graded skills | Sobol nodes          | The skills' principal components | Which cuts it lies above |

Another population, such as a group or a later year, has the same points with exponentially tilted weights:
weight ∝ the old weight × exp(z · features). The features are the coordinates and their products, so a normal
distribution tilts into any other normal one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.data.passages import INDEPENDENT, Testlets

# Prior standard deviations of the tilts, by judgement. They only keep an estimate finite.
LINEAR_SCALE = 4.0  # of an attribute's log odds: it allows any mastery from 0.1% to 99.9%
QUADRATIC_SCALE = 1.0  # of the log odds ratio between two attributes, or the change in θ's precision
LOWEST_LOG_WEIGHT = -400  # relative to the largest: no weight underflows to 0


@dataclass(frozen=True, eq=False)
class LatentSpace:
    coordinates: FloatArray  # (points, dimensions)
    weights: FloatArray  # (points,), sums to one
    states: BoolArray  # (points, attributes)
    skills: FloatArray  # (points, attributes): how far each is held. A discrete one is -1 or 1
    cuts: FloatArray | None = None  # (attributes,) on the skills, if those are graded
    has_products: bool = True  # whether a tilt can change correlations, as well as means and variances

    @classmethod
    def of_states(cls, states: BoolArray, shares: FloatArray) -> Self:
        return cls(np.where(states, 0.5, -0.5), shares, states, np.where(states, 1.0, -1.0))

    @classmethod
    def of_abilities(cls, standardised: FloatArray, weights: FloatArray) -> Self:
        none = np.zeros((len(weights), 0))
        return cls(standardised[:, None], weights, none > 0, none)

    @cached_property
    def features(self) -> FloatArray:
        """(features, points), scaled so that each tilt has a standard normal prior."""
        x = self.coordinates.T
        first, second = np.triu_indices(len(x) * self.has_products, 1)
        squares = x[np.ptp(x * x, axis=1) > 0] ** 2 / 2  # a binary coordinate's square is constant
        return np.vstack(
            [LINEAR_SCALE * x, QUADRATIC_SCALE * x[first] * x[second], QUADRATIC_SCALE * squares]
        )

    @cached_property
    def marginal(self) -> Self:
        """The same space, in which a tilt moves only each coordinate's mean and variance."""
        return replace(self, has_products=False)

    def along(self, dimensions: BoolArray) -> Self:
        """The same space, in which a tilt acts only on these dimensions."""
        return replace(self, coordinates=self.coordinates[:, dimensions])

    def tilted(self, z: FloatArray) -> FloatArray:
        """(points,) the weights under a tilt of `z`."""
        logarithms = self._log_weights + z @ self.features
        weights = np.exp(np.maximum(logarithms - logarithms.max(), LOWEST_LOG_WEIGHT))
        return np.asarray(weights / weights.sum())

    def mastery(self, weights: FloatArray) -> FloatArray:
        """(attributes,) of the population that a tilt gives these weights.

        Graded skills are then normal, and nodes fix their moments far better than a share above a cut.
        """
        if self.cuts is None:
            return np.asarray(weights @ self.states)
        mean = weights @ self.skills
        return np.asarray(ndtr((mean - self.cuts) / np.sqrt(weights @ (self.skills - mean) ** 2 + 1e-12)))

    def mastery_jacobian(self, weights: FloatArray) -> FloatArray:
        """(attributes, features): the derivatives of mastery in the tilt, where it gives these weights."""
        return np.asarray((self.states.T * weights) @ (self.features.T - self.features @ weights))

    @cached_property
    def _log_weights(self) -> FloatArray:
        return np.asarray(np.log(self.weights.clip(np.finfo(float).tiny)))


class LatentModel(NamedTuple):
    """Any calibrated model, on the steps of some items."""

    space: LatentSpace
    success: FloatArray  # (steps, points): the chance of passing a step, once it is reached
    success_draws: Sequence[FloatArray] = ()  # from its posterior, in the order of the chain
    testlets: Testlets = INDEPENDENT
