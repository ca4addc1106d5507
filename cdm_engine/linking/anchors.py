"""Two cohorts' answers to the items that they share, on the steps that both papers can tell apart."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.data.categories import Categories
from cdm_engine.data.coding import MISSING
from cdm_engine.data.patterns import Patterns, pool_scores
from cdm_engine.data.qmatrix import QMatrix
from cdm_engine.data.survey import Sampled, Sampling
from cdm_engine.inference.conditional import posterior_mode
from cdm_engine.inference.diagnosis import fit_posterior
from cdm_engine.inference.invariance import ItemMoves
from cdm_engine.inference.posterior import Posterior
from cdm_engine.inference.tilts import Tilt, affordable
from cdm_engine.linking.factors import shown_skills
from cdm_engine.linking.results import Link
from cdm_engine.model.ability import Fit2PL
from cdm_engine.model.fit import Fit
from cdm_engine.model.items import HIGHEST, LOWEST
from cdm_engine.model.space import LatentModel, LatentSpace

WIDE = 0.2  # by judgement: a point fit's attribute is undetermined if its interval for mastery is wider
CALIBRATING = 5000  # students, by judgement: screening refits the anchors, so a rough model serves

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
        """Half the width of each attribute's interval."""
        low, high = self.posterior.intervals()[:2] if self.mastery_range is None else self.mastery_range
        return dict(zip(self.attributes, ((high - low) / 2).tolist(), strict=True))

    @cached_property
    def students(self) -> Sampled:
        if self.patterns is None:
            raise ValueError("Only the earlier cohort's answers may be unknown.")
        return Sampled(self.patterns, self.sampling or Sampling.of(self.patterns))

    def on(self, items: Iterable[str]) -> Sampled:
        """Its answers to these items alone."""
        return self.students.on(self.abilities.categories_of(items))

    def affordable(self, space: LatentSpace) -> "Calibration":
        if self.patterns is None:
            return self
        patterns, sampling = affordable(self.students, space)
        return replace(self, patterns=patterns, sampling=sampling)

    def required(self, item: str) -> list[set[str]]:
        """The attributes that each step of the item requires in the model."""
        fit = self.posterior.fit
        return [set(compress(self.attributes, fit.required[row])) for row in fit.item_steps.spans[item]]

    def stated(self, item: str, categories: Categories) -> list[set[str]]:
        """The attributes that the board states for each of the item's steps, in these categories."""
        rows = self.posterior.fit.qmatrix.stated.select([item]).step_rows({item: categories})
        return [set(compress(self.attributes, row)) for row in rows]


