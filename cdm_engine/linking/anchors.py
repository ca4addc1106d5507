"""Two cohorts' answers to the items that they share, on the steps that both papers can tell apart."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from cdm_engine.arrays import FloatArray
from cdm_engine.data.categories import Categories
from cdm_engine.data.patterns import Patterns
from cdm_engine.data.survey import Sampled, Sampling
from cdm_engine.inference.posterior import Posterior
from cdm_engine.inference.tilts import Tilt
from cdm_engine.linking.results import Link
from cdm_engine.model.ability import Fit2PL
from cdm_engine.model.fit import Fit
from cdm_engine.model.items import HIGHEST, LOWEST

WIDE = 0.2  # an interval for mastery beyond this leaves the attribute of a point fit undetermined

Steps = tuple[Categories, Categories]  # an anchor's categories in the earlier and in the later year


@dataclass(frozen=True, eq=False)
class Calibration:
    """One cohort, as it was analysed."""

    patterns: Patterns | None  # the earlier cohort's may be unknown
    fit: Posterior | Fit | None  # monotone; None without a Q-matrix
    abilities: Fit2PL
    mastery_range: FloatArray | None = None  # (2, attributes) the ends of the intervals, which a point lacks
    sampling: Sampling | None = None
    link: Link | None = None  # to the cohort before it

    @cached_property
    def posterior(self) -> Posterior:
        if self.fit is None:
            raise ValueError("This cohort has no diagnostic model.")
        return Posterior.of(
            self.fit, None if self.mastery_range is None else np.ptp(self.mastery_range, 0) <= WIDE
        )

    @property
    def attributes(self) -> tuple[str, ...]:
        return self.posterior.fit.qmatrix.attributes if self.fit else ()

    @cached_property
    def determined(self) -> set[str]:
        return set(compress(self.attributes, self.posterior.is_determined)) if self.fit else set()

    @cached_property
    def half_widths(self) -> dict[str, float]:
        """Of each attribute's interval."""
        low, high = self.posterior.intervals()[:2] if self.mastery_range is None else self.mastery_range
        return dict(zip(self.attributes, ((high - low) / 2).tolist(), strict=True))

    @cached_property
    def students(self) -> Sampled:
        if self.patterns is None:
            raise ValueError("Only the earlier cohort's answers may be unknown.")
        return Sampled(self.patterns, self.sampling or Sampling.of(self.patterns))

    def required(self, item: str, categories: Categories | None = None) -> list[set[str]]:
        """Per step."""
        fit = self.posterior.fit
        rows = fit.qmatrix.select([item]).step_rows({item: categories or fit.categories[item]})
        return [set(compress(self.attributes, row)) for row in rows]


@dataclass(frozen=True, eq=False)
class Anchors:
    before: Calibration
    after: Calibration
    names: Mapping[str, str]  # the earlier name, by the later

    @cached_property
    def steps(self) -> dict[str, Steps]:
        """Of those that have a step in common."""
        ours, theirs = self.before.abilities.categories, self.after.abilities.categories
        return {b: both for b, a in self.names.items() if (both := common_steps(ours[a], theirs[b]))}

    def only(self, items: Iterable[str]) -> "Anchors":
        return replace(self, names={item: self.names[item] for item in items})

    def is_recoded(self, item: str) -> bool:
        if not (self.before.determined and self.after.fit):
            return False
        first, second = self.steps[item]
        return self.before.required(self.names[item], first) != self.after.required(item, second)

    def is_pooled_alike(self, item: str) -> bool:
        own = self.before.abilities.categories[self.names[item]], self.after.abilities.categories[item]
        return all(whole.cuts == common.cuts for whole, common in zip(own, self.steps[item], strict=True))

    def success(self, model: Fit | Fit2PL, success: FloatArray | None = None) -> FloatArray:
        """The anchors' rows of one of the earlier cohort's models, or of a draw of it."""
        rows = model.success if success is None else success
        return np.vstack(
            [
                _regrouped(rows[model.item_steps.spans[a]], model.categories[a], self.steps[b][0])
                for b, a in self.names.items()
            ]
        )

    def tilt(self, side: int, model: Fit | Fit2PL, features: FloatArray, shifts_items: bool = False) -> Tilt:
        """The earlier cohort's model, moved to the anchors' answers of that year (0) or the later (1)."""
        students = (self.before, self.after)[side].students
        answers = students.on({(a, b)[side]: self.steps[b][side] for b, a in self.names.items()})
        return Tilt(answers, self.success(model), model.shares, features, shifts_items)


def common_steps(before: Categories, after: Categories) -> Steps | None:
    """Marks that are those of the other year times a constant stand for the same answers."""
    ours, theirs = np.array(before.marks), np.array(after.marks)
    if len(ours) == len(theirs) > 1 and np.allclose(ours * theirs[-1], theirs * ours[-1], rtol=1e-3):
        places = [h for h, mark in enumerate(ours) if mark in before.cuts and theirs[h] in after.cuts]
        first, second = (replace(each, cuts=tuple(each.marks[h] for h in places)) for each in (before, after))
        return (first, second) if places else None
    shared = Categories.shared([before, after])
    return (shared, shared) if shared else None


def _regrouped(success: FloatArray, old: Categories, new: Categories) -> FloatArray:
    """(new steps, states), with the same chance of reaching each cut."""
    if old.cuts == new.cuts:
        return success
    at_least = np.vstack([np.ones(success.shape[1]), success.cumprod(axis=0), np.zeros(success.shape[1])])
    reached = at_least[np.searchsorted(new(old.floors), np.arange(new.n_steps + 1))]
    return np.asarray(reached[1:] / reached[:-1].clip(LOWEST**2)).clip(LOWEST, HIGHEST)
