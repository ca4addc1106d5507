"""What a fit says about each student."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cdm_engine.arrays import BoolArray, FloatArray, IntArray, Tabular
from cdm_engine.data.coding import MISSING
from cdm_engine.data.patterns import Patterns
from cdm_engine.data.states import state_labels
from cdm_engine.inference.person_fit import misfits
from cdm_engine.inference.posterior import Diagnosed, Posterior
from cdm_engine.model.fit import Fit

BANDS = ("non-mastery", "partial", "mastery")
TIE = 1e-6  # posteriors this close, relative to the largest, are equal: the first such state is taken


@dataclass(frozen=True, eq=False)
class Classification:
    states: BoolArray  # (states, attributes), as in the fit
    state: IntArray  # (students,) the most probable state, as a row of `states`
    probability: FloatArray  # (students,) of that state
    mastery: FloatArray  # (students, attributes) probabilities
    scores: FloatArray  # (students, attributes): the posterior mean of how far each is held
    score_errors: FloatArray  # and its posterior standard deviation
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

    def summarise(piece: Diagnosed) -> tuple[NDArray[Any], ...]:
        errors = np.sqrt((piece.squares - piece.scores**2).clip(0))
        return (
            *likeliest(piece.posterior),
            piece.posterior @ held,
            piece.scores,
            errors,
            piece.log_likelihoods,
        )

    pieces = posterior.map_students(summarise, patterns)
    state, probability, mastery, scores, errors, log_likelihood = map(
        np.concatenate, zip(*pieces, strict=True)
    )
    entries, is_answered = point.qmatrix.select(patterns.items).entries, patterns.answers != MISSING
    is_tested = np.column_stack([is_answered[:, items].any(axis=1) for items in entries.T])
    is_misfit = misfits(patterns, point, log_likelihood)
    by_row: list[NDArray[Any]] = [
        state,
        probability.clip(max=1),
        mastery.clip(max=1),
        scores,
        errors,
        is_tested,
        is_misfit,
    ]
    return Classification(point.states, *(each[patterns.index] for each in by_row))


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

    def summarise(piece: Diagnosed) -> tuple[FloatArray, IntArray]:
        return weighted[:, piece.rows] @ piece.posterior, likeliest(piece.posterior)[0]

    sums, states = np.zeros((2, len(posterior.shares))), []
    for more, state in posterior.map_students(summarise, patterns):
        sums += more
        states.append(state)
    # Where nobody is expected, the mean is what a regression on the attributes predicts.
    design = np.column_stack([np.ones(len(sums[0])), posterior.fit.states])
    predicted = design @ np.linalg.lstsq((design.T * sums[0]) @ design, design.T @ sums[1])[0]
    means = np.divide(sums[1], sums[0], out=predicted, where=sums[0] > 0)
    return sums[0], means, np.concatenate(states)[patterns.index]


def bands(probability: FloatArray) -> IntArray:
    """Positions in BANDS: rounded to two places, up to 0.35 is non-mastery and up to 0.70 is partial."""
    return np.digitize(probability, [0.355, 0.705])
