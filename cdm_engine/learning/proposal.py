"""Proposes a Q-matrix, with each cell's certainty and a two-fold cross-validation of the whole search."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray, Tabular
from cdm_engine.data.cohorts import require_answers
from cdm_engine.data.patterns import Patterns, pool
from cdm_engine.data.qmatrix import QMatrix, column_order
from cdm_engine.data.survey import Sampled, Sampling
from cdm_engine.design.identifiability import MIN_ITEMS
from cdm_engine.evidence.skills import CLEAR_GAIN, LEVEL, Shown, SkillEvidence, skill_evidence
from cdm_engine.findings import Finding
from cdm_engine.inference.diagnosis import fit_posterior
from cdm_engine.inference.posterior import Posterior
from cdm_engine.inference.review import Review, incoherent, review_qmatrix
from cdm_engine.kernel.estep import expect
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.learning.diagnostics import diagnostics
from cdm_engine.learning.draft import MOST_ATTRIBUTES, Draft
from cdm_engine.learning.local_search import SAMPLED_STUDENTS, Candidate, LocalSearch
from cdm_engine.learning.search import imitates_ability, search
from cdm_engine.learning.unidimensionality import LEAST_COHORT, one_ability_p_value
from cdm_engine.model.fit import Fit
from cdm_engine.model.likelihood import subsample

MOST_STUDENTS = 60_000  # in the two folds together. Set by judgement, to bound the time

Phase = Literal["ability", "whole cohort", "first half", "second half"]
PhaseCallback = Callable[[Phase, int], object]  # called at each E-step, with the number of attributes


class HeldOut(NamedTuple):
    """The mean log-likelihood of a student's answers under each model, fitted without that student."""

    proposal: float
    draft: float | None  # None unless the draft is a whole Q-matrix
    ability: float
    gain_error: float  # the standard error of `proposal - ability`

    @property
    def verdict(self) -> Literal["better", "alike", "worse"]:
        """Whether the proposal predicts better or worse than one ability, beyond sampling error."""
        gain = self.proposal - self.ability
        return "alike" if abs(gain) <= CLEAR_GAIN * self.gain_error else "better" if gain > 0 else "worse"


@dataclass(frozen=True, eq=False)
class Proposal:
    draft: Draft  # with the proposal's rows and attributes
    entries: BoolArray  # (rows, attributes)
    certainty: FloatArray  # (rows, attributes) the probability that the cell is as proposed
    effects: FloatArray  # (rows, attributes) what holding it adds to the share of the marks; 0 for a 0
    shown: Shown
    p_value: float  # of the test of unidimensionality
    held_out: HeldOut
    findings: tuple[Finding, ...]

    @property
    def qmatrix(self) -> QMatrix | None:
        """None where the answers show no distinct skills."""
        return self.draft.qmatrix(self.entries) if self.shown == "distinct skills" else None

    @property
    def is_changed(self) -> BoolArray:
        return np.asarray(self.draft.is_stated & (self.draft.cells != self.entries))


def propose_qmatrix(
    responses: Tabular | Patterns,
    attributes: int | None = None,
    draft: Draft | None = None,
    *,
    seed: int = 0,
    progress: PhaseCallback = lambda phase, attributes: None,
) -> Proposal:
    """Finds a Q-matrix with this many attributes, or the draft's, or as many as the responses show."""
    patterns, rng = pool(responses), np.random.default_rng(seed)
    draft = draft or Draft.empty(patterns.items)
    as_drafted = pool(
        patterns,
        items=[item for item in dict.fromkeys(draft.items + patterns.items) if item in patterns.items],
    )
    draft = draft.covering(patterns.items)
    _check(patterns, attributes or len(draft.attributes) or None, draft)
    draft = draft.widened(attributes or len(draft.attributes)).reopened()
    with single_threaded_blas():
        rows, watch = draft.by_row(patterns), partial(progress, "ability")
        p_value = one_ability_p_value(patterns, seed, partial(watch, 1))
        sample = subsample(rows, rng, SAMPLED_STUDENTS)
        is_sparse = imitates_ability(LocalSearch.of(sample, rng, watch), draft)
        local = LocalSearch.of(rows, rng, partial(progress, "whole cohort"), is_sparse)
        found, review = _reviewed(local, search(local, draft), as_drafted, draft)
        entries = found.entries
        order = np.arange(entries.shape[1]) if draft.is_stated.any() else np.lexsort(~entries[::-1])
        draft, entries = draft.widened(len(order)), entries[:, order]
        folds = _cross_validate(patterns, draft, is_sparse, rng, progress)
        shown = _shown(patterns, draft, p_value, folds, seed)
    if shown == "distinct skills" and (entries == entries[0]).all():  # such a matrix tells no items apart
        shown = "one ability"
    in_folds = [fold.matched(entries, draft.is_named) for fold in folds]
    searched = (found.probabilities[:, order] + np.mean(in_folds, axis=0)) / 2
    probabilities = np.where(
        draft.is_stated & ~np.isnan(review.probabilities), review.probabilities, searched
    )
    findings = [*diagnostics(patterns, draft, entries, in_folds), *incoherent(review.qmatrix).values()]
    return Proposal(
        draft,
        entries,
        np.where(entries, probabilities, 1 - probabilities).clip(0, 1),
        _effects(found.fit)[:, order],
        shown,
        p_value,
        _held_out(folds),
        tuple(findings) if shown == "distinct skills" else (),
    )


