"""Plausible values: how well they recover groups, and how often intervals cover.

Students sit 15 items. Their schools lie in four regions, which differ in mean and in spread. One sex is
ahead, of three skills only in the first, and has less spread. The items are estimated from the same answers.
"""

import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import expit, stdtrit

from benchmarks.harness import FULL_COHORT, Measurement
from benchmarks.students import ENTRIES
from cdm_engine import Fit2PL, Patterns, classify, fit_2pl, fit_posterior, pool
from cdm_engine.arrays import FloatArray, IntArray
from cdm_engine.data.survey import Sample
from cdm_engine.inference.graded_posterior import GradedPosterior
from cdm_engine.inference.plausible import DRAWS, plausible_values

ITEMS, CORRELATION = 15, 0.65
MEANS, SPREADS = np.array([-0.5, 0, 0.1, 0.5]), np.array([0.95, 0.7, 0.85, 0.8])  # of the regions
AHEAD, NARROWER, BETWEEN_SCHOOLS = 0.4, 0.88, 0.4
RECOVERY = {(1, 100_000): 5, (1, FULL_COHORT): 100, (3, 100_000): 20}  # skills and students: school size
COVERAGE = {(1, 300): 400, (1, 2000): 400, (3, 2000): 100}  # skills and students: cohorts


class Cohort(NamedTuple):
    truth: FloatArray  # (students, skills), with mean 0 and variance 1 in the population
    school: IntArray
    sex: IntArray

    @property
    def groups(self) -> list[np.ndarray]:
        """The regions, and then the sexes."""
        return [*(self.school % 4 == n for n in range(4)), self.sex == 0, self.sex == 1]


class Population:
    def __init__(self, skills: int, schools: int, seed: int) -> None:
        self.skills, self.rng = skills, np.random.default_rng(seed)
        self.schools = self.rng.normal(MEANS[np.arange(schools) % 4], BETWEEN_SCHOOLS)
        self.centre, self.scale = np.zeros(skills), np.ones(skills)
        raw = self.cohort(200_000).truth
        self.centre, self.scale = raw.mean(axis=0), raw.std(axis=0)

    def cohort(self, students: int) -> Cohort:
        school, sex = self.rng.integers(len(self.schools), size=students), self.rng.integers(2, size=students)
        covariance = CORRELATION + (1 - CORRELATION) * np.eye(self.skills)
        own = self.rng.multivariate_normal(np.zeros(self.skills), covariance, students)
        raw = self.schools[school, None] + own * (SPREADS[school % 4] * NARROWER**sex)[:, None]
        raw[:, 0] += AHEAD * sex
        return Cohort((raw - self.centre) / self.scale, school, sex)

    def calibrated(self, cohort: Cohort) -> tuple[Fit2PL | GradedPosterior, Patterns]:
        """The items are logistic in the mean of their skills, so they do not follow the graded model."""
        entries = ENTRIES[:ITEMS] if self.skills > 1 else np.ones((ITEMS, 1))
        slopes, difficulties = self.rng.uniform(1, 2.2, ITEMS), self.rng.normal(0, 0.7, ITEMS)
        success = expit(slopes * (cohort.truth @ (entries.T / entries.sum(axis=1)) - difficulties))
        patterns = pool((self.rng.random(success.shape) < success).astype(np.float32))
        if self.skills == 1:
            return fit_2pl(patterns), patterns
        posterior = fit_posterior(patterns, entries, borderline_marks=0.5, draws=1)  # so always graded
        assert isinstance(posterior, GradedPosterior)
        return posterior, patterns


def measure(seed: int = 9000) -> Iterator[Measurement]:
    for (skills, students), size in RECOVERY.items():
        yield _recovery(Population(skills, students // size, seed), students)
    for (skills, students), cohorts in COVERAGE.items():
        yield _coverage(Population(skills, students // 20, seed), students, cohorts)


def _drawn(model: Fit2PL | GradedPosterior, patterns: Patterns, cohort: Cohort) -> FloatArray:
    students = Sample(patterns.index, np.ones(len(cohort.sex)))
    groupings = cohort.school, cohort.school % 4, cohort.sex
    return plausible_values(model, patterns, students, groupings, seed=len(patterns.weights))


def _recovery(population: Population, students: int) -> Measurement:
    model, patterns = population.calibrated(cohort := population.cohort(students))
    started, values = time.process_time(), _drawn(model, patterns, cohort)
    seconds = time.process_time() - started
    scores = (
        model.abilities(patterns).theta[:, None]
        if isinstance(model, Fit2PL)
        else classify(patterns, model).scores
    )

    def worst(draws: FloatArray) -> str:
        means, deviations = (
            max(
                np.abs(of(draws[:, own], 1).mean(axis=0) - of(cohort.truth[own], 0)).max()
                for own in cohort.groups
            )
            for of in (np.mean, np.std)
        )
        return f"{means:.3f} in a mean and {deviations:.3f} in a deviation"

    title = f"skills: {population.skills}; {students:,} students in {len(population.schools):,} schools"
    return Measurement(title, seconds, result=f"worst error {worst(values)}; by scores {worst(scores[None])}")


def _coverage(population: Population, students: int, cohorts: int) -> Measurement:
    """Of the gaps between two pairs of regions, and between the sexes, by Rubin's rules."""
    truth, is_covered = _gaps(whole := population.cohort(10**6), whole.truth[None])[0][0], []
    for _ in range(cohorts):
        cohort = population.cohort(students)
        gaps, variances = _gaps(cohort, _drawn(*population.calibrated(cohort), cohort))
        within, between = variances.mean(axis=0), (1 + 1 / DRAWS) * gaps.var(axis=0, ddof=1)
        reach = stdtrit((DRAWS - 1) * (1 + within / between) ** 2, 0.975) * np.sqrt(within + between)
        is_covered.append(np.abs(gaps.mean(axis=0) - truth) <= reach)
    by_gap = ", ".join(f"{each:.1%}" for each in np.mean(is_covered, axis=(0, 2)))
    figure = f"{np.mean(is_covered):.1%} of {np.size(is_covered):,} intervals cover; by gap {by_gap}"
    return Measurement(f"skills: {population.skills}; {cohorts} cohorts of {students:,}", result=figure)


def _gaps(cohort: Cohort, draws: FloatArray) -> tuple[FloatArray, FloatArray]:
    """(draws, gaps, skills): the differences between neighbouring groups' means, and their variances."""
    means = np.stack([draws[:, own].mean(axis=1) for own in cohort.groups], axis=1)
    variances = np.stack([draws[:, own].var(axis=1, ddof=1) / own.sum() for own in cohort.groups], axis=1)
    return means[:, 1::2] - means[:, ::2], variances[:, 1::2] + variances[:, ::2]
