"""1,000 `kill -9`s, shared among the commands that write. A torn warehouse ends it with an error."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from benchmarks.harness import Measurement, scratch, timed
from tests.store.killing import COMMANDS, kill_often, trials

KILLS = dict.fromkeys(COMMANDS, 100) | {"ingest": 80, "amend": 60, "migration": 60}


def measure() -> Iterator[Measurement]:
    for trial in trials(scratch()):
        kills = KILLS[trial.name]
        seconds, left = timed(partial(kill_often, trial, kills, seed=1))
        outcomes = "; ".join(f"{count} {outcome}" for outcome, count in sorted(Counter(left).items()))
        yield Measurement(f"{kills} kills of {trial.name}", seconds, result=outcomes)
