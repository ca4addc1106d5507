"""How far the diagnosis of one student can be trusted: for whole states, and for each attribute."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from cdm_engine.arrays import FloatArray, IntArray, ratio
from cdm_engine.classification import classify
from cdm_engine.findings import Finding, reason
from cdm_engine.inference.scores import aligned
from cdm_engine.kernel.estep import map_posteriors
from cdm_engine.patterns import Patterns
from cdm_engine.results import Fit

MAX_TABLE_CELLS = 2**25  # assigned states x states
RAREST = 1e-6  # an attribute that fewer hold, or lack, does not vary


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


def reliability(patterns: Patterns, fit: Fit) -> Reliability:
    """A student is assigned their most probable state, and with it a value of each attribute."""
    diagnosis = classify(aligned(patterns, fit), fit)
    rows = np.empty(len(patterns.weights), dtype=np.intp)  # an input row for each pooled one
    rows[patterns.index] = np.arange(len(patterns.index))
    state, mastery = diagnosis.state[rows], diagnosis.mastery[rows]
    shares = patterns.weights / patterns.weights.sum()
    by_state, by_attribute, in_state = _assignments(patterns, fit, state)
    consistency = ratio(by_attribute**2 + (in_state - by_attribute) ** 2, in_state, 0).sum(axis=1)
    hits = shares @ np.where(fit.states[state], mastery, 1 - mastery)
    attributes = tuple(
        AttributeReliability(name, float(hits[k]), float(consistency[k]), *_retest(mastery[:, k], shares))
        for k, name in enumerate(fit.qmatrix.attributes)
    )
    accuracy = float(shares @ diagnosis.probability[rows])
    if by_state is None:
        why = reason("statistics.table_too_large", most=MAX_TABLE_CELLS)
        return Reliability(accuracy, None, attributes, why)
    return Reliability(accuracy, float(ratio((by_state**2).sum(axis=0), in_state, 0).sum()), attributes, None)


def tetrachoric(share: float, discordant: float) -> float:
    """Of a symmetric 2 x 2 table with this margin, and this much in each off-diagonal cell."""
    threshold, low, high = special.ndtri(share), -1.0, 1.0
    for _ in range(45):
        middle = (low + high) / 2
        cell = 2 * special.owens_t(threshold, np.sqrt((1 - middle) / (1 + middle)))
        low, high = (middle, high) if cell > discordant else (low, middle)
    return (low + high) / 2


def _retest(mastery: FloatArray, shares: FloatArray) -> tuple[float | None, Finding | None]:
    """Templin and Bradshaw's reliability, or why there is none."""
    share = float(shares @ mastery)
    if min(share, 1 - share) < RAREST:
        return None, reason("statistics.constant_attribute")
    return max(0.0, tetrachoric(share, float(shares @ (mastery * (1 - mastery))))), None


def _assignments(
    patterns: Patterns, fit: Fit, state: IntArray
) -> tuple[FloatArray | None, FloatArray, FloatArray]:
    """Per true state (columns), the share of the cohort given each state, given each attribute, and in it."""
    assigned, slot = np.unique(state, return_inverse=True)
    is_held = len(assigned) * len(fit.states) <= MAX_TABLE_CELLS
    shares = patterns.weights / patterns.weights.sum()

    def tally(rows: slice, posterior: FloatArray) -> tuple[IntArray, FloatArray, FloatArray]:
        present, own = np.unique(slot[rows], return_inverse=True)
        members = sparse.csr_array((shares[rows], (own, np.arange(len(own)))))
        marks = np.column_stack([fit.states[state[rows]], np.ones(len(own))])
        return present, members @ posterior, (marks.T * shares[rows]) @ posterior

    by_state = np.zeros((len(assigned) * is_held, len(fit.states)))
    by_attribute = np.zeros((fit.states.shape[1] + 1, len(fit.states)))
    for present, of_states, of_attributes in map_posteriors(tally, patterns, fit.success, fit.shares):
        by_attribute += of_attributes
        if is_held:
            by_state[present] += of_states
    return by_state if is_held else None, by_attribute[:-1], by_attribute[-1]
