"""300 random sequences of commands on tiny real ingests. tests/store/sequences.py says what must hold."""

import os
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks.harness import Measurement, timed
from tests.store.sequences import run_sequences

SEEDS = range(1000, 1300)


def measure() -> Iterator[Measurement]:
    os.environ["COGPATH_THREADS"], cores = "1", os.cpu_count() or 1
    with ProcessPoolExecutor(cores, get_context("spawn")) as pool:
        shares = [SEEDS[first::cores] for first in range(cores)]
        seconds, seen = timed(lambda: sum(pool.map(run_sequences, shares), Counter()))
    yield Measurement("Sequences", seconds, result=f"{seen.pop(('sequences', 'done')):,} agree")
    for (command, outcome), count in sorted(seen.items()):
        yield Measurement(command, result=f"{count:,} {outcome}")
