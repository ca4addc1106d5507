"""A proposed Q-matrix, with how sure each cell is, and how it fares on students that it has not seen."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray, Tabular
from cdm_engine.data.cohorts import require_answers
from cdm_engine.data.patterns import Patterns, pool
from cdm_engine.data.qmatrix import QMatrix
from cdm_engine.design.identifiability import MIN_ITEMS
from cdm_engine.evidence.skills import LEVEL, Shown, skill_evidence
from cdm_engine.findings import Finding
from cdm_engine.inference.sampling import fit_posterior
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.learning.climbing import SAMPLED_STUDENTS, Climber, thinned
from cdm_engine.learning.dimensions import LEAST_COHORT, one_ability_p_value
from cdm_engine.learning.draft import MOST_ATTRIBUTES, Draft
from cdm_engine.learning.halves import Half, HeldOut, Progress, held_out, judged_halves
from cdm_engine.learning.search import imitates_ability, search
from cdm_engine.learning.suspicions import suspicions


@dataclass(frozen=True, eq=False)
class Proposal:
    draft: Draft  # with the proposal's rows and attributes
    entries: BoolArray  # (rows, attributes)
    sureness: FloatArray  # (rows, attributes) that the cell is as proposed
    effects: FloatArray  # (rows, attributes) what holding it adds to the share of the marks; 0 for a 0
    shown: Shown
    p_value: float  # of one ability, by a test that needs no Q-matrix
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
    progress: Progress = lambda stage, attributes: None,
) -> Proposal:
    """A Q-matrix for these responses, with this many attributes, or the draft's, or as many as they show."""
    patterns, rng = pool(responses), np.random.default_rng(seed)
    draft = (draft or Draft.empty(patterns.items)).covering(patterns.items)
    _check(patterns, attributes or len(draft.attributes) or None, draft)
    draft = draft.widened(attributes or len(draft.attributes))
    with single_threaded_blas():
        rows, watch = draft.by_row(patterns), partial(progress, "ability")
        beyond_one = one_ability_p_value(patterns, seed, partial(watch, 1))
        is_sparing = imitates_ability(Climber.of(thinned(rows, SAMPLED_STUDENTS, rng), rng, watch), draft)
        found = search(Climber.of(rows, rng, partial(progress, "whole cohort"), is_sparing), draft)
        entries = found.entries
        order = np.arange(entries.shape[1]) if draft.is_stated.any() else np.lexsort(~entries[::-1])
        draft, entries = draft.widened(len(order)), entries[:, order]
        halves = judged_halves(patterns, draft, is_sparing, rng, progress)
        shown = _shown(patterns, draft, beyond_one, halves, seed)
    if shown == "distinct skills" and (entries == entries[0]).all():  # such a matrix tells no items apart
        shown = "one ability"
    again = [half.matched(entries, draft.is_named) for half in halves]
    chances = (found.chances[:, order] + np.mean(again, axis=0)) / 2
    return Proposal(
        draft,
        entries,
        np.where(entries, chances, 1 - chances).clip(0, 1),
        found.model.effects(rows.item_steps)[:, order],
        shown,
        beyond_one,
        held_out(halves),
        tuple(suspicions(patterns, draft, entries, again)) if shown == "distinct skills" else (),
    )


def _shown(patterns: Patterns, draft: Draft, beyond_one: float, halves: list[Half], seed: int) -> Shown:
    """The halves' own p-values have no say: even on unseen students, difficulty alone can satisfy them."""
    is_noise = all(half.evidence.shown == "none" for half in halves)
    if not is_noise and (beyond_one <= LEVEL or held_out(halves).standing == "better"):
        return "distinct skills"
    return "distinct skills" if _has_skills(patterns, draft, seed) else "none" if is_noise else "one ability"


def _has_skills(patterns: Patterns, draft: Draft, seed: int) -> bool:
    """The experts' own matrix owes nothing to these answers, so the usual test holds for it."""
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