@dataclass(frozen=True, eq=False)
class Anchors:
    before: Calibration
    after: Calibration
    names: Mapping[str, str]  # the earlier name, by the later
    is_fitted_to_later: bool = False  # whether `before.fit` comes from the later cohort's answers

    @cached_property
    def steps(self) -> dict[str, Steps]:
        """The common steps of each anchor that has any."""
        ours, theirs = self.before.abilities.categories, self.after.abilities.categories
        return {b: both for b, a in self.names.items() if (both := common_steps(ours[a], theirs[b]))}

    def only(self, items: Iterable[str]) -> "Anchors":
        return replace(self, names={item: self.names[item] for item in items})

    def is_recoded(self, item: str) -> bool:
        """Whether the two years' Q-matrices state different attributes for this anchor."""
        if not (self.before.determined and self.after.fit):
            return False
        first, second = self.steps[item]
        return self.before.stated(self.names[item], first) != self.after.stated(item, second)

    def is_pooled_alike(self, item: str) -> bool:
        """Whether both years' models have just the anchor's common steps."""
        own = self.before.abilities.categories[self.names[item]], self.after.abilities.categories[item]
        return all(whole.cuts == common.cuts for whole, common in zip(own, self.steps[item], strict=True))

    @cached_property
    def earlier_students(self) -> Sampled:
        """The earlier cohort's answers to the anchors, on their common steps."""
        return self.before.students.on({a: self.steps[b][0] for b, a in self.names.items()})

    @cached_property
    def later_students(self) -> Sampled:
        return self.after.students.on({b: self.steps[b][1] for b in self.names})

    @property
    def ability_model(self) -> LatentModel:
        """The earlier cohort's, on the anchors' common steps."""
        fit = self.before.abilities
        return self._model(fit, fit.space, fit.success)

    @cached_property
    def skills_space(self) -> LatentSpace:
        """A tilt of discrete states acts only on the attributes that some anchor requires."""
        posterior = self.before.posterior
        if posterior.mastery_model == "discrete":
            return posterior.space.along(np.asarray(self.required.any(axis=0)))
        return posterior.covering(
            self.later_students, lambda space: self._model(posterior.fit, space, posterior.success_on(space))
        )

    def skills_model(self, n_draws: int = 0) -> LatentModel:
        """The earlier cohort's diagnostic model, on the anchors' common steps."""
        posterior, space = self.before.posterior, self.skills_space
        tables = [self._success(posterior.fit, each) for each in posterior.success_draws(space, n_draws)]
        return self._model(posterior.fit, space, posterior.success_on(space))._replace(success_draws=tables)

    @cached_property
    def for_skills(self) -> "Anchors":
        """These anchors, with each cohort thinned to as many students as the diagnostic model can afford."""
        space = self.before.posterior.space
        return replace(self, before=self.before.affordable(space), after=self.after.affordable(space))

    @property
    def required(self) -> BoolArray:
        """(anchors, the earlier cohort's attributes)"""
        return self.before.posterior.fit.qmatrix.working.select(list(self.names.values())).entries

    def on_shown_skills(self) -> "Anchors":
        """For a link without a Q-matrix, gives the earlier cohort a model of the skills that anchors show.

        Its own answers serve best, since an anchor that leaked to some students goes with any other that did.
        If they are unknown the later answers serve, and the earlier cohort enters by its margins alone.
        """
        before = replace(self.before, fit=None, mastery_range=None)
        swapped = Anchors(self.after, self.before, {a: b for b, a in self.names.items()})
        known = self if before.patterns else swapped
        students = known.earlier_students
        if not (required := shown_skills(students, known.ability_model)).any():
            return replace(self, before=before)
        sample = students.thinned(CALIBRATING)
        patterns, sampling = sample if sample.patterns.answered.all() else students
        patterns = patterns if before.patterns else self._as_earlier(patterns)
        posterior = fit_posterior(patterns, QMatrix.of(required, patterns.items), sampling=sampling, draws=1)
        fitted = replace(before, fit=posterior)
        return replace(self, before=fitted, is_fitted_to_later=not before.patterns).for_skills

    def earlier_moves(self, model: LatentModel) -> ItemMoves | int:
        """The first set of an `InvarianceTest` under this model.

        Margins cannot tell a slope from a shift, unless the two are orthogonal in their own population.
        """
        if self.before.patterns:
            return ItemMoves(Tilt(model, self.earlier_students))
        if not self.is_fitted_to_later:
            return self.before.abilities.n_students
        tilt = Tilt(model, self._earlier_margins())
        space = replace(model.space, weights=tilt.weights(posterior_mode(tilt, np.zeros(tilt.size))))
        return ItemMoves(replace(tilt, model=model._replace(space=space)))

    def _as_earlier(self, later: Patterns) -> Patterns:
        """The later answers to the anchors, under their earlier names and marks."""
        categories = {a: self.steps[b][0] for b, a in self.names.items()}
        passages = {self.names[b]: passage for b, passage in later.passages.items() if b in self.names}
        return replace(later, items=tuple(categories), categories=categories, passages=passages)

    def _earlier_margins(self) -> Sampled:
        """Students who each answer one anchor, and fill its categories as the earlier cohort did.

        The ability model keeps those shares whatever the skills are. Booklets are taken to be the later ones.
        """
        like = self._as_earlier(self.later_students.patterns)
        model, steps = self.ability_model, like.item_steps
        items = np.repeat(np.arange(len(like.items)), steps.counts + 1)
        answers = np.full((len(items), len(like.items)), MISSING, np.int8)
        answers[np.arange(len(items)), items] = np.concatenate([np.arange(n + 1) for n in steps.counts])
        given = like.answered / like.weights.sum() * self.before.abilities.n_students
        counts = given[items] * (steps.per_category(model.success) @ model.space.weights)
        margins = pool_scores(like.items, answers, None, counts, like.categories)
        return Sampled(margins, Sampling.of(margins))

    def _model(self, fit: Fit | Fit2PL, space: LatentSpace, success: FloatArray) -> LatentModel:
        return LatentModel(space, self._success(fit, success), (), fit.passages.on(self.names.values()))

    def _success(self, fit: Fit | Fit2PL, success: FloatArray) -> FloatArray:
        """The anchors' rows of a table that has all the steps of this earlier fit."""
        return np.vstack(
            [
                _regrouped(success[fit.item_steps.spans[a]], fit.categories[a], self.steps[b][0])
                for b, a in self.names.items()
            ]
        )


def common_steps(before: Categories, after: Categories) -> Steps | None:
    """The steps that both years can tell apart. Marks that differ by a factor are the same answers."""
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
