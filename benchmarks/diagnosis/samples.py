"""Intervals for a weighted sample of schools, and for the schools themselves."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks.diagnosis.designs import Design
from benchmarks.harness import Measurement
from cdm_engine import fit_posterior, pool, simulate
from cdm_engine.data.survey import Sample
from cdm_engine.groups import group_mastery
from cdm_engine.statistics import Sampling

DESIGN = Design(30, 100, "mixed", 4, "correlated")  # its students are a school's
SCHOOLS = 60
TILTS = np.linspace(-1, 1, 9)  # equally common kinds of school: the logits that an attribute adds to a state


def measure(seed: int) -> Iterator[Measurement]:
    found = np.mean([_covered(seed + number) for number in range(DESIGN.cohorts)], axis=0)
    work = (
        f"{DESIGN.cohorts} samples of {SCHOOLS} schools of {DESIGN.students}, weak schools drawn more often"
    )
    result = "the cohort's intervals cover {:.1%}, and {:.1%} if schools are ignored; the schools' own {:.1%}"
    yield Measurement(work, result=result.format(*found))


def _covered(seed: int) -> list[float]:
    rng = np.random.default_rng(seed)
    truth = DESIGN.truth(rng)
    shares = truth.shares * np.exp(np.outer(TILTS, truth.states.sum(axis=1)))
    shares /= shares.sum(axis=1, keepdims=True)
    chances, mastery = np.exp(-0.6 * TILTS), shares @ truth.states
    kinds = rng.choice(len(TILTS), SCHOOLS, p=chances / chances.sum())
    drawn = [simulate(replace(truth, shares=shares[k]), DESIGN.students, rng.integers(2**31)) for k in kinds]
    school, weights = np.repeat([np.arange(SCHOOLS), 1 / chances[kinds]], DESIGN.students, axis=1)
    patterns = pool(np.vstack([each.responses for each in drawn]), weights)
    posterior, naive = (
        fit_posterior(patterns, truth.qmatrix, sampling=Sampling.of(patterns, weights, clusters), seed=seed)
        for clusters in (school, None)
    )
    groups = [Sample(rows, np.ones(len(rows))) for rows in np.split(patterns.index, SCHOOLS)]
    ends = np.array([each.mastery[1:] for each in group_mastery(patterns, posterior, groups)])
    return [
        *(_inside(mastery.mean(axis=0), *each.intervals()[:2]) for each in (posterior, naive)),
        _inside(mastery[kinds], ends[:, 0], ends[:, 1]),
    ]


def _inside(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> float:
    return float(np.mean((low <= values) & (values <= high)))
