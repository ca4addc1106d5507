"""An item bank: calibrated items, and the population that will sit them, on the points of their model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.data.categories import Categories
from cdm_engine.data.passages import USUAL_EFFECT, Passages
from cdm_engine.data.qmatrix import QMatrix
from cdm_engine.data.states import implications
from cdm_engine.data.steps import Marked
from cdm_engine.inference.graded_posterior import GradedPosterior
from cdm_engine.inference.posterior import MasteryModel, Posterior
from cdm_engine.model.fit import Fit
from cdm_engine.model.simulation import Truth
from cdm_engine.model.space import LatentSpace

VERSIONS = 8  # of the parameters. Set by judgement: a forecast calibrates a cohort for each
BIN = 0.25  # the width of the bins of a skill, within which an item's curve is averaged. By judgement


@dataclass(frozen=True, eq=False)
class Bank(Marked):
    """Items with several versions of their parameters: the point estimate, and then posterior draws."""

    qmatrix: QMatrix
    states: BoolArray  # those that the model permits
    space: LatentSpace  # its skills are measured from their cuts
    shares: FloatArray  # (versions, points)
    success: FloatArray  # (versions, steps, points)
    categories: Mapping[str, Categories] = field(default_factory=dict)
    mastery_model: MasteryModel = "discrete"
    passages: Passages = field(default_factory=Passages)

    @classmethod
    def of(cls, model: Posterior | Fit | Truth) -> Self:
        """From a posterior: its means, and then draws."""
        if not isinstance(model, Posterior):
            shares, success = np.array([model.shares] * VERSIONS), np.array([model.success] * VERSIONS)
            space = LatentSpace.of_states(model.states, model.shares)
            return cls(
                model.qmatrix, model.states, space, shares, success, model.categories, passages=model.passages
            )
        fit, space = model.fit, model.space
        shares = np.array([space.weights] * VERSIONS)
        success = np.array([model.success_on(space), *model.success_draws(space, VERSIONS - 1)])
        if isinstance(model, GradedPosterior):
            space = replace(space, skills=space.skills - model.cuts)
        else:
            shares[1:] = model.draws(VERSIONS - 1).shares
        return cls(
            fit.qmatrix, fit.states, space, shares, success, fit.categories, model.mastery_model, fit.passages
        )

    @property
    def items(self) -> tuple[str, ...]:
        return self.qmatrix.items

    @property
    def implied(self) -> BoolArray:
        """(attributes, attributes): at [k, l], whether whoever holds k holds l."""
        return implications(self.states)

    @property
    def parts(self) -> list[list[int]]:
        """The items of each part that a paper takes or leaves: a passage, or an item that has none."""
        return self.passages.parts(self.items)

    def truth(self, version: int = 0) -> Truth:
        shares, success = self.shares[version], self.success[version]
        return Truth(
            self.qmatrix, self.space.states, shares / shares.sum(), success, self.categories, self.passages
        )

    def select(self, items: Sequence[str]) -> Self:
        success = self.success[:, self.item_steps.rows(items)]
        return replace(
            self, qmatrix=self.qmatrix.select(items), success=success, passages=self._passages(items, {})
        )

    def with_passages(self, stated: Mapping[str, str], donors: "Bank") -> Self:
        """Puts these items in these passages. One without a calibrated effect gets the donors' usual one."""
        usual = fmean(donors.passages.effects.values() or [USUAL_EFFECT])
        return replace(self, passages=self._passages(self.items, stated, usual))

    def _passages(
        self, items: Sequence[str], stated: Mapping[str, str], usual: float = USUAL_EFFECT
    ) -> Passages:
        """An effect goes with the items on which it was calibrated, whatever their passage is now called."""
        old, new = self.passages, Passages.among(items, {**self.passages.of_item, **stated}, usual)
        known = {
            new.of_item[item]: old.effects[old.of_item[item]] for item in new.of_item if item in old.of_item
        }
        return Passages(new.of_item, {**new.effects, **known})

    def __add__(self, other: "Bank") -> Self:
        """The items of both banks, which must have the same points. Passages of one name become one."""
        ours, theirs = self.qmatrix, other.qmatrix
        entries, by_step = np.vstack([ours.entries, theirs.entries]), {**ours.by_step, **theirs.by_step}
        return replace(
            self,
            qmatrix=QMatrix(
                ours.items + theirs.items, ours.attributes, entries, by_step, {**ours.mended, **theirs.mended}
            ),
            success=np.concatenate([self.success, other.success], axis=1),
            categories={**self.categories, **other.categories},
            passages=Passages(
                {**self.passages.of_item, **other.passages.of_item},
                {**other.passages.effects, **self.passages.effects},
            ),
        )

    def joined(self, other: "Bank", names: Mapping[str, str], year: str = "other") -> Self:
        """Adds the items of a linked year under new `names`, with their success at its nearest points.

        An item is left out if it is undefined in some of our states, or was calibrated by the other model.
        A passage comes whole or not at all, and has the `year` after its name.
        """
        if other.mastery_model != self.mastery_model:
            return self
        ours, theirs = self.qmatrix.attributes, other.qmatrix.attributes
        same = np.array(theirs)[:, None] == np.array(ours)
        kept: dict[str, FloatArray] = {}
        for item, row in zip(other.items, other.qmatrix.working.entries, strict=True):
            if item in names and same[row].any(axis=1).all():
                gaps, nearest = KDTree(other.space.skills[:, row]).query(self.space.skills @ same[row].T)
                if self.mastery_model == "graded" or not gaps.any():
                    kept[item] = other.success[:, other.item_steps.spans[item]][..., nearest]
        parts = ([other.items[item] for item in part] for part in other.parts)
        broken = {item for part in parts if not kept.keys() >= set(part) for item in part}
        if not (kept := {item: success for item, success in kept.items() if item not in broken}):
            return self
        q = other.qmatrix.select(list(kept)).mapped(ours, same)
        by_step, mended = ({names[item]: own[item] for item in own} for own in (q.by_step, q.mended))
        renamed = QMatrix(tuple(names[item] for item in kept), ours, q.entries, by_step, mended)
        categories = {names[item]: other.categories[item] for item in kept}
        success = np.concatenate(list(kept.values()), axis=1)
        own = other.select(list(kept)).passages
        titles = {passage: self._title(passage, year) for passage in own.effects}
        passages = Passages(
            {names[item]: titles[passage] for item, passage in own.of_item.items()},
            {titles[passage]: effect for passage, effect in own.effects.items()},
        )
        return self + replace(
            self, qmatrix=renamed, success=success, categories=categories, passages=passages
        )

    def _title(self, passage: str, year: str) -> str:
        title = f"{passage} ({year})"
        return self._title(title, year) if title in self.passages.effects else title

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
            held, like = self.space.skills[:, row].mean(axis=1), np.flatnonzero(gaps == gaps.min()).tolist()
            curves = np.array([np.interp(held, *self._curve(step, required[step])) for step in like])
            success.append([curves.mean(axis=0), *rng.choice(curves, VERSIONS - 1)])
        return replace(
            self,
            qmatrix=questions,
            success=np.swapaxes(success, 0, 1),
            categories=categories,
            passages=Passages(),
        )

    def _curve(self, step: int, required: BoolArray) -> tuple[FloatArray, FloatArray]:
        """A step's mean success as a function of how far a student holds its attributes, on average."""
        held = self.space.skills[:, required].mean(axis=1)
        _, bins, sizes = np.unique(np.round(held / BIN), return_inverse=True, return_counts=True)
        return np.bincount(bins, held) / sizes, np.bincount(bins, self.success[0, step]) / sizes
