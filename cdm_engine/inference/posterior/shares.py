"""The states' shares, and the terms of their prior."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.estimation.structure import HigherOrder, Structure
from cdm_engine.inference.posterior.prior import Term, design_of, pooled, stacked

MOST_FREE_STATES = 256
USUAL_COUPLING = 4.0


class Shares(Protocol):
    terms: list[Term]

    def at(self, u: FloatArray) -> tuple[FloatArray, FloatArray]:
        """(states,), and the derivatives of their logarithms (states, coefficients), less any constant."""


class LogLinear:
    def __init__(self, states: BoolArray) -> None:
        held, k = states - 0.5, states.shape[1]
        first, second = np.triu_indices(k, 1)
        pairs = held[:, first] * held[:, second]
        together = pairs.sum(axis=1, keepdims=True) / max(k - 1, 1)
        self.terms = [
            Term(held.sum(axis=1, keepdims=True) / np.sqrt(k), 1.0),
            Term(held, 0.8, True),
            Term(together, 4.0),
            Term(pairs, 1.0, True),
            Term(np.eye(len(states), len(states) * (len(states) <= MOST_FREE_STATES)), 0.7, True),
        ]
        self._design = np.hstack([term.design * term.spread for term in self.terms])
        self._centre = USUAL_COUPLING * together[:, 0]

    def at(self, u: FloatArray) -> tuple[FloatArray, FloatArray]:
        logarithms = self._centre + self._design @ u
        shares = np.exp(np.maximum(logarithms - logarithms.max(), -60))
        return shares / shares.sum(), self._design


class OneTrait:
    """The higher-order structure: log slopes scatter about log 1.5, and intercepts about 0."""

    def __init__(self, states: BoolArray) -> None:
        self._structure, k = HigherOrder(states), states.shape[1]
        self.terms = stacked([pooled(k, 0.7, 0.3), pooled(k, 1.0, 0.8)])
        self._design = design_of(self.terms).toarray()

    def at(self, u: FloatArray) -> tuple[FloatArray, FloatArray]:
        logarithms, intercepts = (self._design @ u).reshape(2, -1)
        slopes = 1.5 * np.exp(logarithms)
        shares, jacobian = self._structure.shares(np.r_[slopes, intercepts])
        return shares, jacobian / shares[:, None] @ (
            np.r_[slopes, np.ones(len(slopes))][:, None] * self._design
        )


SHARES: dict[Structure, Callable[[BoolArray], Shares]] = {"free": LogLinear, "higher-order": OneTrait}
