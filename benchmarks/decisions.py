"""2,000 random sequences of commands, against the tests' model of what a board expects."""

from collections.abc import Iterator

from benchmarks.harness import Measurement, timed
from tests.store.model import run_sequences

SEQUENCES = 2000


def measure() -> Iterator[Measurement]:
    seconds, seen = timed(lambda: run_sequences(SEQUENCES, start=1))
    yield Measurement(
        "Sequences of up to 20 steps", seconds, result=f"{seen.pop(('sequences', 'done')):,} agree"
    )
    for (command, outcome), count in sorted(seen.items()):
        yield Measurement(command, result=f"{count:,} {outcome}")
