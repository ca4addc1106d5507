"""What a fit says about each student."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from cdm_engine.arrays import BoolArray, FloatArray, IntArray, Tabular
from cdm_engine.data.coding import MISSING
from cdm_engine.data.patterns import Patterns
from cdm_engine.data.states import state_labels
from cdm_engine.inference.person_fit import misfits
from cdm_engine.inference.posterior import Posterior
from cdm_engine.kernel.averaging import Averaged, map_averaged
from cdm_engine.model.fit import Fit

BANDS = ("non-mastery", "partial", "mastery")
TIE = 1e-6  # posteriors this close, relative to the largest, are equal: the first such state is taken


@dataclass(frozen=True, eq=False)
class Classification:
    states: BoolArray  # (states, attributes), as in the fit
    state: IntArray  # (students,) the most probable state, as a row of `states`
    probability: FloatArray  # (students,) of that state
    mastery: FloatArray  # (students, attributes) probabilities
    is_tested: BoolArray  # (students, attributes): they answered an item that requires it
    is_misfit: BoolArray  # (students,) the model cannot explain their answers

    @property
    def labels(self) -> NDArray[np.str_]:
        """(students,) each one's state as text, such as '0110011'."""
        return np.array(state_labels(self.states))[self.state]


def classify(responses: Tabular | Patterns, fit: Fit | Posterior) -> Classification:
    """One result per row of `responses`; for `Patterns`, per row that was pooled.

    A posterior's probabilities are averaged over its draws. No row's result depends on the other rows.
    """
    posterior = Posterior.of(fit)
    point, patterns = posterior.fit, posterior.fit.pooled(responses)
    held = point.states.astype(float)

    def summarise(piece: Averaged) -> tuple[IntArray, FloatArray, FloatArray, FloatArray]:
        likelihood = logsumexp(piece.log_likelihoods, axis=0, b=1 / len(piece.log_likelihoods))
        return *likeliest(piece.posterior), piece.posterior @ held, likelihood

    pieces = map_averaged(summarise, patterns, posterior.draws_for(patterns))
    state, probability, mastery, log_likelihood = map(np.concatenate, zip(*pieces, strict=True))
    entries, is_answered = point.qmatrix.select(patterns.items).entries, patterns.answers != MISSING
    is_tested = np.column_stack([is_answered[:, items].any(axis=1) for items in entries.T])
    is_misfit = misfits(patterns, point, log_likelihood)
    rows = patterns.index
    probability, mastery = probability.clip(max=1)[rows], mastery.clip(max=1)[rows]
    return Classification(point.states, state[rows], probability, mastery, is_tested[rows], is_misfit[rows])


def likeliest(posterior: FloatArray) -> tuple[IntArray, FloatArray]:
    """Each row's most probable state in a (rows, states) posterior, and its probability."""
    probability = posterior.max(axis=1)
    return (posterior >= (1 - TIE) * probability[:, None]).argmax(axis=1), probability


def state_means(
    patterns: Patterns, fit: Fit | Posterior, values: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Each state's expected students, and their mean of `values`, which has one per row that was pooled."""
    return state_means_and_likeliest(patterns, fit, values)[:2]


def state_means_and_likeliest(
    patterns: Patterns, fit: Fit | Posterior, values: FloatArray
) -> tuple[FloatArray, FloatArray, IntArray]:
    """As `state_means`, with the likeliest state of each row that was pooled, from the same pass."""
    posterior = Posterior.of(fit)
    patterns = posterior.fit.pooled(patterns)
    weighted = np.array([patterns.weights, patterns.weights])
    weighted[1, patterns.index] = weighted[0, patterns.index] * values

    def summarise(piece: Averaged) -> tuple[FloatArray, IntArray]:
        return weighted[:, piece.rows] @ piece.posterior, likeliest(piece.posterior)[0]

    sums, states = np.zeros((2, len(posterior.shares))), []
    for more, state in map_averaged(summarise, patterns, posterior.draws_for(patterns)):
        sums += more
        states.append(state)
    return (
        sums[0],
        sums[1] / np.maximum(sums[0], np.finfo(float).tiny),
        np.concatenate(states)[patterns.index],
    )


def bands(probability: FloatArray) -> IntArray:
    """Positions in BANDS: rounded to two places, up to 0.35 is non-mastery and up to 0.70 is partial."""
    return np.digitize(probability, [0.355, 0.705])
