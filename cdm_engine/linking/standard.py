"""A linked cohort's models on the earlier cohort's standard, with its stable anchors' parameters held.

The diagnostic posterior is put on the standard in four steps:
1. The anchors take the standard's draws.
2. Mastery takes the link's estimate, with draws that hold the standard's error and the link's.
3. The other items and the state shares are fitted again, with mastery held at that estimate.
4. The students' prior is tilted until their probabilities average to it.

On a graded standard only step 2 applies. `graded.py` then fits the cohort, and places it about the cuts.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import least_squares
from scipy.special import expit, logit

from cdm_engine.arrays import BoolArray, FloatArray, IntArray, forward_differences, ratio, resampled
from cdm_engine.data.patterns import Patterns
from cdm_engine.data.qmatrix import QMatrix
from cdm_engine.data.states import normalised, raked
from cdm_engine.estimation.optimiser import ProgressCallback
from cdm_engine.inference.conditional import posterior_mode
from cdm_engine.inference.diagnosis import may_be_graded
from cdm_engine.inference.graded_posterior import GradedPosterior
from cdm_engine.inference.intervals import around
from cdm_engine.inference.posterior import Posterior
from cdm_engine.inference.sampling import draw_discrete
from cdm_engine.inference.tilts import Tilt
from cdm_engine.kernel.estep import expect, lumped
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.linking.anchors import Anchors, Calibration
from cdm_engine.linking.graded import on_graded_standard
from cdm_engine.linking.results import Change, Link
from cdm_engine.model.ability import Fit2PL
from cdm_engine.model.items import HIGHEST, LOWEST
from cdm_engine.model.space import LatentSpace

# Prior standard deviations, by judgement, of a new step's shift in log odds and of its log stretch
RESCALING_SCALES = np.array([1.0, 0.3])
PENALTY = 1000  # the penalty that holds mastery is this many times the cohort's binomial information
# Floors, by judgement, on two variances that are found by subtraction, as parts of the change's variance
LEAST_OF_MASTERY, LEAST_OF_MEASUREMENT = 0.25, 0.1
# Step 4's tilt has a Cauchy prior. Its scale in log odds is this many times the students' mean p (1 - p):
# about 0.4 where states are clear-cut, and 2 where they are not. The factor was set by judgement, and
# `python -m benchmarks linking` measures the gap that it leaves.
TILT_SCALE = 30


def abilities_on_standard(before: Calibration, after: Calibration, link: Link) -> Fit2PL:
    """The later ability model in the standard's units. Items that are no anchors keep their own curves."""
    own, base = after.abilities, before.abilities
    if link.scale is None:
        return own
    mean, deviation = base.means + base.deviations * link.scale.mean, base.deviations * link.scale.deviation
    discrimination = own.discrimination * own.deviations / deviation
    intercept = (
        own.intercept + (own.discrimination * own.means - discrimination * mean)[own.item_steps.owners]
    )
    for item, earlier in _held(before, after, link).items():
        parameters = base.parameters(earlier)
        discrimination[own.items.index(item)] = parameters[0]
        intercept[own.item_steps.spans[item]] = parameters[1:]
    moved = replace(own, discrimination=discrimination, intercept=intercept, means=mean, deviations=deviation)
    found = expect(after.students.patterns, moved.success, moved.shares, own.passages.on(own.items))
    return replace(moved, deviance=-2 * found.log_likelihood)


