"""Some of a cohort's students."""

import numpy as np

from cdm_engine.patterns import Patterns


def subsample(patterns: Patterns, students: int, rng: np.random.Generator) -> Patterns:
    """About this many students, drawn without replacement; all of them if there are no more."""
    if students >= patterns.n_students:
        return patterns
    drawn = rng.binomial(patterns.counts.astype(int), students / patterns.n_students)
    return patterns.recount(drawn.astype(float))
