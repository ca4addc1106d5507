"""Replicated data: simulated students who follow a model, with the missing answers of a real cohort."""

from collections.abc import Sequence

import numpy as np

from cdm_engine.arrays import BoolArray
from cdm_engine.data.coding import MISSING
from cdm_engine.data.patterns import Patterns
from cdm_engine.model.fit import Fit
from cdm_engine.model.simulation import Simulated, Truth, simulate


def replicate(model: Fit | Truth, like: Patterns | None, students: int, seed: int) -> Simulated:
    """Simulates a cohort, with NaN for the answers that students drawn from `like` are missing."""
    truth = Truth(model.qmatrix, model.states, model.shares, model.success, model.categories)
    marks, state = simulate(truth, students, seed)
    if like is not None:
        is_given = administered(truth.items, students, like, np.random.default_rng(seed))
        marks = np.where(is_given.T, marks, np.float32("nan"))
    return Simulated(marks, state)


def administered(
    items: Sequence[str], students: int, like: Patterns | None, rng: np.random.Generator
) -> BoolArray:
    """(items, students): each student gets the items of one drawn from `like`, and all that `like` lacks."""
    is_given = np.ones((len(items), students), bool)
    if like is not None:
        rows = rng.choice(len(like.weights), students, p=like.weights / like.weights.sum())
        for item, answers in zip(like.items, like.answers.T, strict=True):
            if item in items:
                is_given[items.index(item)] = answers[rows] != MISSING
    return is_given
