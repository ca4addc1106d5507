"""Places a cut on each graded skill, and describes the states that the cuts make.

Graded answers hardly say where mastery begins, so a cut is a convention. It leaves a given share of the
cohort above it, or lies where a student earns a stated share of the skill's marks.
"""

from dataclasses import fields, replace
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from cdm_engine.arrays import BoolArray, FloatArray, ratio, resampled, weighted_quantiles
from cdm_engine.data.patterns import Patterns
from cdm_engine.data.states import raked, state_numbers
from cdm_engine.data.survey import Sampled
from cdm_engine.inference.graded_posterior import GradedPosterior, state_shares
from cdm_engine.inference.graded_sampling import calibrating, power_of_two
from cdm_engine.inference.posterior import Posterior
from cdm_engine.inference.sampling import added_by_clusters
from cdm_engine.kernel.estep import ExpectedCounts, expect
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.model.fit import Fit
from cdm_engine.model.graded import GradedDraws, Nodes, Parameters
from cdm_engine.model.likelihood import MOST_STUDENTS

# These trade time against Monte Carlo error, and were set by judgement.
NODES_PER_STATE, FEWEST_COUNTED, MOST_COUNTED = 64, 2**15, 2**19  # among which the states are counted
COMMON_NODES = 4096  # that all draws share, so that they differ by their parameters alone
MOST_AVERAGED = 2**16  # steps x nodes of a draw, over which success is averaged within the states
LEVELS, LEVEL_NODES = np.linspace(-3, 3, 25), 64  # at which a skill's expected marks are found
SLIGHT, SMOOTHING = 0.1, 0.01  # parts of a node, and of the mean shares, so that no state is ever empty
CURVE_ERROR = 0.015  # of a borderline, in standard deviations, as with simulated items of other shapes


class UnreachableStandard(ValueError):
    """No student is expected to earn so small or so large a share of a skill's marks."""

    def __init__(self, attribute: str, least: float, most: float) -> None:
        super().__init__(f"Students earn from {least:.0%} to {most:.0%} of the marks on {attribute}.")
        self.attribute, self.least, self.most = attribute, least, most


def with_cuts(
    graded: GradedDraws,
    discrete: Posterior,
    students: Sampled,
    mastery: FloatArray,
    borderline_marks: float | None = None,
    kept: FloatArray | None = None,
) -> GradedPosterior:
    """The posterior whose cuts leave this mastery, with the intervals of `discrete`, or lie at a borderline.

    kept: an earlier standard's cuts, or NaN. Each stays and leaves its mastery: the scale gives way.
    """
    kept = np.full(len(mastery), np.nan) if kept is None else kept
    with single_threaded_blas():
        stated = np.full((len(graded.vectors), len(mastery)), np.nan)
        if borderline_marks is not None and np.isnan(kept).any():
            stated = _borderlines(graded, discrete, students.patterns, borderline_marks, np.isnan(kept))
        # A borderline differs from draw to draw, so each draw's scale is shifted until they all coincide.
        borderlines, is_stated = stated.mean(axis=0), ~np.isnan(stated[0])
        graded = graded.shifted(np.nan_to_num(borderlines - stated))
        sample = students.thinned(MOST_STUDENTS).patterns
        cohort = expect(sample, graded.success, graded.nodes.weights, graded.passages.on(sample.items))
        above = (graded.skills > borderlines[:, None]) @ cohort.students / cohort.students.sum()
        mastery = np.where(is_stated, above, mastery)
        own = np.where(
            is_stated, borderlines, weighted_quantiles(graded.skills, cohort.students, 1 - mastery)
        )
        cuts = np.where(np.isnan(kept), own, kept)
        draws = ndtr(ndtri(mastery) + resampled(borderlines - stated, len(discrete.mastery_draws)))
        discrete = replace(discrete, mastery_draws=np.where(is_stated, draws, discrete.mastery_draws))
        posterior = _summarised(graded.shifted(cuts - own), cuts, discrete, cohort, mastery)
        if is_stated.any():
            inflation = np.where(is_stated, _borderline_inflation(posterior, students), posterior.inflation)
            posterior = replace(posterior, inflation=inflation)
    return replace(posterior, borderline_marks=borderline_marks)


def _borderlines(
    graded: GradedDraws, discrete: Posterior, patterns: Patterns, marks: float, is_wanted: BoolArray
) -> FloatArray:
    """(draws, skills): where a student expects this share of the skill's marks.

    It is NaN if it is not wanted, or if an undetermined skill, which gets no verdict, has no such place.
    """
    curves = np.array([_marks_earned(graded, p, discrete.fit, patterns) for p in graded.parameters])
    least, most = curves.mean(axis=0)[:, [0, -1]].T
    is_reached = (least < marks) & (marks < most)
    for k in np.flatnonzero(is_wanted & discrete.is_determined & ~is_reached):
        raise UnreachableStandard(discrete.fit.qmatrix.attributes[k], least[k], most[k])
    places = np.apply_along_axis(lambda curve: np.interp(marks, curve, LEVELS), -1, curves)
    return np.where(is_wanted & is_reached, places, np.nan)


