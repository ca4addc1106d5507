"""Structural models: how a cohort's students are spread over the states."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import expit, logit

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.estimation.parts import RIDGE, TINY_SHARE, Local, Solve, blocks

Structure = Literal["free", "higher-order"]


@dataclass(frozen=True)
class FreeShares:
    """One share per state."""

    states: BoolArray

    @property
    def n_parameters(self) -> int:
        return len(self.states) - 1

    def coordinates(self, shares: FloatArray, least: float) -> FloatArray:
        return np.sqrt(np.maximum(shares, least))

    def at(self, z: FloatArray) -> Local:
        norm = z @ z
        shares = z * z / norm + TINY_SHARE

        def respond(slope: FloatArray, curvature: FloatArray) -> tuple[FloatArray, Solve]:
            centred = slope - shares @ slope
            diagonal = (4 * shares * curvature + 2 * np.abs(centred) + RIDGE) / norm
            return 2 * z * centred / norm, lambda vector: vector / diagonal

        return Local(shares, respond)


@dataclass(frozen=True)
class HigherOrder:
    """Attributes are independent given one normal ability, each with a logistic slope and intercept.

    Under a hierarchy the shares of the permitted states are scaled to sum to one.
    """

    states: BoolArray

    @property
    def n_parameters(self) -> int:
        return min(2 * self.states.shape[1], len(self.states) - 1)

    def coordinates(self, shares: FloatArray, least: float) -> FloatArray:
        return np.r_[np.ones(self.states.shape[1]), logit(np.clip(shares @ self.states, 0.01, 0.99))]

    def at(self, z: FloatArray) -> Local:
        nodes = np.linspace(-5, 5, 41)
        slopes, intercepts = z.reshape(2, -1)
        predictor = np.outer(nodes, slopes) + intercepts  # (nodes, attributes)
        joint = np.exp(self.states @ predictor.T - np.logaddexp(0, predictor).sum(axis=1) - nodes**2 / 2)
        joint /= joint.sum()
        shares = joint.sum(axis=1)
        jacobian = np.hstack(
            [
                self.states * part.sum(axis=1)[:, None] - part @ expit(predictor)
                for part in (joint * nodes, joint)
            ]
        )
        return blocks(shares[None] + TINY_SHARE, (jacobian - np.outer(shares, jacobian.sum(axis=0)))[None])


STRUCTURES: dict[Structure, type[FreeShares | HigherOrder]] = {
    "free": FreeShares,
    "higher-order": HigherOrder,
}
