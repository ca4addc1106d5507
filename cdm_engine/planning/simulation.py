"""Forecasts a paper's accuracy: a simulated cohort sits it, and is calibrated like a real one.

Like a linked year, it keeps the bank's model, and learns its passages' effects anew. It also keeps the bank's
cuts, which are only a convention.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.classification import classify
from cdm_engine.data.patterns import Patterns, pool
from cdm_engine.data.survey import Sampled, Sampling
from cdm_engine.evidence.skills import skill_evidence
from cdm_engine.inference.cuts import with_cuts
from cdm_engine.inference.diagnosis import specified
from cdm_engine.inference.graded_sampling import draw_graded
from cdm_engine.inference.sampling import draw_discrete
from cdm_engine.model.replicates import replicate
from cdm_engine.model.simulation import Truth
from cdm_engine.planning.bank import VERSIONS, Bank

TEST_STUDENTS = 10_000  # who measure the accuracy, which then has a standard error of at most 0.005
# Set by judgement:
WORK = 3e7  # of all replications together, in students x points x steps: it bounds the time
UNDETERMINED_FACTOR = 4  # more work where an attribute is undetermined, as its accuracy varies most
OVERHEAD = 2000  # the fixed cost of a calibration, in students


@dataclass(frozen=True, eq=False)
class Sitting:
    """A planned cohort. If `booklets` gives an earlier one, items are left out as they were for it."""

    students: int
    booklets: Patterns | None = None
    seed: int = 0
    progress: Callable[[int, int], object] = field(default=lambda items, replication: None)

    @property
    def design(self) -> Patterns | None:
        """The booklets without sampling weights: a calibration depends on how many students sat each."""
        return None if self.booklets is None else replace(self.booklets, weights=self.booklets.counts)


class Forecast(NamedTuple):
    accuracy: FloatArray  # (attributes,) the share of students whose most probable state has it right
    is_determined: BoolArray  # (replications, attributes)
    prior_part: FloatArray  # (attributes,) the prior's share of each one's posterior variance

    @property
    def is_always_determined(self) -> BoolArray:
        """(attributes,): whether every replication determined the attribute."""
        return np.asarray(self.is_determined.all(axis=0))


def forecast(paper: Bank, sitting: Sitting) -> Forecast:
    """Averages over replications, each with another version of the parameters.

    A small cohort varies most and costs least, so it gets the most. Their number depends on sizes alone,
    never on the clock, so that a forecast can be repeated.
    """
    affordable = WORK / (sitting.students + OVERHEAD) / paper.success[0].size
    results = [_replication(paper, sitting, 0)]
    affordable *= 1 if results[0][1].all() else UNDETERMINED_FACTOR
    results += [_replication(paper, sitting, number) for number in range(1, min(int(affordable), VERSIONS))]
    accuracy, is_determined, prior_part = map(np.array, zip(*results, strict=True))
    return Forecast(accuracy.mean(axis=0), is_determined, prior_part.mean(axis=0))


def _replication(paper: Bank, sitting: Sitting, number: int) -> tuple[FloatArray, BoolArray, FloatArray]:
    """Calibrates one simulated cohort and classifies another. Returns one row of a `Forecast`."""

    def progress(_: object) -> None:
        sitting.progress(len(paper.items), number + 1)

    truth, rng = paper.truth(number), np.random.default_rng([sitting.seed, number])
    cohort, _ = _cohort(truth, sitting.students, sitting.design, rng)
    items = [item for item, weight in zip(cohort.items, cohort.answered, strict=True) if weight]
    cohort, seed = pool(cohort, items=items), int(rng.integers(2**31))
    students = Sampled(cohort, Sampling.of(cohort))
    specification = specified(cohort, truth.qmatrix.select(items), states=paper.states)
    posterior = draw_discrete(students, specification, seed=seed, progress=progress)
    if paper.mastery_model == "graded":
        graded = draw_graded(students, specification.required, seed, progress)
        posterior = with_cuts(graded, posterior, students, truth.mastery)
    is_distinct = skill_evidence(cohort, posterior, seed=seed, progress=progress).skills_are_distinct
    test, point = _cohort(truth, TEST_STUDENTS, sitting.design, rng)
    assigned = classify(pool(test, items=items), posterior).state
    accuracy = (posterior.fit.states[assigned] == truth.states[point]).mean(axis=0)
    return accuracy, posterior.is_determined & is_distinct, posterior.prior_part


def _cohort(
    truth: Truth, students: int, booklets: Patterns | None, rng: np.random.Generator
) -> tuple[Patterns, IntArray]:
    """Simulates the pooled answers, and each student's true point."""
    marks, state = replicate(truth, booklets, students, int(rng.integers(2**31)))
    return pool(marks, items=truth.items, categories=truth.categories, passages=truth.passages.of_item), state
