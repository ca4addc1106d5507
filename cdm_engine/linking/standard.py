"""A linked cohort's models on the earlier cohort's standard, with its stable anchors' parameters held."""

from dataclasses import replace

import numpy as np
from scipy.optimize import least_squares
from scipy.special import betaincinv, expit, logit, softmax

from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.data.patterns import Patterns
from cdm_engine.data.survey import Z
from cdm_engine.inference.chain import spaced
from cdm_engine.inference.posterior import Posterior
from cdm_engine.inference.tilts import slopes
from cdm_engine.kernel.estep import expect, lumped
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.linking.anchors import Anchors, Calibration
from cdm_engine.linking.results import AttributeChange, Change, Link
from cdm_engine.model.ability import Fit2PL
from cdm_engine.model.items import HIGHEST, LOWEST

EM_STEPS = 30
ITEM_STUDENTS, STATE_STUDENTS = 12, 2  # the weight of the cohort's own fit, as a prior
# A paper's pull towards its own middle has a Cauchy prior. Its scale in log odds is this many times the
# students' mean p (1 - p): about 0.4 where states are clear-cut, and 2 where they are not.
TILT_SCALE = 30


def abilities_on_standard(before: Calibration, after: Calibration, link: Link) -> Fit2PL:
    """The other items keep their own curves, in the standard's units."""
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
        discrimination[own.items.index(item)], intercept[own.item_steps.spans[item]] = (
            parameters[0],
            parameters[1:],
        )
    moved = replace(own, discrimination=discrimination, intercept=intercept, means=mean, deviations=deviation)
    return replace(
        moved, deviance=-2 * expect(after.students.patterns, moved.success, moved.shares).log_likelihood
    )


def on_standard(before: Calibration, after: Calibration, link: Link) -> Posterior:
    """A posterior whose students' probabilities average to the linked mastery, within the link's error.

    An attribute whose change is not determined keeps the cohort's own scale, if the cohort determines it.
    """
    own, linked = after.posterior, {each.attribute: each for each in link.attributes if each.estimate}
    linked = {
        name: each for name, each in linked.items() if each.is_determined or name not in after.determined
    }
    if not link.determined:
        return own
    held = {
        b: a for b, a in _held(before, after, link).items() if set().union(*after.required(b)) <= set(linked)
    }
    changes = [linked.get(name) for name in after.attributes]
    target = np.array(
        [c.estimate.after if c and c.estimate else m for c, m in zip(changes, own.mastery, strict=True)]
    )
    errors = np.array([_own_error(c.estimate, before, after) if c and c.estimate else 1.0 for c in changes])
    is_determined = own.is_determined | [bool(each and each.is_determined) for each in changes]
    with single_threaded_blas():
        posterior = replace(_with_anchors(before, after, held), is_determined=is_determined)
        posterior = _refitted(after.students.patterns, posterior, own.cells.max(), target)
        posterior = _averaging_to(after.students.patterns, posterior, target, errors)
    return _with_errors(posterior, before, changes)


def _own_error(change: Change, before: Calibration, after: Calibration) -> float:
    """The part of a link's standard error that would be gone if every student's state were seen."""
    sides = (change.before, before.abilities), (change.after, after.abilities)
    seen = sum(share * (1 - share) / model.n_students for share, model in sides)
    return float(np.sqrt(max(change.variance - seen, change.variance / 10, 1e-10)))


def _held(before: Calibration, after: Calibration, link: Link) -> dict[str, str]:
    anchors = Anchors(before, after, link.stable)
    return {b: a for b, a in anchors.names.items() if anchors.is_pooled_alike(b)}


def _with_anchors(before: Calibration, after: Calibration, held: dict[str, str]) -> Posterior:
    """The held steps' cells follow the cohort's own, and have the standard's draws."""
    own, base = after.posterior, before.posterior
    cells, success, first = own.cells.copy(), own.fit.success.copy(), own.cell_draws.shape[1]
    rows = own.fit.item_steps.rows(held), base.fit.item_steps.rows(held.values())
    for ours, theirs in zip(*rows, strict=True):
        columns = [
            before.attributes.index(name) for name in np.array(after.attributes)[own.fit.required[ours]]
        ]
        alike = _nearest(own.fit.states[:, own.fit.required[ours]], base.fit.states[:, columns])
        cells[ours], success[ours] = first + base.cells[theirs, alike], base.fit.success[theirs, alike]
    count = len(own.cell_draws)
    draws = np.hstack(
        [own.cell_draws, base.cell_draws[np.resize(spaced(len(base.cell_draws), count), count)]]
    )
    return replace(own, fit=replace(own.fit, success=success), cells=cells, cell_draws=draws)


def _nearest(wanted: BoolArray, states: BoolArray) -> IntArray:
    groups, of_state = np.unique(wanted, axis=0, return_inverse=True)
    return np.array([(states != group).sum(axis=1).argmin() for group in groups])[of_state]


