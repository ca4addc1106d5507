"""Each group's own state shares and mastery, with the items held as the cohort's posterior has them.

Averaging posteriors under the cohort's shares would pull every group towards the cohort.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from cdm_engine.arrays import FloatArray, ratio
from cdm_engine.data.patterns import Patterns
from cdm_engine.data.survey import Sample
from cdm_engine.inference.conditional import Conditional, conditional
from cdm_engine.inference.intervals import CredibleInterval, Marginals, around
from cdm_engine.inference.posterior import Posterior
from cdm_engine.inference.tilts import BATCH_CELLS, Tilt, cluster_inflation, tabulated_tilts
from cdm_engine.kernel.threads import single_threaded_blas

LARGE = 2000  # students, by judgement: a smaller group's own associations between skills are mostly noise
DRAWS = 400  # an end of a 95% interval then errs by about 5% of its half-width
# Evenly spaced normal quantiles in a random order. They serve every group, so equal ones get equal intervals.
NORMAL = np.random.default_rng(0).permutation(ndtri((np.arange(DRAWS) + 0.5) / DRAWS))[:, None]


class GroupMastery(NamedTuple):
    shares: FloatArray  # (states,) the mean of its students' posteriors, under its own distribution
    mastery: CredibleInterval
    sampling_error: FloatArray  # (attributes,) the standard error of mastery, were the items known


def group_mastery(
    patterns: Patterns,
    posterior: Posterior,
    groups: Sequence[Sample],
    progress: Callable[[], object] = lambda: None,
) -> list[GroupMastery]:
    """One for each group, whose rows are rows of the cohort's patterns.

    An interval holds the group's own sampling error, and the error that the items give the cohort's mastery.
    So an attribute that the exam does not determine is not determined in any group.
    """
    of_cohort, results = posterior.marginals.errors(DRAWS), []
    with single_threaded_blas():
        for tilt in _tilts(posterior, patterns, groups):
            progress()
            found, space = conditional(tilt), tilt.model.space
            students, weights = tilt.expected_students(found.mode), tilt.weights(found.mode)
            at_mode = space.mastery(weights).clip(0, 1)
            estimate = np.clip(at_mode + (students / students.sum() - weights) @ space.states, 0, 1)
            centre, variances = _sampling_distribution(found, at_mode)
            # The cohort's error also holds its own sampling, which is that of a group of its size.
            sampled = variances * tilt.students.patterns.n_students / patterns.n_students
            of_items = of_cohort * np.sqrt(1 - ratio(sampled, of_cohort.var(axis=0), 1).clip(max=1))
            mastery = Marginals(estimate, around(centre, NORMAL * np.sqrt(variances) + of_items))
            shares = posterior.shares_among(space, students, estimate)
            results.append(GroupMastery(shares, mastery.interval(), np.sqrt(variances)))
    return results


def _sampling_distribution(found: Conditional[Tilt], mastery: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The centre and the variance of each mastery, under the survey design and with the items held.

    The centre is Anscombe's (1948) share, (x + 3/8) / (n + 3/4), so that ten of ten do not show 99%.
    """
    tilt = found.population
    derivatives = tilt.model.space.mastery_jacobian(tilt.weights(found.mode))
    variances = np.sum((derivatives @ found.root) ** 2, axis=1)
    inflation = cluster_inflation(found, variances)
    size = tilt.students.effective_size / inflation
    centre = (size * mastery + 3 / 8) / (size + 3 / 4)
    return centre, variances * inflation * ratio(centre * (1 - centre), mastery * (1 - mastery), 0)


def _tilts(posterior: Posterior, patterns: Patterns, groups: Sequence[Sample]) -> Iterator[Tilt]:
    """The items are held, so each student's likelihoods are tabulated once, wherever they fit in memory."""
    model = posterior.on(patterns)
    linear = model._replace(space=model.space.marginal)
    limit = min(LARGE, BATCH_CELLS // len(model.space.weights))
    tabulated = tabulated_tilts(linear, patterns, [each for each in groups if len(each.rows) < limit])
    for group in groups:
        if len(group.rows) < limit:
            yield next(tabulated)
        elif len(group.rows) < LARGE:
            yield Tilt(linear, group.pooled(patterns))
        else:
            space = posterior.covering(students := group.pooled(patterns), partial(posterior.on, patterns))
            own = posterior.on(patterns, space)
            fits = len(students.patterns.weights) * len(space.weights) < 2 * BATCH_CELLS
            yield from tabulated_tilts(own, patterns, [group]) if fits else [Tilt(own, students)]
