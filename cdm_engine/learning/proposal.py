"""A proposed Q-matrix, with how sure each cell is, and how it fares on students that it has not seen."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray, Tabular
from cdm_engine.cohorts import require_answers
from cdm_engine.design.identifiability import MIN_ITEMS
from cdm_engine.findings import Finding
from cdm_engine.inference.posterior.draws import Posterior
from cdm_engine.inference.posterior.evidence import Shown, SkillEvidence, skill_evidence
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.learning.climbing import Climber, Trial
from cdm_engine.learning.draft import MOST_ATTRIBUTES, Draft
from cdm_engine.learning.search import search
from cdm_engine.learning.starts import matching
from cdm_engine.learning.suspicions import suspicions
from cdm_engine.patterns import Patterns, pool
from cdm_engine.qmatrix import QMatrix
from cdm_engine.results import Fit

FEWEST_STUDENTS = 100
# Called thousands of times, with the search (0 for the whole cohort, 1 and 2 for its halves) and its attributes
Progress = Callable[[int, int], object]


class HeldOut(NamedTuple):
    """The log-likelihood of a student's answers, under a model from the other half of the cohort."""

    proposal: float
    draft: float | None  # None unless the draft is a whole Q-matrix
    ability: float
    gain_error: float  # the standard error of the proposal's less the ability's


@dataclass(frozen=True, eq=False)
class Proposal:
    draft: Draft  # with the proposal's rows and attributes
    entries: BoolArray  # (rows, attributes)
    sureness: FloatArray  # (rows, attributes) that the cell is as proposed
    effects: FloatArray  # (rows, attributes) what holding it adds to the share of the marks; 0 for a 0
    mastery: FloatArray  # (attributes,)
    shown: Shown  # by held-out students
    p_value: float | None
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
    progress: Progress = lambda search, attributes: None,
) -> Proposal:
    """A Q-matrix for these responses, with this many attributes, or the draft's, or as many as they show."""
    patterns, rng = pool(responses), np.random.default_rng(seed)
    draft = (draft or Draft.empty(patterns.items)).covering(patterns.items)
    _check(patterns, attributes or len(draft.attributes) or None, draft)
    draft = draft.widened(attributes or len(draft.attributes))
    with single_threaded_blas():
        found = search(Climber.of(draft.by_row(patterns), rng, partial(progress, 0)), draft)
        entries, is_single = found.entries, found.entries.shape[1] == 1
        order = np.arange(entries.shape[1]) if draft.is_stated.any() else np.lexsort(~entries[::-1])
        draft, entries = draft.widened(len(order)), entries[:, order]
        first = rng.binomial(patterns.counts.astype(int), 0.5) * 1.0
        one, other = patterns.recount(first), patterns.recount(patterns.counts - first)
        halves = [
            _Half.of(*pair, draft, rng, partial(progress, number))
            for number, pair in enumerate([(one, other), (other, one)], 1)
        ]
    again = [half.chances if draft.is_stated.any() else half.matched(entries) for half in halves]
    chances = (found.chances[:, order] + np.mean(again, axis=0)) / 2
    shown, p_value = _verdict([half.evidence for half in halves], is_single)
    mastery = (found.model.shares @ found.model.states)[order]
    return Proposal(
        draft,
        entries,
        np.where(entries, chances, 1 - chances).clip(0, 1),
        found.model.effects(draft.by_row(patterns).item_steps)[:, order],
        mastery,
        shown,
        p_value,
        _held_out(halves),
        tuple(suspicions(patterns, draft, entries, again)) if shown == "distinct skills" else (),
    )


class _Half(NamedTuple):
    """A search on half of the students, judged on the others."""

    chances: FloatArray
    evidence: SkillEvidence
    of_draft: float | None
    students: int  # who judged it

    @classmethod
    def of(
        cls, seen: Patterns, unseen: Patterns, draft: Draft, rng: np.random.Generator, progress: Callable[[int], object]
    ) -> "_Half":
        climber, stated, of_draft = Climber.of(draft.by_row(seen), rng, progress), draft.cells == 1, None
        found = search(climber, draft)
        evidence = skill_evidence(unseen, Posterior.of(_as_fit(found, draft, seen)), seed=int(rng.integers(2**31)))
        if draft.is_stated.all() and stated.any(axis=1).all():
            model = climber.settle(climber.start(stated)).model
            of_draft = model.expectation(unseen).log_likelihood / unseen.n_students
        return cls(found.chances, evidence, of_draft, unseen.n_students)

    def matched(self, entries: BoolArray) -> FloatArray:
        return self.chances[:, matching(self.chances, entries * 1.0)]


def _as_fit(trial: Trial, draft: Draft, patterns: Patterns) -> Fit:
    model = trial.model
    return Fit(
        deviance=-2 * model.expectation(patterns).log_likelihood,
        n_parameters=int((2 ** model.required.sum(axis=1)).sum()) + len(model.shares) - 1,
        cohort_sizes=(patterns.n_students,),
        converged=False,  # the search stops each fit as soon as it can rank it
        steps=0,
        qmatrix=draft.qmatrix(trial.entries),
        models=("GDINA",) * len(model.success),
        states=model.states,
        success=model.success,
        cohort_shares=model.shares[None],
        monotone=False,
        structure="free",
        categories=patterns.categories,
    )


def _verdict(halves: list[SkillEvidence], is_single: bool) -> tuple[Shown, float | None]:
    """Either half may show the skills. The p-value allows for that by Bonferroni's rule."""
    p_values = [each.p_value for each in halves if each.p_value is not None]
    p_value = min(1, 2 * min(p_values)) if p_values else None
    if not is_single and any(each.skills_are_distinct for each in halves):
        return "distinct skills", p_value
    return "none" if all(each.shown == "none" for each in halves) else "one ability", p_value


def _held_out(halves: list[_Half]) -> HeldOut:
    shares = np.array([half.students for half in halves]) / sum(half.students for half in halves)
    drafts = [half.of_draft for half in halves if half.of_draft is not None]
    return HeldOut(
        float(shares @ [half.evidence.held_out_skills for half in halves]),
        float(shares @ drafts) if drafts else None,
        float(shares @ [half.evidence.held_out_ability for half in halves]),
        math.hypot(*(shares * [half.evidence.gain_error for half in halves])),
    )


def _check(patterns: Patterns, attributes: int | None, draft: Draft) -> None:
    items, named = len(patterns.items), len(draft.attributes)
    require_answers(patterns.item_steps, [patterns], ())
    if patterns.n_students < FEWEST_STUDENTS:
        raise ValueError(f"A proposal needs {FEWEST_STUDENTS} students, and there are {patterns.n_students}.")
    if attributes is not None and not 2 <= attributes <= MOST_ATTRIBUTES:
        raise ValueError(f"A proposal has 2 to {MOST_ATTRIBUTES} attributes, not {attributes}.")
    if attributes is not None and attributes < named:
        raise ValueError(f"The draft has {named} attributes, which is more than the {attributes} asked for.")
    if items < (least := max(2 * MIN_ITEMS, attributes or 0)):
        raise ValueError(f"This proposal needs {least} items, and there are {items}.")
