"""Places a cut on each graded skill, and describes the states that the cuts make.

Graded answers hardly say where mastery begins, so a cut is a convention. It leaves a given share of the
cohort above it, or lies where a student earns a stated share of the skill's marks.
"""

from dataclasses import fields, replace
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from cdm_engine.arrays import FloatArray, resampled, weighted_quantiles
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


class UnreachableStandard(ValueError):
    """No student is expected to earn so small or so large a share of a skill's marks."""

    def __init__(self, attribute: str, least: float, most: float) -> None:
        super().__init__(f"Students earn from {least:.0%} to {most:.0%} of the marks on {attribute}.")
        self.attribute, self.least, self.most = attribute, least, most


def leaving_shares(
    graded: GradedDraws,
    like: Posterior,
    students: Sampled,
    mastery: FloatArray,
    cuts: FloatArray | None = None,
) -> GradedPosterior:
    """The posterior whose students' probabilities average to this mastery, with the intervals of `like`.

    A standard's `cuts` are kept, and the scale gives way. The cut is free where it is NaN.
    """
    with single_threaded_blas():
        found = _cohort(graded, students)
        free = weighted_quantiles(graded.skills, found.students, 1 - mastery)
        cuts = free if cuts is None else np.where(np.isnan(cuts), free, cuts)
        return _described(graded.shifted(cuts - free), cuts, like, found, mastery)


def at_borderline(graded: GradedDraws, like: Posterior, students: Sampled, marks: float) -> GradedPosterior:
    """The posterior in which a student at each cut expects this share of the skill's marks.

    That place differs from draw to draw, so each draw's scale is shifted until they all coincide.
    """
    with single_threaded_blas():
        curves = np.array([_marks_earned(graded, p, like.fit, students.patterns) for p in graded.parameters])
        for name, curve in zip(like.fit.qmatrix.attributes, curves.mean(axis=0), strict=True):
            if not curve[0] < marks < curve[-1]:
                raise UnreachableStandard(name, curve[0], curve[-1])
        own = np.apply_along_axis(lambda curve: np.interp(marks, curve, LEVELS), -1, curves)
        graded = graded.shifted((cuts := own.mean(axis=0)) - own)
        found = _cohort(graded, students)
        mastery = (graded.skills > cuts[:, None]) @ found.students / found.students.sum()
        like = replace(like, mastery_draws=ndtr(ndtri(mastery) + cuts - own))
        posterior = _described(graded, cuts, like, found, mastery)
        by_clusters = added_by_clusters(posterior, calibrating(students, graded.items.required))
    return replace(posterior, stated_marks=marks, inflation=np.ones(len(cuts)) + by_clusters)


def _cohort(graded: GradedDraws, students: Sampled) -> ExpectedCounts:
    return expect(students.thinned(MOST_STUDENTS).patterns, graded.success, graded.nodes.weights)


def _marks_earned(graded: GradedDraws, p: Parameters, fit: Fit, patterns: Patterns) -> FloatArray:
    """(skills, levels): the share of its marks expected at each, with the other skills as they then are."""
    steps, nodes, curves = fit.item_steps, graded.nodes.first(LEVEL_NODES), []
    gains = np.concatenate([np.diff(each.floors) for each in fit.categories.values()])
    skills, worth = p.skills(nodes.points), gains * patterns.answered[steps.owners]
    for k, regression in enumerate(p.covariance):
        given = skills[:, None] + regression[:, None, None] * (LEVELS[:, None] - skills[k])
        at_least = steps.at_least(graded.items.success(p, given.reshape(len(skills), -1).astype(np.float32)))
        own = worth * fit.required[:, k]
        curves.append((own @ at_least / own.sum()).reshape(len(LEVELS), -1) @ nodes.weights)
    return np.array(curves)


def _described(
    graded: GradedDraws, cuts: FloatArray, like: Posterior, cohort: ExpectedCounts, mastery: FloatArray
) -> GradedPosterior:
    """Replaces what `like` says of each state."""
    fit, count = like.fit, len(like.share_draws)
    many = Nodes.sobol(
        len(cuts), power_of_two(NODES_PER_STATE * len(fit.states), FEWEST_COUNTED, MOST_COUNTED)
    )
    expected = _counted(replace(graded, nodes=many).skills, cuts, many.weights) + 0.1 / len(many.weights)
    shares = state_shares(expected, cuts < graded.skills.T, graded.nodes.weights, cohort.students)
    shares, common = raked(shares, fit.states, mastery), many.first(COMMON_NODES)
    masteries = resampled(like.mastery_draws, count) - like.mastery_draws.mean(axis=0) + mastery
    share_draws = [
        _counted(p.skills(common.points), p.mean - np.exp(p.spread) * ndtri(own), common.weights)
        + shares / 100
        for p, own in zip(graded.spaced(count), masteries.clip(1e-6, 1 - 1e-6), strict=True)
    ]
    cell_draws = resampled(_success_by_cell(graded, cuts, like, common), count)
    means = replace(
        fit,
        success=cell_draws.mean(axis=0)[like.cells],
        cohort_shares=shares[None],
        deviance=-2 * cohort.log_likelihood * fit.n_students / cohort.students.sum(),
        n_parameters=graded.items.n_parameters,
    )
    kept: dict[str, Any] = {each.name: getattr(like, each.name) for each in fields(Posterior)}
    kept |= {"fit": means, "cell_draws": cell_draws, "share_draws": np.array(share_draws) / 1.01}
    return GradedPosterior(**kept, graded=graded, cuts=cuts, stated_marks=None)


def _counted(skills: FloatArray, cuts: FloatArray, weights: FloatArray) -> FloatArray:
    """(states,) the weight of the nodes in each."""
    return np.asarray(np.bincount(state_numbers(cuts < skills.T), weights, 2 ** len(cuts)), float)


def _success_by_cell(graded: GradedDraws, cuts: FloatArray, like: Posterior, nodes: Nodes) -> FloatArray:
    """(draws, cells): the mean success of each cell's students. With no node, it is as in `like`."""
    nodes = nodes.first(power_of_two(MOST_AVERAGED / len(like.cells), 256, COMMON_NODES))
    weights, draws = np.tile(nodes.weights, len(like.cells)), []
    for p, otherwise in zip(graded.parameters, resampled(like.cell_draws, len(graded.vectors)), strict=True):
        skills, slight = p.skills(nodes.points), 0.1 / len(nodes.weights)
        cells = like.cells[:, state_numbers(cuts < skills.T)].ravel()
        passed = np.bincount(cells, graded.items.success(p, skills).ravel() * weights, len(otherwise))
        draws.append((passed + slight * otherwise) / (np.bincount(cells, weights, len(otherwise)) + slight))
    return np.array(draws)
