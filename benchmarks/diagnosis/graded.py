"""Diagnoses of students who hold skills by degrees, by the default model and by the discrete one alone.

A student truly masters a skill if they lie above the cut that leaves the published share above it.
"""

import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from benchmarks.diagnosis.degrees import GradedDesign, GradedExam
from benchmarks.diagnosis.designs import judged
from benchmarks.harness import FULL_COHORT, Measurement
from cdm_engine import Patterns, Posterior, classify, fit_posterior, pool
from cdm_engine.data.survey import Sampled, Sampling, Z
from cdm_engine.inference.diagnosis import specified
from cdm_engine.inference.sampling import draw_discrete
from cdm_engine.statistics import reliability

DESIGNS = (
    GradedDesign(40, 24, 3, 0.7),
    GradedDesign(40, 24, 5, 0.8, "all-of", 0.2, "skewed"),
    GradedDesign(100, 12, 4, 0.4, top_mark=3),
    GradedDesign(300, 8, 4, 0.6, "all-of", shape="two-humped"),
    GradedDesign(300, 6, 7, 0.9, guess=0.2),
    GradedDesign(1000, 5, 3, 0.4, guess=0.2, shape="skewed"),
    GradedDesign(1000, 4, 5, 0.95, "all-of", top_mark=2),
    GradedDesign(1000, 1, 13, 0.8),
    GradedDesign(2000, 3, 5, 0.7, given=0.5),
    GradedDesign(2000, 3, 5, 0.4, "all-of", 0.2, given=0.5),
    GradedDesign(4000, 2, 7, 0.7, "all-of", 0.2),
    GradedDesign(4000, 1, 10, 0.6, shape="skewed"),
    GradedDesign(10_000, 2, 4, 0.8, shape="two-humped", top_mark=3),
    GradedDesign(10_000, 2, 3, 0.6, "all-of"),
    GradedDesign(FULL_COHORT, 1, 7, 0.75, guess=0.2),
)
SMALL, MODERATE = 300, 10_000  # students


class Outcome(NamedTuple):
    """Shares of one cohort's verdicts, or their means over a design's."""

    excess: float  # claimed accuracy less the real one
    state_excess: float
    right: float
    sure: float  # given at 95% or more
    sure_and_wrong: float
    covered: float  # 95% intervals of skill scores
    is_graded: float

    @property
    def wrong(self) -> float:
        return self.sure_and_wrong / self.sure


def measure(seed: int, designs: tuple[GradedDesign, ...] = DESIGNS) -> Iterator[Measurement]:
    found = {}
    for design in designs:
        started = time.process_time()
        means = np.mean([_outcomes(design, seed + number) for number in range(design.cohorts)], axis=0)
        ours, discrete = found[design] = [Outcome(*each) for each in means]
        result = (
            f"right {ours.right:.1%} ({discrete.right:.1%} by the discrete model); "
            f"claim {ours.excess:+.3f} ({discrete.excess:+.3f}), of states {ours.state_excess:+.3f}; "
            f"sure and wrong {ours.wrong:.1%} ({discrete.wrong:.1%}); scores covered {ours.covered:.1%}; "
            f"graded {ours.is_graded:.0%}"
        )
        yield Measurement(str(design), (time.process_time() - started) / design.cohorts, result=result)
    yield from _limits(found)


def _outcomes(design: GradedDesign, seed: int) -> list[Outcome]:
    rng = np.random.default_rng([seed, design.students, design.skills])
    exam = design.exam(rng)
    abilities = exam.abilities(design.students, rng)
    patterns = pool(exam.sit(abilities, rng), items=exam.qmatrix.items, passages=exam.passages)
    students = Sampled(patterns, Sampling.of(patterns))
    discrete = draw_discrete(students, specified(patterns, exam.qmatrix), seed=seed)
    models = fit_posterior(patterns, exam.qmatrix, seed=seed), discrete
    return [outcome(exam, abilities, patterns, each) for each in models]


def outcome(exam: GradedExam, abilities: np.ndarray, patterns: Patterns, posterior: Posterior) -> Outcome:
    held = abilities > exam.cuts(posterior.mastery)
    students, claims = classify(patterns, posterior), reliability(patterns, posterior)
    in_state = students.states[students.state] == held
    is_right, is_sure = (students.mastery > 0.5) == held, np.abs(students.mastery - 0.5) >= 0.45
    return Outcome(
        np.mean([each.accuracy for each in claims.attributes]) - in_state.mean(),
        claims.state_accuracy - in_state.all(axis=1).mean(),
        is_right.mean(),
        is_sure.mean(),
        (is_sure & ~is_right).mean(),
        (np.abs(students.scores - abilities) <= Z * students.score_errors).mean(),
        posterior.mastery_model == "graded",
    )


def _limits(found: dict[GradedDesign, list[Outcome]]) -> Iterator[Measurement]:
    def worst(work: str, figure, limit: float, applies=lambda design: True) -> Iterator[Measurement]:
        if figures := [(figure(*each), str(key)) for key, each in found.items() if applies(key)]:
            value, design = max(figures)
            yield judged(
                f"Graded students: {work}, at most {limit}", f"{value:.3f} ({design})", value <= limit
            )

    yield from worst("claimed accuracy above the real one", lambda ours, _: ours.excess, 0.03)
    yield from worst("sure and wrong", lambda ours, _: ours.wrong, 0.03, lambda each: each.students >= SMALL)
    yield from worst(
        "the same in a class", lambda ours, _: ours.wrong, 0.04, lambda each: each.students < SMALL
    )
    yield from worst("fewer right than by the discrete model", lambda a, b: b.right - a.right, 0.005)
    yield from worst(
        "normal skills outside their scores' intervals",
        lambda ours, _: 1 - ours.covered,
        0.08,
        lambda each: each.shape == "normal" and each.students <= MODERATE,
    )
