"""The whole ingest of the reading exam, from one province to a whole country."""

from collections.abc import Iterator

from benchmarks.harness import FULL_COHORT, Measurement, baseline, cohort, scratch
from benchmarks.interfaces import ingest
from tests.service.processes import serving


def measure() -> Iterator[Measurement]:
    with serving(scratch()) as service:
        for students in 10 * FULL_COHORT, 13_000_000:
            files, step = cohort(students=students), baseline(cohort())
            yield ingest(f"reading-sim, {students:,} students", files, service.settings, step=step)
