"""Profile-likelihood intervals for a cohort's mastery, which stay right where the likelihood is flat."""

import math
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtri

from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.estep import is_heavy
from cdm_engine.estimation.descent import Descent, Watcher
from cdm_engine.estimation.objective import Point
from cdm_engine.estimation.problem import Problem
from cdm_engine.patterns import Patterns, pool
from cdm_engine.results import Fit
from cdm_engine.threads import side_by_side, single_threaded_blas

TOLERANCE = 0.005  # as a share of the goal
NEAR = 0.15  # a rise within this share of the goal is close enough to interpolate from
MAX_STEPS = 2000  # per search
WIDE = 0.06  # in an interval this wide, an end may have stopped on a local maximum or a plateau
SHAKES = 3
SETTLED = 0.15  # an interval this narrow settles an attribute that the Q-matrix leaves in doubt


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
    cohort = pool(patterns, items=fit.qmatrix.items)
    problem = Problem([cohort], fit.qmatrix, fit.models, fit.states, fit.monotone, fit.structure, {})
    goals = chdtri(1, 1 - level) / 2 * np.broadcast_to(design_effects, fit.mastery.shape)
    with single_threaded_blas():
        best = problem.descend(problem.warm(fit), progress)
        best.advance(MAX_STEPS)
        sides = [
            (side, goal) for held, goal in zip(fit.states.T, goals, strict=True) for side in (~held, held)
        ]
        ends = [_End(problem, best, side, goal) for side, goal in sides]
        side_by_side(_End.search, ends, is_heavy(cohort, len(fit.states)))
        wide = [pair for pair in zip(ends[::2], ends[1::2], strict=True) if _is_wide(*pair)]
        side_by_side(_End.shake, list(chain(*wide)), is_heavy(cohort, len(fit.states)))
    most, converged = np.array([(end.most, end.converged) for end in ends]).T.reshape(2, -1, 2)
    return Intervals(1 - most[:, 0], most[:, 1], converged.all(axis=1))


class _End:
    """The largest total share of some states before the log-likelihood has fallen by `goal`."""

    def __init__(self, problem: Problem, best: Descent, among: BoolArray, goal: float) -> None:
        states, students = problem.cohorts[0].shares[among], problem.patterns[0].n_students
        self.problem, self.descent = problem, best
        self.is_fixed = among.all() or not among.any()
        self.most = self.share = float(among[0] if self.is_fixed else best.point.values[states].sum())
        self.error = math.sqrt((self.share * (1 - self.share) + 1 / students) / students)
        self.pull = _Pull(states, self.share - 0.3 * self.error, best.point.loss, goal)
        self.converged = True

    def search(self) -> None:
        if not self.is_fixed:
            self.descent = self.descent.branch(self.pull, TOLERANCE * self.pull.goal)
            self.descent.advance(MAX_STEPS)
            self.most, self.converged = self.pull.end(self.descent.point), self.descent.converged

    def shake(self) -> None:
        """Searches again from shaken starts, for as long as that gains."""
        descent = self.descent
        for number in range(1, SHAKES + 1):
            if self.most == 1:
                break
            start = self.problem.shaken(descent.point, number)
            descent = self.problem.descend(start, descent.watch, [self.pull], descent.tolerance)
            descent.advance(MAX_STEPS)
            gain = self.pull.end(descent.point) - self.most if descent.converged else 0
            self.most += max(gain, 0)
            if gain < 0.05 * (self.most - self.share):
                break


def _is_wide(lower: _End, upper: _End) -> bool:
    return lower.most + upper.most - 1 > max(WIDE, 10 * upper.error)


class _Pull:
    """Pulls the total share of some states upwards, until the loss has risen by `goal`.

    The loss becomes goal / 4 * (rise / goal)^4 - strength * log(share - anchor). The power is a soft
    wall at the goal, and the logarithm makes the pull that reaches it the same for any interval's width.
    """

    def __init__(self, states: IntArray, anchor: float, least_loss: float, goal: float) -> None:
        self.states, self.anchor, self.least_loss, self.goal = states, anchor, least_loss, goal
        self.strength = 2.2 * goal

    def add(self, loss: float, values: FloatArray, slope: FloatArray, curvature: FloatArray) -> float:
        reach, gap = self._reach(loss), self._gap(values)
        slope *= reach**3
        slope[self.states] -= self.strength / gap
        curvature *= max(reach**3, 1)
        return self.goal * reach**4 / 4 - self.strength * math.log(gap)

    def tighten(self, point: Point, tolerance: float) -> bool:
        reach = self._reach(point.deviance / 2)
        is_full = 1 - self.anchor < 1.001 * self._gap(point.values)
        if abs(reach - 1) < NEAR or (is_full and reach < 1):
            return False
        self.strength /= float(np.clip(reach**3, 0.2, 5))
        return True

    def end(self, point: Point) -> float:
        """The share at the goal, along the profile's tangent at `point`."""
        reach, gap = self._reach(point.deviance / 2), self._gap(point.values)
        slope = self.strength / gap / max(reach, 0.5) ** 3
        return min(1.0, self.anchor + gap + max(1 - reach, -NEAR) * self.goal / slope)

    def _reach(self, loss: float) -> float:
        return max(loss - self.least_loss, 0) / self.goal

    def _gap(self, values: FloatArray) -> float:
        return max(float(values[self.states].sum()) - self.anchor, 1e-100)
