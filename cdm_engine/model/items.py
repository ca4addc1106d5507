"""The diagnostic models: which states an item tells apart, and how its probabilities are tied."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal, Self, get_args

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.data.states import combinations_held

Model = Literal["DINA", "DINO", "ACDM", "LLM", "RRUM", "GDINA", "LCDM"]
Link = Literal["identity", "logit", "log"]
MODELS: tuple[Model, ...] = get_args(Model)
LINKS: dict[Model, Link] = {"ACDM": "identity", "LLM": "logit", "RRUM": "log", "LCDM": "logit"}
LOWEST, HIGHEST = 1e-4, 1 - 1e-4  # bounds of every success probability, as in R's GDINA


def to_link(link: Link, probability: FloatArray) -> FloatArray:
    if link == "identity":
        return probability
    return np.log(probability if link == "log" else probability / (1 - probability))


def from_link(link: Link, predictor: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The probability, and its derivative in the predictor."""
    if link == "identity":
        return predictor, np.ones_like(predictor)
    probability = np.exp(predictor) if link == "log" else 1 / (1 + np.exp(-predictor))
    return probability, probability if link == "log" else probability * (1 - probability)


@dataclass(frozen=True, eq=False)
class ItemModel:
    """One step of an item under one model. A group is a set of states with the same success."""

    model: Model
    groups: BoolArray  # (groups, columns), sorted: the required attributes; one column for DINA and DINO
    of_state: IntArray  # (states,) each state's group

    @classmethod
    def of(cls, model: Model, required: BoolArray, states: BoolArray) -> Self:
        held = states[:, required]
        if model in ("DINA", "DINO"):
            held = (np.all if model == "DINA" else np.any)(held, axis=1, keepdims=True)
        of_state = combinations_held(held)
        member = np.empty(of_state.max() + 1, np.intp)
        member[of_state] = np.arange(len(states))
        return cls(model, held[member], of_state)

    @classmethod
    def of_steps(cls, models: Sequence[Model], required: BoolArray, states: BoolArray) -> list[Self]:
        """One for each row of (steps, attributes). Like steps share theirs."""
        shared = cache(lambda model, row: cls.of(model, np.array(row), states))
        return [shared(model, tuple(row)) for model, row in zip(models, required.tolist(), strict=True)]

    @cached_property
    def n_parameters(self) -> int:
        if self.model in ("ACDM", "LLM", "RRUM"):
            return int(np.linalg.matrix_rank(self.main_effects))
        return len(self.groups)

    @property
    def is_free(self) -> bool:
        """Whether each group has a probability of its own."""
        return self.n_parameters == len(self.groups)

    @cached_property
    def main_effects(self) -> FloatArray:
        """(groups, 1 + columns): the design of an additive model."""
        return np.column_stack([np.ones(len(self.groups)), self.groups])

    @cached_property
    def covers(self) -> IntArray:
        """(2, pairs): groups with nothing between them, where the second holds all that the first does."""
        held = self.groups.astype(np.float32)
        below = (held @ (1 - held).T == 0) & ~np.eye(len(held), dtype=bool)
        return np.array(np.nonzero(below & (below.astype(np.float32) @ below == 0)))

    def totals(self, values: FloatArray) -> FloatArray:
        """The sum of a value per state over each group."""
        return np.asarray(np.bincount(self.of_state, values), float)

    def means(self, success: FloatArray, shares: FloatArray) -> FloatArray:
        """The mean of a probability per state over each group's students."""
        weights = shares + 1e-12
        return self.totals(success * weights) / self.totals(weights)
