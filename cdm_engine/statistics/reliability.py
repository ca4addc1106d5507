"""The classification accuracy, consistency and reliability of whole states and of each attribute.

Accuracy and consistency are Johnson and Sinharay's (2018), from the posterior table of assigned by true
states. Reliability is Templin and Bradshaw's (2013): the tetrachoric correlation between two independent
draws from each student's probability of mastery.
"""

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cdm_engine.arrays import FloatArray, ratio
from cdm_engine.classification import likeliest
from cdm_engine.data.patterns import Patterns
from cdm_engine.evidence.correlations import tetrachoric
from cdm_engine.findings import Finding, reason
from cdm_engine.inference.information import aligned
from cdm_engine.inference.posterior import Diagnosed, Posterior
from cdm_engine.model.fit import Fit

MAX_TABLE_CELLS = 2**25  # assigned states x states, which take 270 MB


@dataclass(frozen=True)
class AttributeReliability:
    attribute: str
    accuracy: float
    consistency: float
    reliability: float | None  # Templin and Bradshaw's
    reason: Finding | None


@dataclass(frozen=True)
class Reliability:
    state_accuracy: float
    state_consistency: float | None
    attributes: tuple[AttributeReliability, ...]
    reason: Finding | None


def reliability(patterns: Patterns, fit: Fit | Posterior) -> Reliability:
    """Assigns each student their most probable state, and each attribute the value that it has there."""
    posterior = Posterior.of(fit)
    states, names = posterior.fit.states, posterior.fit.qmatrix.attributes
    tally = _tally(posterior.fit.pooled(aligned(patterns, posterior.fit)), posterior)
    given, in_state = tally.by_attribute[:-1], tally.by_attribute[-1]
    accuracy = np.where(states.T, given, in_state - given).sum(axis=1)
    consistency = ratio(given**2 + (in_state - given) ** 2, in_state, 0).sum(axis=1)
    mastery = in_state @ states
    attributes = tuple(
        AttributeReliability(
            name,
            float(accuracy[k]),
            float(consistency[k]),
            *_retest_reliability(mastery[k], tally.squares[k]),
        )
        for k, name in enumerate(names)
    )
    if tally.by_state is None:
        why = reason("statistics.table_too_large", most=MAX_TABLE_CELLS)
        return Reliability(tally.correct, None, attributes, why)
    repeated = ratio(reduce(np.add, (row**2 for row in tally.by_state.values())), in_state, 0)
    return Reliability(tally.correct, float(repeated.sum()), attributes, None)


def _retest_reliability(share: float, in_both: float) -> tuple[float | None, Finding | None]:
    """Templin and Bradshaw's reliability, or why there is none."""
    if np.isnan(correlation := tetrachoric(share, share, in_both)):
        return None, reason("statistics.constant_attribute")
    return max(0.0, correlation), None


class _Tally(NamedTuple):
    """The table of assigned by true states, as shares of the cohort. Its columns are the true states."""

    correct: float  # who are assigned their true state
    squares: FloatArray  # (attributes,) the mean squared probability of mastery
    by_attribute: FloatArray  # a row for those who are assigned each attribute, and one for all
    by_state: dict[int, FloatArray] | None  # a row for those who are assigned each state, unless too many are

    def joined(self, other: "_Tally") -> "_Tally":
        rows = self.by_state
        if rows is not None and other.by_state is not None:
            rows.update({state: rows.get(state, 0) + row for state, row in other.by_state.items()})
            rows = rows if len(rows) * self.by_attribute.shape[1] <= MAX_TABLE_CELLS else None
        return _Tally(
            self.correct + other.correct,
            self.squares + other.squares,
            self.by_attribute + other.by_attribute,
            rows,
        )


def _tally(patterns: Patterns, posterior: Posterior) -> _Tally:
    held, shares = posterior.fit.states.astype(float), patterns.weights / patterns.weights.sum()

    def tally(piece: Diagnosed) -> _Tally:
        (state, probability), weights = likeliest(piece.posterior), shares[piece.rows]
        assigned, slot = np.unique(state, return_inverse=True)
        rows = sparse.csr_array((weights, (slot, np.arange(len(slot))))) @ piece.posterior
        by_attribute = np.vstack([held[assigned].T @ rows, rows.sum(axis=0)])
        squares = weights @ (piece.posterior @ held) ** 2
        return _Tally(
            float(weights @ probability),
            squares,
            by_attribute,
            dict(zip(assigned.tolist(), rows, strict=True)),
        )

    empty = _Tally(0.0, np.zeros(held.shape[1]), np.zeros((held.shape[1] + 1, len(held))), {})
    return reduce(_Tally.joined, posterior.map_students(tally, patterns), empty)
