"""What a fit says about each student, and the cohort's table of assigned by true states."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from cdm_engine.arrays import BoolArray, FloatArray, IntArray, Tabular
from cdm_engine.data.coding import MISSING
from cdm_engine.data.patterns import Patterns
from cdm_engine.data.states import state_labels
from cdm_engine.inference.person_fit import misfits
from cdm_engine.inference.posterior import Diagnosed, Posterior
from cdm_engine.model.fit import Fit

BANDS = ("non-mastery", "partial", "mastery")
TIE = 1e-6  # posteriors this close, relative to the largest, are equal: the first such state is taken
MAX_TABLE_CELLS = 2**25  # assigned states x states, which take 270 MB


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


class Tally(NamedTuple):
    """Weighted sums of the students' posteriors. Each student is assigned their most probable state."""

    students: FloatArray  # (states,)
    values: FloatArray  # (states,) the same, times a value of each student
    correct: float  # who are assigned their true state
    squares: FloatArray  # (attributes,) of the probability of mastery
    by_attribute: FloatArray  # (attributes, states) of those who are assigned each attribute
    by_state: dict[int, FloatArray] | None  # of those who are assigned each state, unless too many are

    def joined(self, other: Self) -> Self:
        """Takes over the rows of `by_state`, which are too many to copy."""
        rows = self.by_state
        if rows is not None and other.by_state is not None:
            rows.update({state: rows.get(state, 0) + row for state, row in other.by_state.items()})
            rows = rows if len(rows) * len(self.students) <= MAX_TABLE_CELLS else None
        return type(self)(
            self.students + other.students,
            self.values + other.values,
            self.correct + other.correct,
            self.squares + other.squares,
            self.by_attribute + other.by_attribute,
            rows,
        )

    def means(self, states: BoolArray) -> FloatArray:
        """Each state's mean value. Where nobody is expected, a regression on the attributes predicts it."""
        design = np.column_stack([np.ones(len(states)), states])
        predicted = design @ np.linalg.lstsq((design.T * self.students) @ design, design.T @ self.values)[0]
        return np.asarray(np.divide(self.values, self.students, out=predicted, where=self.students > 0))


def classify(responses: Tabular | Patterns, fit: Fit | Posterior) -> Classification:
    """One result per row of `responses`; for `Patterns`, per row that was pooled.

    A posterior's probabilities are averaged over its draws. No row's result depends on the other rows.
    """
    posterior = Posterior.of(fit)
    point, patterns = posterior.fit, posterior.fit.pooled(responses)
    return _classification(
        patterns, point, posterior.map_students(partial(_by_row, point.states.astype(float)), patterns)
    )


def census(patterns: Patterns, fit: Fit | Posterior, values: FloatArray) -> tuple[Classification, Tally]:
    """Classifies and tallies a cohort in one pass. `values` has one for each row that was pooled."""
    posterior = Posterior.of(fit)
    patterns, held = posterior.fit.pooled(patterns), posterior.fit.states.astype(float)
    weighted = np.zeros(len(patterns.weights))
    weighted[patterns.index] = patterns.weights[patterns.index] * values

    def summarise(piece: Diagnosed) -> tuple[_ByRow, Tally]:
        own, weights = _by_row(held, piece), patterns.weights[piece.rows]
        assigned, slot = np.unique(own.state, return_inverse=True)
        table = sparse.csr_array((weights, (slot, np.arange(len(slot))))) @ piece.posterior
        return own, Tally(
            table.sum(axis=0),
            weighted[piece.rows] @ piece.posterior,
            float(weights @ own.probability),
            weights @ own.mastery**2,
            held[assigned].T @ table,
            dict(zip(assigned.tolist(), table, strict=True)),
        )

    summaries = posterior.map_students(summarise, patterns)
    own, tally = next(summaries)
    pieces = [own]
    for own, more in summaries:
        pieces.append(own)
        tally = tally.joined(more)
    return _classification(patterns, posterior.fit, pieces), tally


def state_means(
    patterns: Patterns, fit: Fit | Posterior, values: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Each state's expected students, and their mean of `values`, which has one per row that was pooled."""
    classification, tally = census(patterns, fit, values)
    return tally.students, tally.means(classification.states)


class _ByRow(NamedTuple):
    """Its first fields are those of `Classification`, for some pooled rows."""

    state: IntArray
    probability: FloatArray
    mastery: FloatArray
    scores: FloatArray
    score_errors: FloatArray
    log_likelihoods: FloatArray


def _by_row(held: FloatArray, piece: Diagnosed) -> _ByRow:
    state, probability = likeliest(piece.posterior)
    errors = np.sqrt((piece.squares - piece.scores**2).clip(0))
    mastery = (piece.posterior @ held).clip(max=1)
    return _ByRow(state, probability.clip(max=1), mastery, piece.scores, errors, piece.log_likelihoods)


def _classification(patterns: Patterns, fit: Fit, pieces: Iterable[_ByRow]) -> Classification:
    *by_row, log_likelihoods = map(np.concatenate, zip(*pieces, strict=True))
    entries, is_answered = fit.qmatrix.select(patterns.items).entries, patterns.answers != MISSING
    is_tested = np.column_stack([is_answered[:, items].any(axis=1) for items in entries.T])
    by_row += [is_tested, misfits(patterns, fit, log_likelihoods)]
    return Classification(fit.states, *(each[patterns.index] for each in by_row))


def likeliest(posterior: FloatArray) -> tuple[IntArray, FloatArray]:
    """Each row's most probable state in a (rows, states) posterior, and its probability."""
    probability = posterior.max(axis=1)
    return (posterior >= (1 - TIE) * probability[:, None]).argmax(axis=1), probability


def bands(probability: FloatArray) -> IntArray:
    """Positions in BANDS: rounded to two places, up to 0.35 is non-mastery and up to 0.70 is partial."""
    return np.digitize(probability, [0.355, 0.705])