def _reviewed(
    local: LocalSearch, found: Candidate, patterns: Patterns, draft: Draft
) -> tuple[Candidate, Review]:
    """Reviews the draft's stated cells as an ingest does, once a search has filled its gaps.

    The review takes the items in the order of `patterns`, which decides the sample of a large cohort.
    """
    draft = draft.widened(found.entries.shape[1])
    qmatrix = draft.qmatrix(found.entries)
    rows = np.argsort(list(map(patterns.items.index, draft.items)), kind="stable")
    students, is_held = Sampled(patterns, Sampling.of(patterns)), draft.is_locked | ~draft.is_stated
    review = review_qmatrix(students, qmatrix.select(patterns.items), is_held[rows])
    review = Review(qmatrix, review.probabilities[np.argsort(rows)], review.loose)
    is_changed = (review.rows != found.entries).any()
    return local.refit(local.start(review.rows)) if is_changed else found, review


class _Fold(NamedTuple):
    """The result of a search on half of the students, evaluated on the other half."""

    probabilities: FloatArray  # (rows, attributes) the posterior probability of a 1
    evidence: SkillEvidence
    of_draft: float | None
    students: int  # in the test half

    def matched(self, entries: BoolArray, is_named: BoolArray) -> FloatArray:
        """The probabilities, with the unnamed attributes permuted to agree best with `entries`."""
        free, order = np.flatnonzero(~is_named), np.arange(len(is_named))
        order[free] = free[column_order(self.probabilities[:, free], entries[:, free])]
        return self.probabilities[:, order]


def _cross_validate(
    patterns: Patterns,
    draft: Draft,
    is_sparse: bool,
    rng: np.random.Generator,
    progress: PhaseCallback,
) -> list[_Fold]:
    patterns, folds = subsample(patterns, rng, MOST_STUDENTS), []
    first = rng.binomial(patterns.counts.astype(int), 0.5).astype(float)
    one, other = patterns.recount(first), patterns.recount(patterns.counts - first)
    pairs: dict[Phase, tuple[Patterns, Patterns]] = {"first half": (one, other), "second half": (other, one)}
    for phase, (training, test) in pairs.items():
        local = LocalSearch.of(draft.by_row(training), rng, partial(progress, phase), is_sparse)
        found = _reviewed(local, search(local, draft, passes=1), training, draft)[0]
        stated, of_draft = draft.cells == 1, None
        fit = replace(found.fit, qmatrix=draft.qmatrix(found.entries), categories=training.categories)
        evidence = skill_evidence(test, Posterior.of(fit), seed=int(rng.integers(2**31)))
        if draft.is_whole:
            # The evidence may rest on a sample of these students, so they all give only the difference.
            drafted = local.refit(local.start(stated)).fit
            theirs, ours = (expect(test, each.success, each.shares).log_likelihood for each in (drafted, fit))
            of_draft = evidence.held_out_skills + (theirs - ours) / test.n_students
        folds.append(_Fold(found.probabilities, evidence, of_draft, test.n_students))
    return folds


def _held_out(folds: list[_Fold]) -> HeldOut:
    shares = np.array([fold.students for fold in folds]) / sum(fold.students for fold in folds)
    drafts = [fold.of_draft for fold in folds if fold.of_draft is not None]
    evidence = [fold.evidence for fold in folds]
    return HeldOut(
        float(shares @ [each.held_out_skills for each in evidence]),
        float(shares @ drafts) if drafts else None,
        float(shares @ [each.held_out_ability for each in evidence]),
        math.hypot(*(shares * [each.gain_error for each in evidence])),
    )


def _shown(patterns: Patterns, draft: Draft, p_value: float, folds: list[_Fold], seed: int) -> Shown:
    """Decides whether the answers show distinct skills.

    The folds' own p-values are not used: a matrix that only sorts items by difficulty can pass that test
    even on held-out students.
    """
    is_noise = all(fold.evidence.shown == "none" for fold in folds)
    if not is_noise and (p_value <= LEVEL or _held_out(folds).verdict == "better"):
        return "distinct skills"
    if _draft_shows_skills(patterns, draft, seed):
        return "distinct skills"
    return "none" if is_noise else "one ability"


def _draft_shows_skills(patterns: Patterns, draft: Draft, seed: int) -> bool:
    """Applies the permutation test to the draft, for which it is valid: the draft was not fitted."""
    if not draft.is_whole:
        return False
    posterior = fit_posterior(patterns, draft.qmatrix(draft.cells == 1), seed=seed)
    return skill_evidence(patterns, posterior, seed=seed).skills_are_distinct


def _check(patterns: Patterns, attributes: int | None, draft: Draft) -> None:
    items, named = len(patterns.items), len(draft.attributes)
    require_answers(patterns.item_steps, [patterns], ())
    if patterns.n_students < LEAST_COHORT:
        raise ValueError(f"A proposal needs {LEAST_COHORT} students, and there are {patterns.n_students}.")
    if attributes is not None and not 2 <= attributes <= MOST_ATTRIBUTES:
        raise ValueError(f"A proposal has 2 to {MOST_ATTRIBUTES} attributes, not {attributes}.")
    if attributes is not None and attributes < named:
        raise ValueError(f"The draft has {named} attributes, which is more than the {attributes} asked for.")
    if items < (least := max(2 * MIN_ITEMS, attributes or 0)):
        raise ValueError(f"This proposal needs {least} items, and there are {items}.")


def _effects(fit: Fit) -> FloatArray:
    """(items, attributes): what holding each attribute adds to the share of steps passed, on average."""
    steps = fit.item_steps
    passed = steps.per_item(steps.at_least(fit.success)) / steps.counts[:, None]
    codes, bits = np.arange(len(fit.states)), 1 << np.arange(fit.states.shape[1])[::-1]
    return np.column_stack([(passed[:, codes | bit] - passed[:, codes & ~bit]) @ fit.shares for bit in bits])
