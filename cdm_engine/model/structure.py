"""Structural models: how a cohort's students are spread over the states."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import expit, logit, softmax

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.model.parameterisation import TINY_SHARE, Linearisation, Simplices, blocks

Structure = Literal["free", "higher-order"]


@dataclass(frozen=True)
class FreeShares:
    """One share per state."""

    states: BoolArray

    @property
    def n_parameters(self) -> int:
        return len(self.states) - 1

    def even(self) -> FloatArray:
        return np.full(len(self.states), 1 / len(self.states))

    def coordinates(self, shares: FloatArray, least: float) -> FloatArray:
        return np.sqrt(np.maximum(shares, least))

    def at(self, z: FloatArray) -> Linearisation:
        return Simplices(len(self.states)).at(z)


@dataclass(frozen=True)
class HigherOrder:
    """Attributes are independent given one normal ability, each with a logistic slope and intercept.

    Under a hierarchy the shares of the permitted states are scaled to sum to one.
    """

    states: BoolArray

    @property
    def n_parameters(self) -> int:
        return min(2 * self.states.shape[1], len(self.states) - 1)

    def even(self) -> FloatArray:
        """Shares that favour no attribute. Equal shares would mean no slope, which is a saddle point."""
        return self.shares(np.repeat([1.0, 0.0], self.states.shape[1]))[0]

    def coordinates(self, shares: FloatArray, least: float = 0.0) -> FloatArray:
        """The slopes, then the intercepts, whose shares are nearest to these."""
        from scipy.optimize import least_squares

        def residuals(z: FloatArray) -> FloatArray:
            return np.sqrt(self.shares(z)[0]) - np.sqrt(shares)

        def derivatives(z: FloatArray) -> FloatArray:
            fitted, jacobian = self.shares(z)
            return np.asarray(jacobian / (2 * np.sqrt(fitted))[:, None])

        start = np.r_[np.ones(self.states.shape[1]), logit(np.clip(shares @ self.states, 0.01, 0.99))]
        z: FloatArray = least_squares(residuals, start, derivatives, gtol=1e-14, max_nfev=100).x
        return z

    def shares(self, z: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The (states,) shares, and their (states, coordinates) derivatives."""
        nodes = np.linspace(-5, 5, 41)
        slopes, intercepts = z.reshape(2, -1)
        predictor = np.outer(nodes, slopes) + intercepts  # (nodes, attributes)
        joint = softmax(self.states @ predictor.T - np.logaddexp(0, predictor).sum(axis=1) - nodes**2 / 2)
        shares = joint.sum(axis=1)
        parts = [self.states * p.sum(axis=1)[:, None] - p @ expit(predictor) for p in (joint * nodes, joint)]
        jacobian = np.hstack(parts)
        return shares + TINY_SHARE, jacobian - np.outer(shares, jacobian.sum(axis=0))

    def at(self, z: FloatArray) -> Linearisation:
        shares, jacobian = self.shares(z)
        return blocks(shares[None], jacobian[None])


STRUCTURES: dict[Structure, type[FreeShares | HigherOrder]] = {
    "free": FreeShares,
    "higher-order": HigherOrder,
}
