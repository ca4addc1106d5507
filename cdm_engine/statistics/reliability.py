"""The classification accuracy, consistency and reliability of whole states and of each attribute.

Accuracy and consistency are Johnson and Sinharay's (2018), from the posterior table of assigned by true
states. Reliability is Templin and Bradshaw's (2013): the tetrachoric correlation between two independent
draws from each student's probability of mastery.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from cdm_engine.arrays import ratio
from cdm_engine.classification import MAX_TABLE_CELLS, Tally, census
from cdm_engine.data.patterns import Patterns
from cdm_engine.evidence.correlations import tetrachoric
from cdm_engine.findings import Finding, reason
from cdm_engine.inference.information import aligned
from cdm_engine.inference.posterior import Posterior
from cdm_engine.model.fit import Fit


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
    _, tally = census(aligned(patterns, posterior.fit), posterior, np.zeros(len(patterns.index)))
    return tallied_reliability(tally, posterior.fit)


def tallied_reliability(tally: Tally, fit: Fit) -> Reliability:
    total = tally.students.sum()
    given = tally.by_attribute / total
    in_state = tally.students / total
    correct = float(tally.correct / total)
    accuracy = np.where(fit.states.T, given, in_state - given).sum(axis=1)
    consistency = ratio(given**2 + (in_state - given) ** 2, in_state, 0).sum(axis=1)
    mastery = in_state @ fit.states
    attributes = tuple(
        AttributeReliability(
            name,
            float(accuracy[k]),
            float(consistency[k]),
            *_retest_reliability(mastery[k], tally.squares[k] / total),
        )
        for k, name in enumerate(fit.qmatrix.attributes)
    )
    if tally.by_state is None:
        why = reason("statistics.table_too_large", most=MAX_TABLE_CELLS)
        return Reliability(correct, None, attributes, why)
    repeated = ratio(reduce(np.add, (row**2 for row in tally.by_state.values())), tally.students, 0)
    return Reliability(correct, float(repeated.sum() / total), attributes, None)


def _retest_reliability(share: float, in_both: float) -> tuple[float | None, Finding | None]:
    """Templin and Bradshaw's reliability, or why there is none."""
    if np.isnan(correlation := tetrachoric(share, share, in_both)):
        return None, reason("statistics.constant_attribute")
    return max(0.0, correlation), None
