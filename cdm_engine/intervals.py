"""Profile-likelihood intervals for a cohort's mastery, which stay right where the likelihood is flat."""

import copy
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtri

from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.estimation.descent import Descent, Watcher
from cdm_engine.estimation.problem import Problem
from cdm_engine.patterns import Patterns
from cdm_engine.results import Fit
from cdm_engine.threads import single_threaded_blas

TOLERANCE = 0.01  # in log-likelihood, against a rise of 1.92
NEAR = 0.15  # a rise within this share of the goal is close enough to interpolate from
ATTEMPTS = 12
MAX_STEPS = 2000  # per end


class Intervals(NamedTuple):
    low: FloatArray  # (attributes,)
    high: FloatArray
    converged: BoolArray


def mastery_intervals(
    patterns: Patterns,
    fit: Fit,
    *,
    level: float = 0.95,
    design_effects: ArrayLike = 1.0,
    progress: Watcher | None = None,
) -> Intervals:
    """The least and the most mastery of any fit whose deviance is within the chi-square limit of `fit`'s.

    `design_effects` widen the limit, per attribute, where students were weighted or sampled in clusters.
    """
    problem = Problem([patterns], fit.qmatrix, fit.models, fit.states, fit.monotone, fit.structure, {})
    rises = chdtri(1, 1 - level) / 2 * np.broadcast_to(design_effects, fit.mastery.shape)
    with single_threaded_blas():
        best = problem.descend(problem.warm(fit), progress)
        best.advance(MAX_STEPS)
        shares = problem.cohorts[0].shares
        ends = [
            [_most(best, shares[side], rise, patterns.n_students) for side in (~held, held)]
            for held, rise in zip(fit.states.T, rises, strict=True)
        ]
    most, converged = np.moveaxis(np.array(ends), 2, 0)
    return Intervals(1 - most[:, 0], most[:, 1], converged.all(axis=1))


class _Pull:
    """The penalty -strength * log(share - anchor), which pulls the total share of some states upwards.

    Where the deviance is a parabola the two balance at a rise of about strength / 2, whatever its width.
    """

    def __init__(self, states: IntArray, anchor: float, strength: float) -> None:
        self.states, self.anchor, self.strength = states, anchor, strength

    def gap(self, values: FloatArray) -> float:
        return max(float(values[self.states].sum()) - self.anchor, 1e-100)

    def add(self, values: FloatArray, slope: FloatArray, curvature: FloatArray) -> float:
        slope[self.states] -= self.strength / self.gap(values)
        return -self.strength * math.log(self.gap(values))

    def tighten(self, values: FloatArray, curvature: FloatArray) -> float:
        return 0.0


def _most(best: Descent, states: IntArray, goal: float, students: int) -> tuple[float, bool]:
    """The largest total share of these states at which the log-likelihood has fallen by `goal`."""
    share = float(best.point.values[states].sum())
    if not len(states) or share > 1 - 1e-9:
        return share, True
    offset = 0.3 * math.sqrt((share * (1 - share) + 1 / students) / students)
    pull = _Pull(states, share - offset, 2.2 * goal)
    objective = replace(best.objective, penalties=[*copy.deepcopy(best.objective.penalties), pull])
    descent = Descent(objective, best.point.z, best.watch, TOLERANCE * goal / 1.92)
    descent.memory = best.memory  # every end teaches the next about the flat directions
    inside, outside = (share, 0.0), None
    for _ in range(ATTEMPTS):
        descent.advance(MAX_STEPS)
        gap = pull.gap(descent.point.values)
        share, rise = pull.anchor + gap, descent.point.loss + pull.strength * math.log(gap) - best.point.loss
        if abs(rise - goal) < NEAR * goal:
            return min(1.0, share + (goal - rise) * gap / pull.strength), descent.converged
        if rise < goal and share > 1 - 0.1 / students:
            return 1.0, True
        if rise < goal:
            inside = max(inside, (share, rise))
        else:
            outside = min(outside or (share, rise), (share, rise))
        if outside and outside[0] - inside[0] < 0.02 * gap:
            break
        pull.strength *= min(goal / max(rise, 1e-9), 8.0)
        descent.move_to(descent.point.z)
    return (outside[0], descent.converged) if outside else (1.0, False)
