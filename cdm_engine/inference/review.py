"""Reviews a Q-matrix against the answers, before any posterior is drawn.

`loadings.py` gives each cell's posterior probability. A cell that is more likely wrong than right is mended
in the working matrix, which the models are fitted with. No seed enters, so the same answers give one review.

A cell's probability is conditional on the other rows as they were mended. Where a skill has few items, other
changes may do almost as well, so it is a guide and no proof. Weights and booklets are used; clusters and a
stated hierarchy are not.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.data.correlations import loadings, observed_correlations
from cdm_engine.data.passages import parts_of
from cdm_engine.data.patterns import Patterns, pool, pool_scores
from cdm_engine.data.qmatrix import QMatrix
from cdm_engine.data.states import normalised
from cdm_engine.data.survey import Sampled, Sampling
from cdm_engine.estimation.fitting import fit
from cdm_engine.findings import Finding, warning
from cdm_engine.inference.coherence import is_arbitrary, is_fragile
from cdm_engine.inference.loadings import (
    Directions,
    FactorModel,
    Solution,
    candidate_rows,
    or_stated,
    skill_regression,
)
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.model.likelihood import subsample

# These were set by judgement. All but the first only bound the time.
FEWEST_STUDENTS = 100  # fewer cannot overrule experts
MOST_STUDENTS, MOST_SKILLS = 50_000, 13  # behind the correlations
FITTED_STUDENTS, FIT_STEPS, MOST_STATES = 4000, 30, 1024  # of the G-DINA fit that shows how the skills nest
RESTARTS = 6
ROUGHNESS = 4e-4  # the misfit that such a fit leaves on simulated exams that follow its model
MOSTLY_REMOVED = 0.25  # of the misfit is left; changes that only chase real passages leave 0.4 or more


class Change(NamedTuple):
    """A stated cell that the answers contradict."""

    item: str
    step: int | None  # if the Q-matrix has a row for each step of the item
    attribute: str
    is_added: bool
    certainty: float  # the probability that the stated cell is wrong


@dataclass(frozen=True, eq=False)
class Review:
    stated: QMatrix
    probabilities: FloatArray  # (rows, attributes) of a 1, for `stated.rows`; NaN where it was not reviewed
    loose: frozenset[str] = frozenset()  # the attributes that fail a check of `coherence.py`

    @property
    def rows(self) -> BoolArray:
        """The working rows."""
        return or_stated(self.probabilities > 0.5, self.stated.rows)

    @property
    def qmatrix(self) -> QMatrix:
        """The stated matrix, with the working rows beside it."""
        items, rows = np.array([item for item, _ in self.stated.labels]), self.rows
        mended = {each.item: rows[items == each.item] for each in self.changes()}
        return replace(self.stated, mended=mended, loose=self.loose)

    def changes(self) -> Iterator[Change]:
        stated, labels = self.stated.rows, self.stated.labels
        for row, k in np.argwhere(self.rows != stated):
            certainty = float(abs(self.probabilities[row, k] - stated[row, k]))
            yield Change(
                labels[row][0], labels[row][1], self.stated.attributes[k], not stated[row, k], certainty
            )


def review_qmatrix(students: Sampled, qmatrix: QMatrix, is_locked: BoolArray | None = None) -> Review:
    """`is_locked` marks the cells of `qmatrix.rows` that may not change."""
    qmatrix, stated = qmatrix.stated, qmatrix.rows
    probabilities = np.full(stated.shape, np.nan)
    if students.patterns.n_students < FEWEST_STUDENTS or not 2 <= stated.shape[1] <= MOST_SKILLS:
        return Review(qmatrix, probabilities)
    locks = np.zeros(stated.shape, bool) if is_locked is None else is_locked
    if locks.all():
        return Review(qmatrix, stated.astype(float))
    sample = students.thinned(MOST_STUDENTS)
    patterns, places = _by_row(pool(sample.patterns, items=qmatrix.items), qmatrix)
    if len(places) <= stated.shape[1]:
        return Review(qmatrix, probabilities)
    with single_threaded_blas():
        model, found = _solved(
            _model(patterns, sample.power, stated[places], locks[places]),
            subsample(patterns, np.random.default_rng(0), FITTED_STUDENTS),
        )
        is_loose = is_arbitrary(model, found) | is_fragile(model, found)
    probabilities[places] = found.probabilities
    return Review(qmatrix, probabilities, frozenset(compress(qmatrix.attributes, is_loose)))


def incoherent(qmatrix: QMatrix) -> dict[str, Finding]:
    """A warning for each attribute whose items do not hold together."""
    names = compress(qmatrix.attributes, ~qmatrix.holds_together)
    return {name: warning("qmatrix.incoherent", name, attribute=name) for name in names}


def split_steps(patterns: Patterns, items: Collection[str]) -> Patterns:
    """Makes each step of these items an item, which is missing until it is reached. All are then numbered."""
    steps, categories = patterns.item_steps, {}
    outcomes = steps.outcomes(patterns.answers)
    columns: list[IntArray] = []
    for answers, (item, span) in zip(patterns.answers.T, steps.spans.items(), strict=True):
        if item not in items:
            categories[str(len(columns))] = patterns.categories[item]
        columns += list(outcomes.T[span]) if item in items else [answers]
    names = tuple(map(str, range(len(columns))))
    return pool_scores(names, np.array(columns, np.int8).T, patterns.weights, patterns.counts, categories)


def _by_row(patterns: Patterns, qmatrix: QMatrix) -> tuple[Patterns, IntArray]:
    """The answers with an item for each row that can be reviewed, and those rows' places.

    A row cannot be if its answers do not vary, or if its item's steps were pooled. An item's steps go
    together, so they count as one passage.
    """
    spans, labels = patterns.item_steps.spans, qmatrix.labels
    split = {item for item, rows in qmatrix.by_step.items() if len(rows) == len(spans[item])}
    places = [n for n, (item, step) in enumerate(labels) if item in split or step in (None, 1)]
    rows, owners = split_steps(patterns, split), [labels[n][0] for n in places]
    passages = [f"in {patterns.passages[item]}" if item in patterns.passages else item for item in owners]
    varies = rows.item_steps.per_item(rows.totals.min(axis=0)) > 0
    is_kept = varies & [item in split or item not in qmatrix.by_step for item in owners]
    rows = replace(rows, passages=dict(zip(rows.items, passages, strict=True)))
    return pool(rows, items=list(compress(rows.items, is_kept)) or None), np.array(places)[is_kept]


def _model(patterns: Patterns, power: float, stated: BoolArray, is_locked: BoolArray) -> FactorModel:
    """Pairs within a passage are left out, since they go together whatever skills they need."""
    correlations, weights = observed_correlations(patterns)
    passages = parts_of(patterns.items, patterns.passages)
    students = np.where(np.isnan(correlations) | (passages[:, None] == passages), 0, power * weights)
    steps = patterns.item_steps
    easiness = steps.per_item(patterns.totals[1]) / steps.counts / patterns.answered.clip(1e-12)
    return FactorModel(np.nan_to_num(correlations), students, easiness, stated, is_locked)


class _RoughFit(NamedTuple):
    states: BoolArray  # the commonest
    shares: FloatArray
    factor: FloatArray  # (items, states) of the implied correlations


def _solved(model: FactorModel, sample: Patterns) -> tuple[FactorModel, Solution]:
    """Searches, and if that finds changes, solves again with the correlations trusted less."""
    as_stated = _rough_fit(sample, model.stated)
    start = _start(model, as_stated)
    found = model.solve(*start)
    if model.one_factor_fits():  # a wider search would find skills in the noise
        return model, found
    found = model.best(found, *(model.apart(start[0]) for _ in range(model.affordable(1))))
    if (found.rows == model.stated).all():
        return model, found
    found = _restarted(model, found)
    rows = or_stated(found.rows, model.stated)
    mended = _rough_fit(sample, rows | model.stated & ~rows.any(axis=0))  # every skill needs an item
    model = replace(model, misfit=min(found.misfit, _misfit_left(model, sample, as_stated, mended)))
    model = model.without_stems()
    return model, model.best(model.solve(*start), model.solve(*_start(model, mended)))


def _restarted(model: FactorModel, found: Solution) -> Solution:
    """The best of this solution and of those from random starts."""
    noises = np.random.default_rng(0).exponential(size=(model.affordable(RESTARTS), *model.stated.shape))
    return model.best(found, *(model.apart(found.directions, each) for each in noises))


def _misfit_left(model: FactorModel, sample: Patterns, as_stated: _RoughFit, mended: _RoughFit) -> float:
    """The misfit that changes are weighed against. Those that remove most of it need no such guard.

    What G-DINA explains is no misfit: items that combine the same skills alike go together for that reason.
    """
    fitted = _model(sample, Sampling.of(sample).kish_power(sample.weights), model.stated, model.is_locked)
    before, after = (fitted.misfit_of(each.factor @ each.factor.T) for each in (as_stated, mended))
    return after - ROUGHNESS if after > MOSTLY_REMOVED * before else 0.0


def _rough_fit(sample: Patterns, rows: BoolArray) -> _RoughFit:
    """A few steps towards the maximum likelihood of G-DINA with these rows."""
    is_answered = sample.answered > 0
    answered = pool(replace(sample, passages={}), items=list(compress(sample.items, is_answered)))
    rough = fit(answered, rows[is_answered], starts=1, max_steps=FIT_STEPS)
    common = np.argsort(-rough.shares, kind="stable")[:MOST_STATES]
    shares, factor = normalised(rough.shares[common] + 1e-9), np.zeros((len(rows), len(common)))
    factor[is_answered] = loadings(rough.item_steps, rough.success[:, common], shares)
    return _RoughFit(rough.states[common], shares, factor)


def _start(model: FactorModel, rough: _RoughFit) -> tuple[Directions, FloatArray, FloatArray]:
    """The directions, loadings and Φ that the fit gives."""
    regression, phi = skill_regression(rough.states, rough.shares)
    directions = Directions.of(candidate_rows(model.stated), rough.states, rough.shares)
    return directions, rough.factor / np.sqrt(rough.shares) @ regression, phi
