"""Some of a cohort's students, and a model refitted to them."""

from itertools import compress
from typing import Any

import numpy as np

from cdm_engine.fitting import fit
from cdm_engine.patterns import Patterns
from cdm_engine.results import Fit


def subsample(patterns: Patterns, students: int, rng: np.random.Generator) -> Patterns:
    """About this many students, drawn without replacement; all of them if there are no more."""
    if students >= patterns.n_students:
        return patterns
    drawn = rng.binomial(patterns.counts.astype(int), students / patterns.n_students)
    return patterns.recount(drawn.astype(float))


def refit(patterns: Patterns, start: Fit, **changes: Any) -> Fit:
    """`start`'s model, started from it, with any of `fit`'s arguments changed. Unanswered items drop out."""
    answered = list(compress(patterns.items, patterns.totals.sum(axis=0)))
    models = dict(zip(start.qmatrix.items, start.models, strict=True))
    same: dict[str, Any] = {
        "model": [models[item] for item in answered],
        "states": start.states,
        "monotone": start.monotone,
        "structure": start.structure,
    }
    return fit(patterns, start.qmatrix.select(answered), start=start, **same | changes)