def on_standard(
    before: Calibration,
    after: Calibration,
    link: Link,
    seed: int = 0,
    progress: ProgressCallback | None = None,
) -> Posterior:
    """A posterior whose students' probabilities average to the linked mastery, within the link's error.

    It is of the standard's model, unless that is graded and this cohort's has a hierarchy or a reduced model.
    An attribute whose change is not determined keeps the cohort's own scale, if the cohort determines it.
    """
    if not link.determined:
        return after.posterior
    own, base = after.posterior, before.posterior
    qmatrix = _with_standard_rows(before, after, link)
    is_other_model = own.mastery_model == "graded" and base.mastery_model == "discrete"
    if is_other_model or len(qmatrix.mended) > len(own.fit.qmatrix.mended):
        own = replace(
            draw_discrete(after.students, replace(own.fit, qmatrix=qmatrix), seed=seed, progress=progress),
            is_determined=own.is_determined,
        )
        after = replace(after, fit=own)
    changes = {
        each.attribute: each.estimate
        for each in link.attributes
        if each.estimate and (each.is_determined or each.attribute not in after.determined)
    }
    held = {
        b: a
        for b, a in _held(before, after, link).items()
        if after.required(b) == before.required(a) and set().union(*after.required(b)) <= set(changes)
    }
    target, errors = own.mastery.copy(), np.ones(len(own.mastery))
    for name, change in changes.items():
        k = after.attributes.index(name)
        target[k], errors[k] = change.after, _measurement_error(change, before, after)
    is_determined = own.is_determined | np.isin(
        after.attributes, [each.attribute for each in link.determined]
    )
    is_determined &= qmatrix.holds_together
    posterior = _with_linked_mastery(replace(own, is_determined=is_determined), before, link, changes)
    if isinstance(base, GradedPosterior):
        if may_be_graded(own.fit):
            return on_graded_standard(
                base, posterior, after.students, held, list(changes), target, seed, progress
            )
        held = {}  # a graded item has no success of its own in a state
    with single_threaded_blas():
        posterior = _with_anchors(before, replace(after, fit=posterior), held)
        posterior = _refitted(posterior, after, ~np.isin(own.fit.items, list(held)), target)
        return _averaging_to(after.students.patterns, posterior, target, errors)


def _with_standard_rows(before: Calibration, after: Calibration, link: Link) -> QMatrix:
    """The later Q-matrix, whose anchors keep the rows that the standard mended, unless it mends them itself.

    A class is too small to find them again, and an anchor's parameters can only be held on the same row.
    """
    ours, theirs = after.posterior.fit.qmatrix, before.posterior.fit.qmatrix
    is_same = np.array(theirs.attributes)[:, None] == np.array(ours.attributes)
    kept = {
        b: rows @ is_same
        for b, a in _held(before, after, link).items()
        if (rows := theirs.mended.get(a)) is not None
        and len(rows) == len(ours.select([b]).rows)
        and (rows @ is_same).sum() == rows.sum()
    }
    return replace(ours, mended={**kept, **ours.mended})


def _measurement_error(change: Change, before: Calibration, after: Calibration) -> float:
    """The part of a link's standard error that would be gone if every student's state were seen."""
    sides = (change.before, before.abilities), (change.after, after.abilities)
    binomial = sum(share * (1 - share) / model.n_students for share, model in sides)
    return float(np.sqrt(max(change.variance - binomial, LEAST_OF_MEASUREMENT * change.variance, 1e-10)))


def _held(before: Calibration, after: Calibration, link: Link) -> dict[str, str]:
    anchors = Anchors(before, after, link.stable)
    return {b: a for b, a in anchors.names.items() if anchors.is_pooled_alike(b)}


def _with_anchors(before: Calibration, after: Calibration, held: dict[str, str]) -> Posterior:
    """The later posterior, in which the held items' cells have the standard's draws."""
    own, base = after.posterior, before.posterior
    cells, success, first = own.cells.copy(), own.fit.success.copy(), own.cell_draws.shape[1]
    rows = own.fit.item_steps.rows(held), base.fit.item_steps.rows(held.values())
    for ours, theirs in zip(*rows, strict=True):
        columns = [
            before.attributes.index(name) for name in np.array(after.attributes)[own.fit.required[ours]]
        ]
        alike = _nearest(own.fit.states[:, own.fit.required[ours]], base.fit.states[:, columns])
        cells[ours], success[ours] = first + base.cells[theirs, alike], base.fit.success[theirs, alike]
    draws = np.hstack([own.cell_draws, base.draws(len(own.cell_draws)).probabilities])
    return replace(own, fit=replace(own.fit, success=success), cells=cells, cell_draws=draws)


def _nearest(wanted: BoolArray, states: BoolArray) -> IntArray:
    """For each wanted state, the row of `states` that differs from it in fewest attributes."""
    groups, of_state = np.unique(wanted, axis=0, return_inverse=True)
    return np.array([(states != group).sum(axis=1).argmin() for group in groups])[of_state]


