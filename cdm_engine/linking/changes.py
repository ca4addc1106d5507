"""Changes in mastery, in state shares and in ability."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress

import numpy as np
from scipy.special import expit, logit

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.data.states import find_states
from cdm_engine.data.survey import Z
from cdm_engine.findings import reason
from cdm_engine.linking.anchors import Anchors
from cdm_engine.linking.movement import Movement
from cdm_engine.linking.results import AttributeChange, Change, Scale

# All by judgement
FEW_ANCHORS = 3  # an attribute with fewer is linked with a caution, since one that drifts may go unseen
MOST_STATES = 4096  # the commonest, whose changes are given
ITEM_DRAWS, DRAWS = 32, 500  # of the standard's items, each of which costs an E-step; and of a change
MOST_PRIOR_PART = 0.5  # of a change's variance, for the anchors to identify it
SLIGHT = 0.01  # a standard deviation of a change that may be left to the prior in any case

Totals = Callable[[FloatArray], FloatArray]  # shares of a cohort, from its weights


def _difference(totals: Totals, first: FloatArray, second: FloatArray) -> FloatArray:
    return totals(second) - totals(first)


def ability_scale(anchors: Anchors, heterogeneity: float) -> Scale | None:
    model = anchors.before.abilities

    def standardised(*shares: FloatArray) -> FloatArray:
        means, squares = (np.array(shares) @ model.nodes**power for power in (1, 2))
        deviations = np.sqrt(squares - means**2)
        return np.array([(means[1] - means[0]) / deviations[0], np.log(deviations[1] / deviations[0])])

    movement = Movement(anchors, model, model.success, anchors.ability_model, heterogeneity)
    if not movement.converged:
        return None
    mean, log_deviation = movement.value(standardised).tolist()
    sampling, _, linking, shared = movement.errors(standardised, lambda a, b: a @ b.T)
    return Scale(mean, float(np.exp(log_deviation)), sampling.tolist(), linking.tolist(), shared.tolist())


@dataclass(frozen=True, eq=False)
class SkillChanges:
    anchors: Anchors  # the stable ones
    heterogeneity: float
    names: Sequence[str]  # the attributes that both papers have

    @cached_property
    def attributes(self) -> list[AttributeChange]:
        before = self.anchors.before
        # A linked year starts from its anchors' estimate, lest small gaps from the published one add up.
        linked = {
            each.attribute: each.estimate.after
            for each in (before.link.determined if before.link else ())
            if each.estimate
        }
        starts = dict(zip(before.attributes, before.posterior.mastery, strict=True)) | linked
        found = self._of_totals(self._mastery, np.array([starts[name] for name in self.names]))
        return [self._with_reason(*each) for each in zip(self.names, *found, strict=True)]

    @property
    def states(self) -> dict[str, Change]:
        """The change in each state's share. A state counts the attributes whose change is determined."""
        before, after = self.anchors.before, self.anchors.after
        if not (kept := [each.attribute for each in self.attributes if each.estimate and each.is_determined]):
            return {}
        fit, columns = before.posterior.fit, [before.attributes.index(name) for name in kept]
        merged, of_state = np.unique(fit.states[:, columns], axis=0, return_inverse=True)
        of_point = of_state[find_states(self.anchors.skills_space.states, fit.states)]
        shares, measured = np.bincount(of_state, fit.shares).astype(float), np.unique(of_point)
        shown = np.sort(measured[np.argsort(-shares[measured], kind="stable")[:MOST_STATES]])
        labels = np.full((len(shown), len(after.attributes)), "-")
        labels[:, [after.attributes.index(name) for name in kept]] = merged[shown].astype(int)
        changes, _ = self._of_totals(
            lambda weights: np.bincount(of_point, weights)[shown].astype(float), shares[shown]
        )
        return dict(zip(map("".join, labels), changes, strict=True))

    @cached_property
    def movement(self) -> Movement:
        """The items' errors move both cohorts almost alike, which only both cohorts' answers can show."""
        before = self.anchors.before
        model = self.anchors.skills_model(ITEM_DRAWS if before.patterns else 0)
        success = before.posterior.success_on(model.space)
        return Movement(self.anchors, before.posterior.fit, success, model, self.heterogeneity)

    @property
    def error_draws(self) -> dict[str, list[float]]:
        """Joint draws of the error in each attribute's change."""
        draws = self.movement.error_draws(partial(_difference, self._mastery), DRAWS)
        return dict(zip(self.names, draws.T.tolist(), strict=True))

    def _mastery(self, weights: FloatArray) -> FloatArray:
        columns = [self.anchors.before.attributes.index(name) for name in self.names]
        return self.anchors.skills_space.mastery(weights)[columns]

    def _of_totals(self, totals: Totals, starts: FloatArray) -> tuple[list[Change], BoolArray]:
        """Each total of states moves by the anchors' log odds ratio. Also gives which they identify."""
        published = starts.clip(0, 1)

        def later(first: FloatArray, second: FloatArray) -> FloatArray:
            odds = logit(np.clip([published, totals(second), totals(first)], 1e-9, 1 - 1e-9))
            return np.asarray(published + (expit(odds[0] + (odds[1] - odds[2])) - expit(odds[0]))).clip(0, 1)

        sampling, prior, linking, shared = self.movement.errors(partial(_difference, totals))
        figures = np.transpose([published, self.movement.value(later), sampling, linking, shared]).tolist()
        return [Change(*each) for each in figures], prior <= np.maximum(MOST_PRIOR_PART * sampling, SLIGHT**2)

    def _with_reason(self, name: str, change: Change, is_identified: bool) -> AttributeChange:
        before, after = self.anchors.before, self.anchors.after
        if not (anchors := self._count(name)):
            return AttributeChange(name, 0, None, reason("linking.no_stable_anchor", attribute=name))
        is_all_anchors = anchors == after.posterior.fit.qmatrix.entries[:, after.attributes.index(name)].sum()
        if is_identified and name in before.determined and (is_all_anchors or name in after.determined):
            caution = reason("linking.few_anchors", attribute=name, n=anchors)
            return AttributeChange(name, anchors, change, caution if anchors < FEW_ANCHORS else None)
        own_errors = ((before.half_widths[name] + after.half_widths[name]) / Z) ** 2
        why = reason("linking.poorly_determined", attribute=name)
        return AttributeChange(
            name, anchors, replace(change, sampling=change.sampling + own_errors), why, False
        )

    def _count(self, name: str) -> int:
        return sum(name in required for required in self._required)

    @cached_property
    def _required(self) -> list[set[str]]:
        qmatrix = self.anchors.after.posterior.fit.qmatrix
        return [
            set(compress(qmatrix.attributes, row)) for row in qmatrix.select(list(self.anchors.names)).entries
        ]