def _refitted(patterns: Patterns, posterior: Posterior, last_own_cell: int, target: FloatArray) -> Posterior:
    """EM with mastery held at the target. Each other step's log odds are shifted and stretched, so its
    successes keep their order."""
    fit, is_new = posterior.fit, posterior.cells[:, 0] <= last_own_cell
    own, success, shares = fit.success[is_new], fit.success.copy(), _raked(fit.shares, fit.states, target)
    design = np.stack([np.ones_like(own), logit(own.clip(LOWEST, HIGHEST))], axis=2)  # (steps, states, 2)
    lines, prior = np.tile([0.0, 1.0], (len(own), 1)), shares
    estep = lumped(patterns, posterior.cells)
    for _ in range(EM_STEPS):
        found, chances = estep(success, shares), success[is_new]
        shares = _raked(found.students + STATE_STUDENTS * len(prior) * prior, fit.states, target)
        reached = found.reached[is_new] + ITEM_STUDENTS * prior
        slope = np.einsum(
            "js,jsa->ja", found.right[is_new] + ITEM_STUDENTS * prior * own - reached * chances, design
        )
        bend = np.einsum("js,jsa,jsb->jab", reached * chances * (1 - chances), design, design) + np.eye(2)
        lines = (lines + np.linalg.solve(bend, slope[..., None])[..., 0].clip(-0.5, 0.5)).clip(
            [-9, 0.2], [9, 3]
        )
        success[is_new] = expit(np.einsum("jsa,ja->js", design, lines)).clip(LOWEST, HIGHEST)
    used, firsts, cells = np.unique(posterior.cells, return_index=True, return_inverse=True)
    by_step = np.tile([0.0, 1.0], (len(success), 1))
    by_step[is_new] = lines
    shift, stretch = by_step[firsts // len(shares)].T
    return replace(
        posterior,
        fit=replace(fit, success=success),
        cells=cells.reshape(success.shape).astype(np.int32),
        cell_draws=expit(shift + stretch * logit(posterior.cell_draws[:, used])).clip(1e-9, 1 - 1e-9),
        share_draws=_scaled(posterior.share_draws, shares / fit.shares.clip(1e-300)),
    )


def _raked(shares: FloatArray, states: BoolArray, mastery: FloatArray) -> FloatArray:
    """Iterative proportional fitting."""
    shares = shares / shares.sum()
    for _ in range(10):
        for held, wanted in zip(states.T, mastery.clip(1e-6, 1 - 1e-6), strict=True):
            now = np.clip(shares @ held, 1e-12, 1 - 1e-12)
            shares = _scaled(shares, np.where(held, wanted / now, (1 - wanted) / (1 - now)))
    return shares


def _scaled(shares: FloatArray, factors: FloatArray) -> FloatArray:
    return np.asarray(softmax(np.log((shares * factors).clip(1e-100)), axis=-1))


def _averaging_to(
    patterns: Patterns, posterior: Posterior, target: FloatArray, errors: FloatArray
) -> Posterior:
    """Tilts the students' prior, so that their probabilities of mastery average to the target.

    Where the paper leaves few in doubt, only a long tilt would close a gap that is just the link's own error,
    and it would spoil their verdicts. So gap and tilt are weighed against each other.
    """
    fit, known = posterior.fit, posterior.is_determined
    held, prior = fit.states[:, known].astype(float), posterior.share_draws.mean(axis=0)
    draws = posterior.draws_for(patterns)
    estep = lumped(patterns, draws.cells)

    def on_point(tilt: FloatArray) -> FloatArray:
        found = estep(fit.success, _scaled(prior, np.exp(held @ tilt)))
        return np.asarray(found.students / patterns.weights.sum())

    def on_draws(tilt: FloatArray) -> FloatArray:
        shares = _scaled(draws.shares, np.exp(held @ tilt))
        found = [estep(p[draws.cells], each) for p, each in zip(draws.probabilities, shares, strict=True)]
        return np.asarray(np.mean([each.students for each in found], axis=0) / patterns.weights.sum())

    tilt = np.zeros(known.sum())
    goal = target[known] - (on_draws(tilt) - on_point(tilt)) @ held
    scale = TILT_SCALE * np.diag(slopes(lambda z: on_point(z) @ held, tilt)).clip(1e-3)

    def misses(tilt: FloatArray) -> FloatArray:
        unusual = np.sign(tilt) * np.sqrt(2 * np.log1p((tilt / scale) ** 2))
        return np.append((on_point(tilt) @ held - goal) / errors[known], unusual)

    tilt = least_squares(misses, tilt, bounds=(-5, 5), ftol=1e-2, max_nfev=10).x
    shares = on_draws(tilt)
    deviance = -2 * estep(fit.success, shares).log_likelihood
    return replace(
        posterior,
        fit=replace(fit, cohort_shares=shares[None], deviance=deviance),
        share_draws=_scaled(posterior.share_draws, np.exp(held @ tilt)),
    )


def _with_errors(
    posterior: Posterior, before: Calibration, changes: list[AttributeChange | None]
) -> Posterior:
    """A linked attribute's draws have a beta distribution, with the standard's error and the link's."""
    draws, widening, prior_part = (
        each.copy() for each in (posterior.mastery_draws, posterior.widening, posterior.prior_part)
    )
    places, rng = (np.arange(len(draws)) + 0.5) / len(draws), np.random.default_rng(0)
    for k, each in enumerate(changes):
        if each and (change := each.estimate):
            mastery = np.clip(change.after, 1e-4, 1 - 1e-4)
            earlier = (before.half_widths[each.attribute] / Z) ** 2 if before.patterns else 0
            variance = change.variance + max(earlier, change.shared) - 2 * change.shared
            size = max(mastery * (1 - mastery) / max(variance, change.variance / 4, 1e-12) - 1, 1)
            draws[:, k] = betaincinv(
                mastery * size + 0.5, (1 - mastery) * size + 0.5, rng.permutation(places)
            )
            widening[k] = 1
            prior_part[k] = before.posterior.prior_part[before.attributes.index(each.attribute)]
    return replace(posterior, mastery_draws=draws, widening=widening, prior_part=prior_part)
