"""Each group's own state shares, with the items held as the cohort's fit has them.

Averaging posteriors under the cohort's shares would pull every group towards the cohort.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from cdm_engine.arrays import FloatArray, IntArray
from cdm_engine.data.patterns import Patterns
from cdm_engine.data.survey import Sample
from cdm_engine.estimation.fitting import fit
from cdm_engine.inference.posterior import Posterior
from cdm_engine.kernel.averaging import posteriors
from cdm_engine.kernel.estep import lumped
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.model.fit import Fit

LARGE = 2000  # students, from which a group has a parameter per state, and not just one per attribute
BATCH_CELLS = 2**22  # students x states held at a time
FREE_STEPS = 60
TILT_STEPS = 40
TILT_RIDGE = 0.1  # keeps a group in which everyone holds an attribute at a finite estimate
LONGEST_MOVE = 1.0


class Group(NamedTuple):
    """One entry per student."""

    rows: IntArray  # among the cohort's pooled answers
    weights: FloatArray
    clusters: IntArray | None = None

    def patterns(self, cohort: Patterns) -> Patterns:
        return Sample(self.rows, self.weights).pooled(cohort).patterns


def is_large(group: Group, cohort: Fit) -> bool:
    return len(group.rows) >= min(LARGE, BATCH_CELLS // len(cohort.states))


def group_shares(
    patterns: Patterns,
    model: Fit | Posterior,
    groups: Sequence[Group],
    progress: Callable[..., object] = lambda *_: None,
) -> Iterator[FloatArray]:
    """Per group, (states,): the mean of its students' posteriors under its own distribution."""
    cohort = Posterior.of(model).fit
    success = cohort.success_for(patterns)
    small = _posteriors(
        patterns, success, cohort.shares, [each for each in groups if not is_large(each, cohort)]
    )
    for group in groups:
        progress()
        with single_threaded_blas():
            if is_large(group, cohort):
                own = group.patterns(patterns)
                students = lumped(own, success)(success, _free(own, cohort, progress)).students
            else:
                students = _tilted(next(small), group.weights / group.weights.mean(), cohort)
        yield students / students.sum()


def _free(patterns: Patterns, cohort: Fit, progress: Callable[..., object]) -> FloatArray:
    """A state that is empty in the cohort starts with a little, so that the group can fill it."""
    start = replace(
        cohort, cohort_shares=0.99 * cohort.shares[None] + 0.01 / len(cohort.states), cohort_sizes=(1,)
    )
    return fit(
        patterns,
        cohort.qmatrix,
        cohort.models,
        states=cohort.states,
        structure=cohort.structure,
        start=start,
        fixed=cohort.qmatrix.items,
        max_steps=FREE_STEPS,
        progress=progress,
    ).shares


def _tilted(posterior: FloatArray, weights: FloatArray, cohort: Fit) -> FloatArray:
    """Expected students per state, under the likeliest shares `cohort.shares * exp(states @ tilt)`."""
    held, shares, size = cohort.states.astype(float), cohort.shares, len(weights)
    tilt = np.zeros(held.shape[1])
    for _ in range(TILT_STEPS):
        factors = np.exp(held @ tilt)
        norms = posterior @ factors
        students = (weights / norms) @ posterior * factors
        prior = shares * factors / (shares @ factors)
        mean, mastery = prior @ held, posterior @ (factors[:, None] * held) / norms[:, None]
        slope = students @ held - size * mean - TILT_RIDGE * tilt
        bend = (held.T * (size * prior - students)) @ held - size * np.outer(mean, mean)
        values, axes = np.linalg.eigh(bend + (mastery.T * weights) @ mastery)
        step = axes @ (slope @ axes / (np.abs(values) + TILT_RIDGE))
        if step @ slope < 1e-3:
            break
        tilt += step * min(1, LONGEST_MOVE / np.abs(step).max())
    return np.asarray(students)


def _posteriors(
    patterns: Patterns, success: FloatArray, shares: FloatArray, groups: Sequence[Group]
) -> Iterator[FloatArray]:
    """Each group's (students, states), computed for many groups at a time."""
    sizes = np.array([len(group.rows) for group in groups])
    batch = np.cumsum(sizes) * len(shares) // BATCH_CELLS
    for number in np.unique(batch):
        rows = np.concatenate([group.rows for group in compress(groups, batch == number)])
        pooled = Group(rows, np.ones(len(rows))).patterns(patterns)
        posterior = np.vstack([part for _, part in posteriors(pooled, success, shares)])
        yield from (posterior[own] for own in np.split(pooled.index, np.cumsum(sizes[batch == number])[:-1]))
