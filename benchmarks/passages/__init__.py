"""Whether passages are counted for what they are worth. docs/methods.md#passages gives the results."""

from collections.abc import Iterator

from benchmarks.harness import Measurement
from benchmarks.passages import declared, naming
from cdm_engine.kernel.threads import single_threaded_blas

SEED = 9000  # of the first cohort of each kind; the method was tuned on seeds under 1000


def measure(seed: int = SEED) -> Iterator[Measurement]:
    with single_threaded_blas():
        yield from declared.measure(seed)
        yield from naming.measure(seed)
