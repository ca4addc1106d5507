"""Reading and validating a cohort ten times the ordinary size."""

from collections.abc import Iterator

from benchmarks.harness import COGPATH, Cohort, Finished, Measurement, cohort, command

STUDENTS = 3_600_000


def measure() -> Iterator[Measurement]:
    small = cohort(students=1_000)
    _validate(small)  # so that start-up is timed with warm caches
    start_up = _validate(small)
    yield Measurement("Start-up of `cogpath validate`", start_up.seconds, peak_mb=start_up.peak_mb)
    large = _validate(cohort(students=STUDENTS))
    yield Measurement(
        f"Read and validate {STUDENTS:,} students, beyond start-up",
        large.seconds - start_up.seconds,
        peak_mb=large.peak_mb,
        result=large.output.splitlines()[-1],
    )


def _validate(files: Cohort) -> Finished:
    return command(COGPATH, "validate", files.responses, "--qmatrix", files.qmatrix)
