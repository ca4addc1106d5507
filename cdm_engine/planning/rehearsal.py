"""What a paper will show, by rehearsal: a simulated cohort sits it, and is calibrated like a real one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.classification import classify
from cdm_engine.data.coding import MISSING
from cdm_engine.data.patterns import Patterns, pool
from cdm_engine.evidence.skills import skill_evidence
from cdm_engine.inference.sampling import fit_posterior
from cdm_engine.model.simulation import Truth, simulate
from cdm_engine.planning.bank import VERSIONS, Bank

JUDGED_STUDENTS = 10_000  # a share of them has a standard error of at most 0.005
WORK = 3e7  # of all the rehearsals together, in students x states x steps
DOUBTFUL = 4  # times as much where an attribute is not determined, since its accuracy varies most
LEAST_WORK = 2000  # students: a smaller cohort is no quicker to calibrate


@dataclass(frozen=True, eq=False)
class Sitting:
    """`booklets` is an earlier cohort: its items are left out as they were for its students."""

    students: int
    booklets: Patterns | None = None
    seed: int = 0
    progress: Callable[[int, int], object] = field(default=lambda items, rehearsal: None)


class Forecast(NamedTuple):
    accuracy: FloatArray  # (attributes,) the share of students whose most probable state has it right
    is_determined: BoolArray  # (rehearsals, attributes)
    prior_part: FloatArray  # (attributes,) as in a posterior

    @property
    def is_settled(self) -> BoolArray:
        """(attributes,) determined in every rehearsal."""
        return np.asarray(self.is_determined.all(axis=0))


def forecast(paper: Bank, sitting: Sitting) -> Forecast:
    """Small cohorts vary most and cost least, so they are rehearsed most. Size decides, never the clock."""
    affordable = WORK / (sitting.students + LEAST_WORK) / paper.success[0].size
    results = [_rehearse(paper, sitting, 0)]
    affordable *= 1 if results[0][1].all() else DOUBTFUL
    results += [_rehearse(paper, sitting, number) for number in range(1, min(int(affordable), VERSIONS))]
    accuracy, is_determined, prior_part = map(np.array, zip(*results, strict=True))
    return Forecast(accuracy.mean(axis=0), is_determined, prior_part.mean(axis=0))


def _rehearse(paper: Bank, sitting: Sitting, number: int) -> tuple[FloatArray, BoolArray, FloatArray]:
    def progress(_: object) -> None:
        sitting.progress(len(paper.items), number + 1)

    truth, rng = paper.truth(number), np.random.default_rng([sitting.seed, number])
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
