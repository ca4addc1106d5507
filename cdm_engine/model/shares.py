"""The states' shares, and the terms of their prior.

A state's log share is a sum of normal terms, whose means and scales are learnt (prior.py). They start from
weak statements of what cohorts are like, except that the last two scales were tuned on simulated reading
exams.

| Term                                      | Mean over the exam | Scale about it |
|-------------------------------------------|--------------------|----------------|
| Holding an attribute, one of K            | 0 ± 1/√K           | 0.8            |
| Holding two together, as a log odds ratio | (4 ± 4) / (K - 1)  | 1              |
| The state's own term                      | 0 ± 2              | 0.7            |
"""

from typing import Protocol

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.model.prior import Term, design_of, pooled, stacked
from cdm_engine.model.structure import HigherOrder

USUAL_COUPLING = 4.0  # with three attributes, a log odds ratio of 2 between any two, given the third
USUAL_SLOPE = 1.5  # on the higher-order ability: two attributes then correlate at about 0.4
LOWEST_LOGARITHM = -60  # of a share, relative to the largest
MOST_DOUBLES = 2**18  # a larger design is held in single precision, since reading it is much of a step's work


def pseudo_counts(students: float, states: int) -> float:
    """Students added to each state, lest a large cohort's sharp prior empty one that the answers allow.

    The constants were tuned on the simulated reading exam.
    """
    return 0.15 * students / (students + 100 * states)


class Shares(Protocol):
    terms: list[Term]

    def at(self, u: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The shares, and the (states, coefficients) Jacobian of their logarithms, up to a constant."""


class LogLinear:
    """A state's log share has a term for all attributes and one for each; likewise for pairs; and its own."""

    def __init__(self, states: BoolArray, singled_out: IntArray) -> None:
        """Only the states that are `singled_out` have terms of their own, and one in common."""
        held, k = states - 0.5, states.shape[1]
        first, second = np.triu_indices(k, 1)
        pairs = held[:, first] * held[:, second]
        together = pairs.sum(axis=1, keepdims=True) / max(k - 1, 1)
        own = np.arange(len(states))[:, None] == singled_out
        self.terms = [
            Term(held.sum(axis=1, keepdims=True) / np.sqrt(k), 1.0),
            Term(held, 0.8, is_pooled=True),
            Term(together, USUAL_COUPLING),
            Term(pairs, 1.0, is_pooled=True),
            Term(own.sum(axis=1, keepdims=True), 2.0),
            Term(own, 0.7, is_pooled=True),
        ]
        is_large = pairs.size > MOST_DOUBLES
        self._design = np.hstack(
            [term.design * term.scale for term in self.terms], dtype="f4" if is_large else "f8"
        )
        self._centre = USUAL_COUPLING * together[:, 0]

    def at(self, u: FloatArray) -> tuple[FloatArray, FloatArray]:
        logarithms = self._centre + self._design @ u.astype(self._design.dtype)
        shares = np.exp(np.maximum(logarithms - logarithms.max(), LOWEST_LOGARITHM))
        return shares / shares.sum(), self._design


class HigherOrderShares:
    """The higher-order structure, with the attributes' log slopes pooled, and their intercepts."""

    def __init__(self, states: BoolArray) -> None:
        self._structure, k = HigherOrder(states), states.shape[1]
        self.terms = stacked([pooled(k, 0.7, 0.3), pooled(k, 1.0, 0.8)])
        self._design = design_of(self.terms).toarray()

    def at(self, u: FloatArray) -> tuple[FloatArray, FloatArray]:
        logarithms, intercepts = (self._design @ u).reshape(2, -1)
        slopes = USUAL_SLOPE * np.exp(logarithms)
        shares, jacobian = self._structure.shares(np.r_[slopes, intercepts])
        rates = np.r_[slopes, np.ones(len(slopes))][:, None] * self._design
        return shares, jacobian / shares[:, None] @ rates
