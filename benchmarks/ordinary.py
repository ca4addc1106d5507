"""Ordinary response files, drawn at random: how many are read with no question. None may be misread."""

from collections.abc import Iterator

from benchmarks.harness import Measurement, timed
from tests.intake.ordinary import outcomes

SEEDS = range(40_000, 41_000)


def measure() -> Iterator[Measurement]:
    seconds, seen = timed(lambda: outcomes(SEEDS))
    yield Measurement(
        "Files", seconds, result=f"{seen.pop('read'):,} of {len(SEEDS):,} read with no question"
    )
    for question, count in seen.most_common():
        yield Measurement(question, result=f"{count:,} asked")
