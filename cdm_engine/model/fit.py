"""A fitted diagnostic model."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray, Tabular
from cdm_engine.data.categories import Categories
from cdm_engine.data.passages import Passages
from cdm_engine.data.patterns import Patterns, pool
from cdm_engine.data.qmatrix import QMatrix
from cdm_engine.data.states import state_labels
from cdm_engine.data.steps import Marked
from cdm_engine.model.items import LINKS, ItemModel, Model, to_link
from cdm_engine.model.space import LatentModel, LatentSpace
from cdm_engine.model.structure import HigherOrder, Structure


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Marked):
    """What every fitted model reports."""

    deviance: float
    n_parameters: int
    cohort_sizes: tuple[int, ...]
    converged: bool  # never true of a fit that stopped at its step limit
    steps: int  # E-steps, over all starts
    passages: Passages = field(default=Passages(), kw_only=True)  # those that it allows for

    if TYPE_CHECKING:

        @property
        def success(self) -> FloatArray: ...

        @property
        def space(self) -> LatentSpace: ...

    @property
    def n_students(self) -> int:
        return sum(self.cohort_sizes)

    @property
    def aic(self) -> float:
        return self.deviance + 2 * self.n_parameters

    @property
    def bic(self) -> float:
        return self.deviance + math.log(self.n_students) * self.n_parameters

    def categories_of(self, items: Iterable[str]) -> dict[str, Categories]:
        """The categories of those among `items` that the model has."""
        return {item: self.categories[item] for item in items if item in self.categories}

    def pooled(self, responses: Tabular | Patterns) -> Patterns:
        """Responses in this model's categories. `Patterns` may hold only some of its items, in any order."""
        items = None if isinstance(responses, Patterns) else self.items
        return pool(responses, items=items, categories=self.categories)

    def success_for(self, patterns: Patterns) -> FloatArray:
        """The rows of `success` for the steps of these patterns."""
        return self.success[self.item_steps.rows(patterns.items)]

    def on(self, patterns: Patterns) -> LatentModel:
        """The model of the answers in these patterns, which must be in its categories."""
        return LatentModel(self.space, self.success_for(patterns), (), self.passages.on(patterns.items))

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__} of {self.n_students:,} students: deviance {self.deviance:,.2f}, "
            f"{self.n_parameters} parameters, {'converged' if self.converged else 'NOT converged'}>"
        )


class Effect(NamedTuple):
    attributes: tuple[str, ...]  # none for the intercept, several for an interaction
    value: float  # on the scale of the item's link


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Estimate):
    qmatrix: QMatrix
    models: tuple[Model, ...]  # (steps,)
    states: BoolArray  # (states, attributes)
    success: FloatArray  # (steps, states): the chance of passing a step, once it is reached
    cohort_shares: FloatArray  # (cohorts, states), each row sums to one
    monotone: bool
    structure: Structure
    categories: Mapping[str, Categories] = field(default_factory=dict)

    @property
    def items(self) -> tuple[str, ...]:
        return self.qmatrix.items

    @cached_property
    def required(self) -> BoolArray:
        """(steps, attributes)"""
        return self.qmatrix.step_rows(self.categories)

    @property
    def model(self) -> str:
        return self.models[0] if len(set(self.models)) == 1 else "mixed"

    @cached_property
    def shares(self) -> FloatArray:
        """(states,) over all cohorts."""
        shares: FloatArray = np.average(self.cohort_shares, axis=0, weights=self.cohort_sizes)
        return shares

    @cached_property
    def mastery(self) -> FloatArray:
        """(attributes,) the share of students who master each."""
        return self.shares @ self.states

    @cached_property
    def space(self) -> LatentSpace:
        return LatentSpace.of_states(self.states, self.shares)

    @property
    def attribute_curves(self) -> FloatArray:
        """(2, attributes): each one's slope and intercept, in logits, under a higher-order structure."""
        if self.structure != "higher-order":
            raise ValueError("Only a higher-order fit has attribute curves.")
        return HigherOrder(self.states).coordinates(self.shares).reshape(2, -1)

    def cohort(self, index: int) -> Self:
        """The same items with one cohort's shares, for classifying its students."""
        return replace(
            self, cohort_shares=self.cohort_shares[[index]], cohort_sizes=(self.cohort_sizes[index],)
        )

    def probabilities(self, item: str, step: int = 1) -> dict[str, float]:
        """Success by the required attributes held: '10' holds the first of two and lacks the second."""
        saturated, row = self.combinations(item, step), self._row(item, step)
        means = saturated.means(self.success[row], self.shares)
        return dict(zip(state_labels(saturated.groups), means.tolist(), strict=True))

    def effects(self, item: str, step: int = 1) -> list[Effect]:
        """Intercept, main effects and interactions: in logits for LCDM and LLM, in logs for RRUM.

        A hierarchy leaves one effect per permitted combination, added to those that it contains.
        """
        saturated, row = self.combinations(item, step), self._row(item, step)
        model, groups = self.models[row], saturated.groups
        predictor = to_link(LINKS.get(model, "identity"), saturated.means(self.success[row], self.shares))
        values = np.linalg.solve((~groups).astype(float) @ groups.T == 0, predictor)
        names = np.array(self.qmatrix.attributes)[self.required[row]]
        return [
            Effect(tuple(names[groups[g]].tolist()), float(values[g]))
            for g in np.lexsort((-np.arange(len(groups)), groups.sum(axis=1)))
        ]

    def combinations(self, item: str, step: int = 1) -> ItemModel:
        """The states grouped by which of the step's attributes they hold."""
        return ItemModel.of("GDINA", self.required[self._row(item, step)], self.states)

    def models_of(self, items: Iterable[str]) -> dict[str, tuple[Model, ...]]:
        """Each item's model per step, as `fit` takes them."""
        return {item: tuple(self.models[row] for row in self.item_steps.spans[item]) for item in items}

    def _row(self, item: str, step: int) -> int:
        rows = self.item_steps.rows([item])
        if not 1 <= step <= len(rows):
            raise ValueError(f"{item} has no step {step}.")
        return rows[step - 1]
