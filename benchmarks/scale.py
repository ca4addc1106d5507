"""The whole ingest of the reading exam, from one province to a whole country."""

from collections.abc import Iterator

from benchmarks.harness import FULL_COHORT, Measurement, cohort, scratch
from benchmarks.interfaces import ingest
from tests.service.processes import serving


def measure() -> Iterator[Measurement]:
    with serving(scratch()) as service:
        for students in FULL_COHORT, 10 * FULL_COHORT, 13_000_000:
            yield ingest(f"reading-sim, {students:,} students", cohort(students=students), service.settings)