def _with_linked_mastery(
    posterior: Posterior, before: Calibration, link: Link, changes: dict[str, Change]
) -> Posterior:
    """A draw of linked mastery is a draw of the standard's plus a draw of the change.

    Chance in the earlier cohort raises the first and lowers the second, with covariance -c. So the change is
    drawn given the standard's error e: its mean is -c e / var(e), and its variance is less by c² / var(e).
    """
    draws, inflation, prior_part = (
        each.copy() for each in (posterior.mastery_draws, posterior.inflation, posterior.prior_part)
    )
    standard_errors = before.posterior.marginals.errors(len(draws))
    for name, change in changes.items():
        ours, theirs = posterior.fit.qmatrix.attributes.index(name), before.attributes.index(name)
        earlier = standard_errors[:, theirs]
        cancelled = change.shared / max(earlier.var(), change.shared, 1e-12)
        variance = max(change.variance - cancelled * change.shared, LEAST_OF_MASTERY * change.variance)
        of_change = resampled(np.array(link.error_draws[name]), len(draws))
        errors = (1 - cancelled) * earlier + of_change * np.sqrt(
            ratio(np.array(variance), of_change.var(), 0)
        )
        draws[:, ours] = around(np.clip(change.after, LOWEST, HIGHEST), errors)
        inflation[ours], prior_part[ours] = 1, before.posterior.prior_part[theirs]
    return replace(posterior, mastery_draws=draws, inflation=inflation, prior_part=prior_part)


