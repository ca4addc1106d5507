"""One diagnostic model on one set of cohorts: from a start to coordinates, and from a descent to a fit."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.data.categories import RIGHT_WRONG, Categories
from cdm_engine.data.cohorts import cohort_categories, pass_rates
from cdm_engine.data.patterns import Patterns
from cdm_engine.data.qmatrix import QMatrix
from cdm_engine.data.states import implications, state_labels
from cdm_engine.data.steps import ItemSteps
from cdm_engine.estimation.constraints import MonotoneConstraint
from cdm_engine.estimation.objective import CohortTerm, Objective, Penalty
from cdm_engine.estimation.optimiser import TOLERANCE, Descent, ProgressCallback
from cdm_engine.kernel.estep import Dependence, EStep
from cdm_engine.model.derivatives import per_group
from cdm_engine.model.fit import Fit
from cdm_engine.model.items import ItemModel, Model
from cdm_engine.model.measurement import Measurement
from cdm_engine.model.structure import STRUCTURES, FreeShares, HigherOrder, Structure

Start = tuple[FloatArray, FloatArray]  # success (steps, states) and shares (cohorts, states)


@dataclass(frozen=True)
class Problem:
    patterns: Sequence[Patterns]  # per cohort
    qmatrix: QMatrix
    models: tuple[Model, ...]  # per step
    states: BoolArray
    monotone: bool
    structure: Structure
    fixed: dict[int, FloatArray]  # success per state, by step row
    unanswered: Mapping[str, Categories] = field(default_factory=dict)  # fixed items that no cohort has

    @cached_property
    def categories(self) -> dict[str, Categories]:
        known = {**self.unanswered, **cohort_categories(self.patterns)}
        return {item: known.get(item, RIGHT_WRONG) for item in self.qmatrix.items}

    @cached_property
    def item_steps(self) -> ItemSteps:
        return ItemSteps.of(self.categories)

    @cached_property
    def required(self) -> BoolArray:
        """(steps, attributes)"""
        return self.qmatrix.step_rows(self.categories)

    @cached_property
    def measurement(self) -> Measurement:
        items = ItemModel.of_steps(self.models, self.required, self.states)
        return Measurement(items, self.monotone, self.fixed)

    @cached_property
    def terms(self) -> list[CohortTerm]:
        first, size = self.measurement.n_values, len(self.states)
        return [
            CohortTerm(self._estep(each), first + n * size + np.arange(size))
            for n, each in enumerate(self.patterns)
        ]

    def _estep(self, patterns: Patterns) -> EStep:
        rows = self.item_steps.rows(patterns.items)
        return EStep(patterns, self.measurement.index[rows], Dependence(self.states, self._needs[rows]))

    @cached_property
    def _needs(self) -> BoolArray:
        """The attributes that each step depends on: those it requires, or all if a fixed step has others."""
        needs = self.required.copy()
        for row, success in self.fixed.items():
            item = ItemModel.of("GDINA", needs[row], self.states)
            needs[row] |= (per_group(item, success)[item.of_state] != success).any()
        return needs

    @property
    def structural(self) -> FreeShares | HigherOrder:
        return STRUCTURES[self.structure](self.states)

    @cached_property
    def decisive(self) -> BoolArray:
        """(steps, attributes): the Q-matrix without prerequisites of an item's other attributes."""
        implies = implications(self.states)
        decisive: BoolArray = self.required & ~(self.required @ (implies & ~implies.T))
        return decisive

    @cached_property
    def _centres(self) -> FloatArray:
        return np.asarray(logit(pass_rates(self.item_steps, self.patterns))[:, None])

    def fresh(self, seed: int, number: int) -> Start:
        """A start in which success rises with the required attributes, around each item's mean.

        Start 0 weighs the attributes equally, and later ones at random.
        """
        rng = np.random.default_rng([seed, number])
        weights = self.decisive * (rng.uniform(0.3, 1, self.required.shape) if number else np.ones(1))
        return self.rising(weights, rng.uniform(1.5, 4, (len(weights), 1)) if number else 3)

    def rising(self, weights: FloatArray, span: FloatArray | float) -> Start:
        """A start with even shares, whose logits rise by `span` by these (steps, attributes) weights."""
        harm = (-weights).clip(0).sum(axis=1, keepdims=True)
        height = (weights @ self.states.T + harm) / np.abs(weights).sum(axis=1, keepdims=True) - 0.5
        return expit(self._centres + span * height), np.tile(self.structural.even(), (len(self.patterns), 1))

    def warm(self, fit: Fit) -> Start:
        """What `fit` knows of our steps and states, matched by name; a fresh start for the rest."""
        if fit.qmatrix.attributes != self.qmatrix.attributes:
            raise ValueError("A fit can only start from one with the same attributes.")
        success, shares = self.fresh(0, 0)
        rows, their_rows = _matches(_step_keys(self.categories), _step_keys(fit.categories))
        columns, their_columns = _matches(state_labels(self.states), state_labels(fit.states))
        success[np.ix_(rows, columns)] = fit.success[np.ix_(their_rows, their_columns)]
        shares *= 1e-6
        shares[:, columns] = (fit.cohort_shares if len(fit.cohort_shares) == len(shares) else fit.shares)[
            ..., their_columns
        ]
        return success, shares / shares.sum(axis=1, keepdims=True)

    def descend(
        self,
        start: Start,
        watch: ProgressCallback | None,
        penalties: Sequence[Penalty] = (),
        tolerance: float = TOLERANCE,
    ) -> Descent:
        success, shares = start
        least = 1e-3 / sum(
            each.n_students for each in self.patterns
        )  # exactly on a bound, nothing can leave it
        if self.monotone:
            penalties = [MonotoneConstraint(self.measurement.covers()), *penalties]
        z = self.measurement.coordinates(success, shares.mean(axis=0), max(least, 1e-6))
        z += [self.structural.coordinates(row, least) for row in shares]
        parameterisations = [*self.measurement.parameterisations, *[self.structural] * len(shares)]
        return Descent(
            Objective(parameterisations, [len(each) for each in z], self.terms, penalties),
            np.concatenate(z),
            watch,
            tolerance,
        )

    def result(self, descent: Descent, steps: int) -> Fit:
        values, deviance = descent.point.values, descent.point.deviance
        if self.monotone:
            values = MonotoneConstraint(self.measurement.covers()).enforce(values)
            deviance = -2 * sum(term.estep(values, values[term.shares]).log_likelihood for term in self.terms)
        return Fit(
            deviance=deviance,
            n_parameters=self.measurement.n_parameters + len(self.terms) * self.structural.n_parameters,
            cohort_sizes=tuple(each.n_students for each in self.patterns),
            converged=descent.converged,
            steps=steps,
            qmatrix=self.qmatrix,
            models=self.models,
            states=self.states,
            success=values[self.measurement.index],
            cohort_shares=np.array([values[term.shares] for term in self.terms]),
            monotone=self.monotone,
            structure=self.structure,
            categories=self.categories,
        )


def _step_keys(categories: Mapping[str, Categories]) -> list[tuple[str, int, int]]:
    return [(item, each.n_steps, step) for item, each in categories.items() for step in range(each.n_steps)]


def _matches(ours: Collection[Hashable], theirs: Collection[Hashable]) -> tuple[list[int], list[int]]:
    position = {name: n for n, name in enumerate(theirs)}
    return [n for n, name in enumerate(ours) if name in position], [
        position[name] for name in ours if name in position
    ]