def _marks_earned(graded: GradedDraws, p: Parameters, fit: Fit, patterns: Patterns) -> FloatArray:
    """(skills, levels): the share of its items' marks expected at each, given the others' regression."""
    steps, nodes, scales = fit.item_steps, graded.nodes.first(LEVEL_NODES), patterns.categories.values()
    lowest, worth = np.transpose([(each.means[0], each.worth) for each in scales])
    gains = np.concatenate([np.diff(each.means) for each in scales])
    skills, testlets, curves = p.skills(nodes.points), graded.passages.on(patterns.items), []
    for k, regression in enumerate(p.covariance / p.covariance.diagonal()[:, None]):
        given = skills[:, None] + regression[:, None, None] * (LEVELS[:, None] - skills[k])
        success = graded.items.success(p, given.reshape(len(skills), -1).astype(np.float32))
        at_least = sum(weight * steps.at_least(each) for weight, each in testlets.at_nodes(steps, success))
        answered = patterns.answered * fit.qmatrix.entries[:, k]
        earned = answered @ lowest + (answered[steps.owners] * gains) @ at_least
        curves.append(earned.reshape(len(LEVELS), -1) @ nodes.weights / (answered @ worth))
    return np.array(curves)


def _borderline_inflation(posterior: GradedPosterior, students: Sampled) -> FloatArray:
    """The draws hold a normal tail's error. A count of students errs more, and the curves err too."""
    share = posterior.mastery.clip(1e-4, 1 - 1e-4)
    squared_density = np.exp(-(ndtri(share) ** 2)) / (2 * np.pi)
    of_counting = share * (1 - share) / (squared_density * (1 + ndtri(share) ** 2 / 2))
    of_curves = ratio(squared_density * CURVE_ERROR**2, posterior.mastery_draws.var(axis=0), 0)
    of_clusters = added_by_clusters(posterior, calibrating(students, posterior.graded.items.required))
    return np.asarray(of_counting.clip(max=2) + of_curves + of_clusters)


def _summarised(
    graded: GradedDraws, cuts: FloatArray, discrete: Posterior, cohort: ExpectedCounts, mastery: FloatArray
) -> GradedPosterior:
    """Replaces what `discrete` says of each state: its share, and its students' success."""
    fit, count = discrete.fit, len(discrete.share_draws)
    many = Nodes.sobol(
        len(cuts), power_of_two(NODES_PER_STATE * len(fit.states), FEWEST_COUNTED, MOST_COUNTED)
    )
    expected = _by_state(replace(graded, nodes=many).skills, cuts, many.weights) + SLIGHT / len(many.weights)
    shares = state_shares(expected, cuts < graded.skills.T, graded.nodes.weights, cohort.students)
    shares, common = raked(shares, fit.states, mastery), many.first(COMMON_NODES)
    masteries = resampled(discrete.mastery_draws, count) - discrete.mastery_draws.mean(axis=0) + mastery
    counted = [
        _by_state(p.skills(common.points), p.mean - np.exp(p.spread) * ndtri(own), common.weights)
        for p, own in zip(graded.spaced(count), masteries.clip(1e-6, 1 - 1e-6), strict=True)
    ]
    share_draws = (np.array(counted) + SMOOTHING * shares) / (1 + SMOOTHING)
    cell_draws = resampled(_success_by_cell(graded, cuts, discrete, common), count)
    means = replace(
        fit,
        success=cell_draws.mean(axis=0)[discrete.cells],
        cohort_shares=shares[None],
        deviance=-2 * cohort.log_likelihood * fit.n_students / cohort.students.sum(),
        n_parameters=graded.items.n_parameters + len(graded.passages.effects),
        passages=graded.passages,
    )
    inherited: dict[str, Any] = {each.name: getattr(discrete, each.name) for each in fields(Posterior)}
    inherited |= {"fit": means, "cell_draws": cell_draws, "share_draws": share_draws}
    return GradedPosterior(**inherited, graded=graded, cuts=cuts)


def _by_state(skills: FloatArray, cuts: FloatArray, weights: FloatArray) -> FloatArray:
    """(states,) the weight of the nodes in each."""
    return np.asarray(np.bincount(state_numbers(cuts < skills.T), weights, 2 ** len(cuts)), float)


def _success_by_cell(graded: GradedDraws, cuts: FloatArray, discrete: Posterior, nodes: Nodes) -> FloatArray:
    """(draws, cells): the mean success of each cell's students. With no node, it is the discrete model's."""
    nodes = nodes.first(power_of_two(MOST_AVERAGED / len(discrete.cells), 256, COMMON_NODES))
    weights, slight, draws = np.tile(nodes.weights, len(discrete.cells)), SLIGHT / len(nodes.weights), []
    for p, prior in zip(graded.parameters, resampled(discrete.cell_draws, len(graded.vectors)), strict=True):
        skills = p.skills(nodes.points)
        cells = discrete.cells[:, state_numbers(cuts < skills.T)].ravel()
        passed = np.bincount(cells, graded.items.success(p, skills).ravel() * weights, len(prior))
        draws.append((passed + slight * prior) / (np.bincount(cells, weights, len(prior)) + slight))
    return np.array(draws)
