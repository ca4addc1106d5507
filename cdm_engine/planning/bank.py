"""An item bank: calibrated items, and the population that will sit them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.data.categories import Categories
from cdm_engine.data.qmatrix import QMatrix
from cdm_engine.data.states import implications, state_labels
from cdm_engine.data.steps import Marked
from cdm_engine.inference.posterior import Posterior
from cdm_engine.model.fit import Fit
from cdm_engine.model.simulation import Truth

VERSIONS = 8  # of the parameters. Set by judgement: a forecast calibrates a cohort for each


@dataclass(frozen=True, eq=False)
class Bank(Marked):
    """Items with several versions of their parameters: the point estimate, and then posterior draws."""

    qmatrix: QMatrix
    states: BoolArray
    shares: FloatArray  # (versions, states)
    success: FloatArray  # (versions, steps, states)
    categories: Mapping[str, Categories] = field(default_factory=dict)

    @classmethod
    def of(cls, model: Posterior | Fit | Truth) -> Self:
        """From a posterior: its means, and then draws."""
        point = model.fit if isinstance(model, Posterior) else model
        shares, success = np.array([point.shares] * VERSIONS), np.array([point.success] * VERSIONS)
        if isinstance(model, Posterior):
            draws = model.draws(VERSIONS - 1)
            shares[1:], success[1:] = draws.shares, draws.probabilities[:, draws.cells]
        return cls(point.qmatrix, point.states, shares, success, point.categories)

    @property
    def items(self) -> tuple[str, ...]:
        return self.qmatrix.items

    @property
    def implied(self) -> BoolArray:
        """(attributes, attributes): at [k, l], whether whoever holds k holds l."""
        return implications(self.states)

    def truth(self, version: int = 0) -> Truth:
        shares = self.shares[version]
        return Truth(self.qmatrix, self.states, shares / shares.sum(), self.success[version], self.categories)

    def select(self, items: Sequence[str]) -> Self:
        return replace(
            self, qmatrix=self.qmatrix.select(items), success=self.success[:, self.item_steps.rows(items)]
        )

    def __add__(self, other: "Bank") -> Self:
        """The items of both banks, which must have the same states."""
        ours, theirs = self.qmatrix, other.qmatrix
        entries, by_step = np.vstack([ours.entries, theirs.entries]), {**ours.by_step, **theirs.by_step}
        return replace(
            self,
            qmatrix=QMatrix(ours.items + theirs.items, ours.attributes, entries, by_step),
            success=np.concatenate([self.success, other.success], axis=1),
            categories={**self.categories, **other.categories},
        )

    def joined(self, other: "Bank", names: Mapping[str, str]) -> Self:
        """Adds the items of another year under new `names`, except those undefined in some of our states."""
        ours, theirs = self.qmatrix.attributes, other.qmatrix.attributes
        same = np.array(theirs)[:, None] == np.array(ours)
        kept: dict[str, FloatArray] = {}
        for item, row in zip(other.items, other.qmatrix.entries, strict=True):
            if item in names and same[row].any(axis=1).all():
                place = {label: n for n, label in enumerate(state_labels(other.states[:, row]))}
                places = [place.get(label, -1) for label in state_labels(self.states @ same[row].T)]
                if min(places) >= 0:
                    kept[item] = other.success[:, other.item_steps.spans[item]][..., places]
        if not kept:
            return self
        q = other.qmatrix.select(list(kept)).mapped(ours, same)
        by_step = {names[item]: rows for item, rows in q.by_step.items()}
        renamed = QMatrix(tuple(names[item] for item in kept), ours, q.entries, by_step)
        categories = {names[item]: other.categories[item] for item in kept}
        success = np.concatenate(list(kept.values()), axis=1)
        return self + replace(self, qmatrix=renamed, success=success, categories=categories)

    def hypothetical(self, questions: QMatrix, rng: np.random.Generator) -> Self:
        """A bank of unwritten questions, each step modelled on ours with the nearest number of attributes.

        Its first version is the mean of those steps, and each other version is one of them at random.
        """
        categories = {
            item: Categories.up_to(len(questions.by_step.get(item, [0]))) for item in questions.items
        }
        required, success = self.qmatrix.step_rows(self.categories), []
        for row in questions.step_rows(categories):
            gaps = np.abs(required.sum(axis=1) - row.sum())
            held, like = self.states[:, row].mean(axis=1), np.flatnonzero(gaps == gaps.min()).tolist()
            curves = np.array([np.interp(held, *self._curve(step, required[step])) for step in like])
            success.append([curves.mean(axis=0), *rng.choice(curves, VERSIONS - 1)])
        return replace(self, qmatrix=questions, success=np.swapaxes(success, 0, 1), categories=categories)

    def _curve(self, step: int, required: BoolArray) -> tuple[FloatArray, FloatArray]:
        """A step's mean success as a function of the share of its attributes that a student holds."""
        held, group = np.unique(self.states[:, required].mean(axis=1), return_inverse=True)
        return held, np.bincount(group, self.success[0, step]) / np.bincount(group)
