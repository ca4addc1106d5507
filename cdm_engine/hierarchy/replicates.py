"""Replicated data: simulated students who follow a model, and were given the items of a real cohort."""

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.data.coding import MISSING
from cdm_engine.data.patterns import Patterns, pool
from cdm_engine.model.fit import Fit
from cdm_engine.model.simulation import Truth, simulate


def replicate(
    fit: Fit | Truth, like: Patterns | None, students: int, seed: int
) -> tuple[FloatArray, BoolArray]:
    """Marks drawn from the model, with the gaps of students drawn from `like`; and the true states."""
    drawn = simulate(Truth(fit.qmatrix, fit.states, fit.shares, fit.success, fit.categories), students, seed)
    responses = drawn.responses.astype(float)
    if like is not None:
        real = pool(like, items=fit.qmatrix.items)
        rows = np.random.default_rng(seed).choice(
            len(real.weights), students, p=real.weights / real.weights.sum()
        )
        responses[real.answers[rows] == MISSING] = np.nan
    return responses, fit.states[drawn.state]