@dataclass(frozen=True, eq=False)
class Rescaling:
    """A `Population` whose coefficients are a tilt, then a shift and a stretch of each new step's log odds.

    A step's successes keep their order. A quadratic penalty holds mastery where the tilt starts.
    """

    tilt: Tilt
    is_new: BoolArray  # (steps,)

    @property
    def size(self) -> int:
        return self.tilt.size + 2 * int(self.is_new.sum())

    def shifts_and_stretches(self, z: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Each step's shift and stretch, as (steps, 1) columns."""
        coefficients = np.zeros((len(self.is_new), 2))
        coefficients[self.is_new] = RESCALING_SCALES * z[self.tilt.size :].reshape(-1, 2)
        return coefficients[:, :1], np.exp(coefficients[:, 1:])

    def success(self, z: FloatArray) -> FloatArray:
        shift, stretch = self.shifts_and_stretches(z)
        return np.asarray(expit(shift + stretch * self._logits)).clip(LOWEST, HIGHEST)

    def at(self, z: FloatArray) -> tuple[float, FloatArray]:
        success, weights = self.success(z), self.tilt.weights(z[: self.tilt.size])
        found = self.tilt.estep(success, weights)
        space = self.tilt.model.space
        power = self.tilt.students.power
        in_steps = power * self._jacobian(z) @ (found.right - found.reached * success)[self.is_new, :, None]
        gap = (weights - space.weights) @ space.states
        in_tilt = self.tilt.gradient(found.students, weights) - space.mastery_jacobian(weights).T @ (
            self._penalty * gap
        )
        return float(power * found.log_likelihood - self._penalty @ gap**2 / 2), np.append(in_tilt, in_steps)

    def rough_information(self, z: FloatArray) -> FloatArray:
        """The information if every student's state were seen, and the penalty's."""
        success, weights = self.success(z), self.tilt.weights(z[: self.tilt.size])
        students, in_mastery = self.tilt.students, self.tilt.model.space.mastery_jacobian(weights).T
        of_tilt = self.tilt.complete_information(weights) + in_mastery * self._penalty @ in_mastery.T
        variances = students.power * self.tilt.estep(success, weights).reached * success * (1 - success)
        jacobian = self._jacobian(z)
        return np.asarray(block_diag(of_tilt, *(jacobian * variances[self.is_new, None]) @ jacobian.mT))

    @cached_property
    def _logits(self) -> FloatArray:
        return np.asarray(logit(self.tilt.model.success.clip(LOWEST, HIGHEST)))

    @cached_property
    def _penalty(self) -> FloatArray:
        mastery = self.tilt.model.space.weights @ self.tilt.model.space.states
        return np.asarray(PENALTY * self.tilt.students.effective_size / (mastery * (1 - mastery) + LOWEST))

    def _jacobian(self, z: FloatArray) -> FloatArray:
        """(new steps, 2, states): the derivatives of the log odds."""
        stretched = (self.shifts_and_stretches(z)[1] * self._logits)[self.is_new]
        return np.asarray(np.stack([np.ones_like(stretched), stretched], axis=1) * RESCALING_SCALES[:, None])


def _refitted(posterior: Posterior, after: Calibration, is_new: BoolArray, target: FloatArray) -> Posterior:
    """With the new items and the shares at their mode given this mastery. Their draws move with them."""
    fit, students = posterior.fit, after.students.on(posterior.fit.categories)
    space = LatentSpace.of_states(fit.states, raked(fit.shares, fit.states, target))
    rescaling = Rescaling(
        Tilt(fit.on(students.patterns)._replace(space=space), students), is_new[fit.item_steps.owners]
    )
    z = posterior_mode(rescaling, np.zeros(rescaling.size))
    shares = space.tilted(z[: rescaling.tilt.size])
    used, firsts, cells = np.unique(posterior.cells, return_index=True, return_inverse=True)
    shift, stretch = (each[firsts // len(shares), 0] for each in rescaling.shifts_and_stretches(z))
    share_draws = posterior.share_draws * shares / fit.shares.clip(1e-300)
    mastery_draws = resampled(posterior.mastery_draws, len(share_draws))[:, posterior.is_determined]
    return replace(
        posterior,
        fit=replace(fit, success=rescaling.success(z)),
        cells=cells.reshape(fit.success.shape).astype(np.int32),
        cell_draws=expit(shift + stretch * logit(posterior.cell_draws[:, used])).clip(1e-9, 1 - 1e-9),
        share_draws=raked(share_draws, fit.states[:, posterior.is_determined], mastery_draws),
    )


def _averaging_to(
    patterns: Patterns, posterior: Posterior, target: FloatArray, errors: FloatArray
) -> Posterior:
    """Tilts the students' prior, so that their probabilities of mastery average to the target.

    Where the paper leaves few in doubt, only a long tilt would close a gap that is just the link's own error,
    and it would spoil their verdicts. So gap and tilt are weighed against each other.
    """
    fit, is_determined = posterior.fit, posterior.is_determined
    states, prior = fit.states[:, is_determined].astype(float), posterior.share_draws.mean(axis=0)
    draws = posterior.draws_for(patterns)
    estep = lumped(patterns, draws.cells, draws.testlets)

    def tilted(shares: FloatArray, tilt: FloatArray) -> FloatArray:
        return normalised(shares * np.exp(states @ tilt))

    def on_means(tilt: FloatArray) -> FloatArray:
        return np.asarray(estep(fit.success, tilted(prior, tilt)).students / patterns.weights.sum())

    def on_draws(tilt: FloatArray) -> FloatArray:
        pairs = zip(draws.probabilities, tilted(draws.shares, tilt), strict=True)
        students = [estep(probabilities[draws.cells], shares).students for probabilities, shares in pairs]
        return np.asarray(np.mean(students, axis=0) / patterns.weights.sum())

    tilt = np.zeros(is_determined.sum())
    goal = target[is_determined] - (on_draws(tilt) - on_means(tilt)) @ states
    scale = TILT_SCALE * np.diag(forward_differences(lambda z: on_means(z) @ states, tilt)).clip(1e-3)

    def residuals(tilt: FloatArray) -> FloatArray:
        of_prior = np.sign(tilt) * np.sqrt(2 * np.log1p((tilt / scale) ** 2))
        return np.append((on_means(tilt) @ states - goal) / errors[is_determined], of_prior)

    tilt = least_squares(residuals, tilt, bounds=(-5, 5), ftol=1e-2, max_nfev=10).x
    shares = on_draws(tilt)
    deviance = -2 * estep(fit.success, shares).log_likelihood
    return replace(
        posterior,
        fit=replace(fit, cohort_shares=shares[None], deviance=deviance),
        share_draws=tilted(posterior.share_draws, tilt),
    )
