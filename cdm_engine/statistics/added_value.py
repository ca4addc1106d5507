"""Whether a skill is worth reporting by itself, after Haberman (2008).

Some answers reduce the mean squared error of a skill z in the proportion 1 - E Var(z | answers) / Var z.
Haberman predicts z linearly from a sum of marks. The posterior mean takes its place here, which allows for
booklets and for items that need several skills.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray, ratio
from cdm_engine.data.coding import MISSING
from cdm_engine.data.patterns import Patterns, pool
from cdm_engine.inference.posterior import Posterior
from cdm_engine.model.ability import Fit2PL
from cdm_engine.model.likelihood import subsample

SAMPLED = 2000  # students, so that the cost does not grow with the cohort
MOST_KNOTS = 12  # of the curve that predicts a skill from ability; by judgement


@dataclass(frozen=True)
class AddedValue:
    """Differences between two reductions, among the students who were tested on the skill."""

    added_value: float | None  # by its own items, less by the others; None if there are no others
    beyond_total: float | None  # by all the answers, less by overall ability; None for a lone skill


def added_values(patterns: Patterns, posterior: Posterior, ability: Fit2PL) -> list[AddedValue]:
    """One for each attribute. Neither figure is below 0."""
    sample = posterior.fit.pooled(subsample(patterns, np.random.default_rng(0), SAMPLED))
    sample, found = sample.recount(sample.counts), []  # so that results come one to a pooled row
    entries = posterior.fit.qmatrix.select(sample.items).entries
    theta = ability.abilities(sample).theta
    scores, errors = _moments(sample, posterior, np.ones(len(entries), bool), range(entries.shape[1]))
    for k, is_own in enumerate(entries.T):
        weights = sample.weights * (sample.answers[:, is_own] != MISSING).any(axis=1)
        weights = ratio(weights, weights.sum(), 0)
        variance = weights @ (errors[:, k] + (scores[:, k] - weights @ scores[:, k]) ** 2)
        added = beyond = None
        if not is_own.all():
            own, rest = (_moments(sample, posterior, used, [k])[1, :, 0] for used in (is_own, ~is_own))
            added = _share(float(weights @ (rest - own)), variance)
        if entries.shape[1] > 1:
            beyond = _share(_unexplained(scores[:, k], theta, weights), variance)
        found.append(AddedValue(added, beyond))
    return found


def _moments(
    patterns: Patterns, posterior: Posterior, is_used: BoolArray, skills: Sequence[int]
) -> FloatArray:
    """(2, rows, skills): each one's posterior mean and variance, given the answers to these items."""
    some = pool(patterns, items=list(compress(patterns.items, is_used)))
    means, squares = posterior.skill_moments(some, skills)[:, some.index]
    return np.array([means, squares - means**2])


def _unexplained(scores: FloatArray, theta: FloatArray, weights: FloatArray) -> float:
    """The scores' variance about a linear spline in ability, corrected for its degrees of freedom."""
    students = np.count_nonzero(weights)
    knots = np.quantile(theta, np.linspace(0, 1, min(MOST_KNOTS, math.isqrt(students) + 1)))[:-1]
    design = np.column_stack([np.ones(len(theta)), (theta[:, None] - knots).clip(0)])
    roots = np.sqrt(weights)
    coefficients, _, rank, _ = np.linalg.lstsq(design * roots[:, None], scores * roots)
    return float(weights @ (scores - design @ coefficients) ** 2 * students / max(students - rank, 1))


def _share(reduction: float, variance: float) -> float:
    return float(np.clip(reduction / variance, 0, 1)) if variance > 0 else 0.0
