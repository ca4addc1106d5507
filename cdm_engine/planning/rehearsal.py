"""What a paper will show, found by rehearsal: a simulated cohort sits it, and is calibrated as a real one is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.classification import classify
from cdm_engine.inference.posterior.evidence import skill_evidence
from cdm_engine.inference.posterior.fitting import fit_posterior
from cdm_engine.kernel.layout import MISSING
from cdm_engine.patterns import Patterns, pool
from cdm_engine.planning.bank import VERSIONS, Bank
from cdm_engine.simulation import Truth, simulate

JUDGED_STUDENTS = 10_000  # a share of them has a standard error of at most 0.005
WORK = 3e7  # of all the rehearsals together, in students x states x steps
LEAST_WORK = 2000  # students: a smaller cohort is no quicker to calibrate


@dataclass(frozen=True, eq=False)
class Sitting:
    students: int
    booklets: Patterns | None = (
        None  # an earlier cohort: its items are left out as they were for its students
    )
    seed: int = 0
    progress: Callable[[int, int, int], object] = field(default=lambda items, rehearsal, rehearsals: None)


class Forecast(NamedTuple):
    accuracy: FloatArray  # (attributes,) the share of students whose most probable state has it right
    is_determined: BoolArray  # (rehearsals, attributes)
    prior_part: FloatArray  # (attributes,) as in a posterior

    @property
    def is_settled(self) -> BoolArray:
        """(attributes,) determined in every rehearsal."""
        return np.asarray(self.is_determined.all(axis=0))


def forecast(paper: Bank, sitting: Sitting) -> Forecast:
    """Small cohorts vary most and cost least, so they are rehearsed most often. Size alone decides, not time."""
    work = (sitting.students + LEAST_WORK) * paper.success[0].size
    rehearsals = int(np.clip(WORK // work, 1, VERSIONS))
    results = [_rehearse(paper.truth(number), sitting, number, rehearsals) for number in range(rehearsals)]
    accuracy, is_determined, prior_part = map(np.array, zip(*results, strict=True))
    return Forecast(accuracy.mean(axis=0), is_determined, prior_part.mean(axis=0))


def _rehearse(
    truth: Truth, sitting: Sitting, number: int, rehearsals: int
) -> tuple[FloatArray, BoolArray, FloatArray]:
    def progress() -> None:
        sitting.progress(len(truth.items), number + 1, rehearsals)

    rng = np.random.default_rng([sitting.seed, number])
    cohort, _ = _sat(truth, sitting.students, sitting.booklets, rng)
    items = [item for item, weight in zip(cohort.items, cohort.answered, strict=True) if weight]
    cohort, seed = pool(cohort, items=items), int(rng.integers(2**31))
    posterior = fit_posterior(
        cohort, truth.qmatrix.select(items), states=truth.states, seed=seed, progress=progress
    )
    is_distinct = skill_evidence(cohort, posterior, seed=seed, progress=progress).skills_are_distinct
    others, state = _sat(truth, JUDGED_STUDENTS, sitting.booklets, rng)
    assigned = classify(pool(others, items=items), posterior).state
    accuracy = (truth.states[assigned] == truth.states[state]).mean(axis=0)
    return accuracy, posterior.is_determined & is_distinct, posterior.prior_part


def _sat(
    truth: Truth, students: int, booklets: Patterns | None, rng: np.random.Generator
) -> tuple[Patterns, IntArray]:
    """The answers, and each student's true state."""
    marks, state = simulate(truth, students, int(rng.integers(2**31)))
    if booklets is not None:
        marks = np.where(items_set(truth.items, students, booklets, rng).T, marks, np.float32("nan"))
    return pool(marks, items=truth.items, categories=truth.categories), state


def items_set(
    items: Sequence[str], students: int, booklets: Patterns | None, rng: np.random.Generator
) -> BoolArray:
    """(items, students). Each student has the booklet of an earlier one, and every item that is new."""
    is_set = np.ones((len(items), students), bool)
    if booklets is not None:
        rows = rng.choice(len(booklets.counts), students, p=booklets.counts / booklets.counts.sum())
        for item, answers in zip(booklets.items, booklets.answers.T, strict=True):
            if item in items:
                is_set[items.index(item)] = answers[rows] != MISSING
    return is_set
