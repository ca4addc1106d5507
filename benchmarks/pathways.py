"""Pathways and levels on the most states that there can be."""

from collections.abc import Iterator

import numpy as np

from benchmarks.harness import Measurement, timed
from cdm_engine.data.states import all_states
from cdm_engine.pathways import progression, trace


def measure() -> Iterator[Measurement]:
    states, rng = all_states(16), np.random.default_rng(0)

    def work() -> int:
        network = trace(states, rng.exponential(size=len(states)))
        progression(network, states.mean(axis=1) + rng.normal(size=len(states)))
        return len(network.edges) if network.major_pathways else 0

    seconds, edges = timed(work)
    yield Measurement("Pathways and levels on 65,536 states", seconds, result=f"{edges:,} edges")
