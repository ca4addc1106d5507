"""How often the 95% interval for mastery holds the truth, over repeated simulated cohorts."""

from collections.abc import Iterator

import numpy as np

from benchmarks.harness import Measurement, truth
from cdm_engine import Truth, fit, pool, simulate
from cdm_engine.intervals import mastery_intervals

STUDIES = (
    ("linked-years-sim/2020", 1_000, 300),
    ("linked-years-sim/2020", 10_000, 200),
    ("reading-sim", 20_000, 80),
)


def measure() -> Iterator[Measurement]:
    for name, students, cohorts in STUDIES:
        drawn = truth(name)
        low, high = np.moveaxis([_ends(drawn, students, seed) for seed in range(cohorts)], 1, 0)
        covered = (low <= drawn.mastery) & (drawn.mastery <= high)
        each = zip(drawn.qmatrix.attributes, covered.mean(axis=0), (high - low).mean(axis=0), strict=True)
        detail = ", ".join(f"{attribute} {share:.0%} (width {width:.3f})" for attribute, share, width in each)
        yield Measurement(
            f"{name}, {cohorts} cohorts of {students:,}", result=f"{covered.mean():.1%}: {detail}"
        )


def _ends(drawn: Truth, students: int, seed: int) -> np.ndarray:
    patterns = pool(simulate(drawn, students, seed).responses, items=drawn.qmatrix.items)
    intervals = mastery_intervals(patterns, fit(patterns, drawn.qmatrix, monotone=True))
    return np.array([intervals.low, intervals.high])
