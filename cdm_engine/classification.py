"""What a fit says about each student."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from cdm_engine.arrays import BoolArray, FloatArray, IntArray, Tabular
from cdm_engine.kernel.estep import map_posteriors
from cdm_engine.patterns import Patterns, item_rows, pool_for
from cdm_engine.results import Fit
from cdm_engine.states import state_labels

BANDS = ("non-mastery", "partial", "mastery")
TIE = 1e-6  # posteriors this close, relative to the largest, are equal: the first such state is taken


@dataclass(frozen=True, eq=False)
class Classification:
    states: BoolArray  # (states, attributes), as in the fit
    state: IntArray  # (students,) the most probable state, as a row of `states`
    probability: FloatArray  # (students,) of that state
    mastery: FloatArray  # (students, attributes) probabilities

    @property
    def labels(self) -> NDArray[np.str_]:
        """(students,) each one's state as text, such as '0110011'."""
        return np.array(state_labels(self.states))[self.state]


def classify(responses: Tabular | Patterns, fit: Fit) -> Classification:
    """One result per row of `responses`; for `Patterns`, per row that was pooled."""
    patterns = pool_for(responses, fit.qmatrix.items)
    held = fit.states.astype(float)
    state, probability = np.empty(len(patterns.weights), dtype=np.intp), np.empty(len(patterns.weights))
    mastery = np.empty((len(patterns.weights), held.shape[1]))

    def summarise(rows: slice, posterior: FloatArray) -> None:
        probability[rows] = posterior.max(axis=1)
        state[rows] = (posterior >= (1 - TIE) * probability[rows, None]).argmax(axis=1)
        mastery[rows] = posterior @ held

    list(map_posteriors(summarise, patterns, fit.success[item_rows(fit.qmatrix.items, patterns)], fit.shares))
    index = patterns.index
    return Classification(
        fit.states, state[index], probability.clip(max=1)[index], mastery.clip(max=1)[index]
    )


def state_means(patterns: Patterns, fit: Fit, values: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Each state's expected students, and their mean of `values`, which has one per row that was pooled."""
    weighted = np.array([patterns.weights, patterns.weights])
    weighted[1, patterns.index] = weighted[0, patterns.index] * values
    success = fit.success[item_rows(fit.qmatrix.items, patterns)]
    sums = map_posteriors(
        lambda rows, posterior: weighted[:, rows] @ posterior, patterns, success, fit.shares
    )
    students, total = reduce(np.add, sums)
    return students, total / np.maximum(students, np.finfo(float).tiny)


def bands(probability: FloatArray) -> IntArray:
    """Positions in BANDS: rounded to two places, up to 0.35 is non-mastery and up to 0.70 is partial."""
    return np.digitize(probability, [0.355, 0.705])
