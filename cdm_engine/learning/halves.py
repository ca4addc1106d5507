"""The search repeated on each half of the students, and judged on the other half, which it never saw."""

import math
from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.data.patterns import Patterns
from cdm_engine.evidence.skills import CLEAR_GAIN, SkillEvidence, skill_evidence
from cdm_engine.inference.posterior import Posterior
from cdm_engine.learning.climbing import Climber, Trial, thinned
from cdm_engine.learning.draft import Draft
from cdm_engine.learning.model import SATURATED
from cdm_engine.learning.search import search
from cdm_engine.learning.starts import matching
from cdm_engine.model.fit import Fit

MOST_STUDENTS = 60_000  # in the two halves together

Stage = Literal["ability", "whole cohort", "first half", "second half"]
Progress = Callable[[Stage, int], object]  # called thousands of times, also with the number of attributes


class HeldOut(NamedTuple):
    """Each is the log-likelihood of a student's answers, under a model fitted without them."""

    proposal: float
    draft: float | None  # None unless the draft is a whole Q-matrix
    ability: float
    gain_error: float  # the standard error of the proposal's less the ability's

    @property
    def standing(self) -> Literal["better", "alike", "worse"]:
        """Of the proposal against one ability, beyond chance."""
        gain = self.proposal - self.ability
        return "alike" if abs(gain) <= CLEAR_GAIN * self.gain_error else "better" if gain > 0 else "worse"


class Half(NamedTuple):
    chances: FloatArray  # (rows, attributes) of a 1
    evidence: SkillEvidence
    of_draft: float | None
    students: int  # who judged it

    def matched(self, entries: BoolArray, is_named: BoolArray) -> FloatArray:
        """Its chances, with the attributes that no expert named in the order that agrees best with these."""
        free, order = np.flatnonzero(~is_named), np.arange(len(is_named))
        order[free] = free[matching(self.chances[:, free], entries[:, free])]
        return self.chances[:, order]


def judged_halves(
    patterns: Patterns,
    draft: Draft,
    is_sparing: bool,
    rng: np.random.Generator,
    progress: Progress,
) -> list[Half]:
    patterns, halves = thinned(patterns, MOST_STUDENTS, rng), []
    first = rng.binomial(patterns.counts.astype(int), 0.5).astype(float)
    one, other = patterns.recount(first), patterns.recount(patterns.counts - first)
    pairs: dict[Stage, tuple[Patterns, Patterns]] = {"first half": (one, other), "second half": (other, one)}
    for stage, (seen, unseen) in pairs.items():
        climber = Climber.of(draft.by_row(seen), rng, partial(progress, stage), is_sparing)
        found, stated, of_draft = search(climber, draft, passes=1), draft.cells == 1, None
        evidence = skill_evidence(
            unseen, Posterior.of(_as_fit(found, draft, seen)), seed=int(rng.integers(2**31))
        )
        if draft.is_whole:
            model = climber.settle(climber.start(stated)).model
            of_draft = model.expectation(unseen).log_likelihood / unseen.n_students
        halves.append(Half(found.chances, evidence, of_draft, unseen.n_students))
    return halves


def held_out(halves: list[Half]) -> HeldOut:
    shares = np.array([half.students for half in halves]) / sum(half.students for half in halves)
    drafts = [half.of_draft for half in halves if half.of_draft is not None]
    evidence = [half.evidence for half in halves]
    return HeldOut(
        float(shares @ [each.held_out_skills for each in evidence]),
        float(shares @ drafts) if drafts else None,
        float(shares @ [each.held_out_ability for each in evidence]),
        math.hypot(*(shares * [each.gain_error for each in evidence])),
    )


def _as_fit(trial: Trial, draft: Draft, patterns: Patterns) -> Fit:
    model = trial.model
    return Fit(
        deviance=-2 * model.expectation(patterns).log_likelihood,
        n_parameters=int((2 ** model.required.sum(axis=1)).sum()) + len(model.shares) - 1,
        cohort_sizes=(patterns.n_students,),
        converged=False,  # the search stops each fit as soon as it can rank it
        steps=0,
        qmatrix=draft.qmatrix(trial.entries),
        models=(SATURATED,) * len(model.success),
        states=model.states,
        success=model.success,
        cohort_shares=model.shares[None],
        monotone=False,
        structure="free",
        categories=patterns.categories,
    )
