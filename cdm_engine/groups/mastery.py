"""Each group's own state shares and mastery, with the items held as the cohort's posterior has them.

Averaging posteriors under the cohort's shares would pull every group towards the cohort.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from cdm_engine.arrays import FloatArray
from cdm_engine.data.patterns import Patterns
from cdm_engine.data.survey import Sample
from cdm_engine.inference.conditional import conditional
from cdm_engine.inference.intervals import CredibleInterval
from cdm_engine.inference.posterior import Posterior
from cdm_engine.inference.tilts import BATCH_CELLS, Tilt, marginals, tabulated_tilts
from cdm_engine.kernel.threads import single_threaded_blas

LARGE = 2000  # students, by judgement: a smaller group's own associations between skills are mostly noise
DRAWS = 400  # an end of a 95% interval then errs by about 5% of its half-width


class GroupMastery(NamedTuple):
    shares: FloatArray  # (states,) the mean of its students' posteriors, under its own distribution
    mastery: CredibleInterval


def group_mastery(
    patterns: Patterns,
    posterior: Posterior,
    groups: Sequence[Sample],
    progress: Callable[[], object] = lambda: None,
) -> list[GroupMastery]:
    """One for each group, whose rows are rows of the cohort's patterns."""
    inherited, results = posterior.marginals.errors(DRAWS), []
    with single_threaded_blas():
        for tilt in _tilts(posterior, patterns, groups):
            progress()
            found = conditional(tilt)
            students = tilt.expected_students(found.mode)
            rng = np.random.default_rng(0)  # equal groups get equal intervals
            mastery = marginals(found, inherited, rng)
            shares = posterior.shares_among(tilt.model.space, students, mastery.estimate)
            results.append(GroupMastery(shares, mastery.interval()))
    return results


def _tilts(posterior: Posterior, patterns: Patterns, groups: Sequence[Sample]) -> Iterator[Tilt]:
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
            yield Tilt(posterior.on(patterns, space), students)
