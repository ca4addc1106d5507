"""Whether diagnoses are right as often as they claim.

docs/methods.md#diagnosis gives the limits and the results.
"""

from collections.abc import Iterator

from benchmarks.diagnosis import graded, others, real, samples, simulated, skills
from benchmarks.harness import Measurement
from cdm_engine.kernel.threads import single_threaded_blas

SEED = 9000  # of the first cohort of each kind; the method was tuned on seeds under 1000


def measure(seed: int = SEED) -> Iterator[Measurement]:
    with single_threaded_blas():
        for part in (graded, others, simulated, samples, real):
            yield from part.measure(seed)
        yield from skills.measure(seed + 100)  # one of its thresholds was chosen on SEED
