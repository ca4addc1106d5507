"""Each group's own state shares and mastery, with the items held as the cohort's posterior has them.

Averaging posteriors under the cohort's shares would pull every group towards the cohort.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cdm_engine.arrays import FloatArray
from cdm_engine.data.patterns import Patterns
from cdm_engine.data.survey import Sample
from cdm_engine.inference.conditional import conditional
from cdm_engine.inference.intervals import CredibleInterval
from cdm_engine.inference.posterior import Posterior
from cdm_engine.inference.tilts import BATCH_CELLS, Tilt, marginals, tabulated_tilts
from cdm_engine.kernel.threads import single_threaded_blas

LARGE = (
    2000  # students, by judgement: with fewer, a group's own associations between attributes are mostly noise
)


class GroupMastery(NamedTuple):
    shares: FloatArray  # (states,) the mean of its students' posteriors, under its own distribution
    mastery: CredibleInterval


def group_mastery(
    patterns: Patterns, posterior: Posterior, groups: Sequence[Sample]
) -> Iterator[GroupMastery]:
    """One for each group, whose rows are rows of the cohort's patterns."""
    model = posterior.fit.on(patterns)
    linear = model._replace(space=model.space.linear)
    most_tabulated = min(LARGE, BATCH_CELLS // len(posterior.shares))
    tabulated = tabulated_tilts(
        linear, patterns, [each for each in groups if len(each.rows) < most_tabulated]
    )
    for group in groups:
        with single_threaded_blas():
            if len(group.rows) < most_tabulated:
                found = conditional(next(tabulated))
            else:
                found = conditional(
                    Tilt(model if len(group.rows) >= LARGE else linear, group.pooled(patterns))
                )
            students = found.population.expected_students(found.mode)
            mastery = marginals(found, posterior.marginals).interval()
        yield GroupMastery(students / students.sum(), mastery)
