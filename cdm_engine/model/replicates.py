"""Replicated data: simulated students who follow a model, with the missing answers of a real cohort."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.data.coding import MISSING
from cdm_engine.data.patterns import Patterns
from cdm_engine.data.steps import ItemSteps
from cdm_engine.model.fit import Fit
from cdm_engine.model.simulation import Simulated, Truth, simulate


def replicate(model: Fit | Truth, like: Patterns | None, students: int, seed: int) -> Simulated:
    """Simulates a cohort, with NaN for the answers that students drawn from `like` are missing."""
    truth = Truth(model.qmatrix, model.states, model.shares, model.success, model.categories, model.passages)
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


def simulate_like(patterns: Patterns, success: FloatArray, rng: np.random.Generator) -> NDArray[np.int8]:
    """Categories for students with this (students, steps) success, each given a random real one's items."""
    real = rng.choice(len(patterns.weights), len(success), p=patterns.weights / patterns.weights.sum())
    return answer_again(patterns.answers[real], patterns.item_steps, success, rng)


def answer_again(
    answers: NDArray[np.int8], steps: ItemSteps, success: FloatArray, rng: np.random.Generator
) -> NDArray[np.int8]:
    """New (students, items) categories under this (students, steps) success. What was missing stays so."""
    return np.where(answers == MISSING, answers, steps.answers(rng.random(success.shape) < success))
