"""Profile-likelihood intervals for a cohort's mastery, which stay right where the likelihood is flat."""

import copy
import math
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtri

from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.estimation.descent import Descent, Watcher
from cdm_engine.estimation.objective import Point
from cdm_engine.estimation.problem import Problem, Start
from cdm_engine.kernel.estep import is_heavy
from cdm_engine.kernel.threads import side_by_side, single_threaded_blas
from cdm_engine.patterns import Patterns, pool
from cdm_engine.results import Fit

TOLERANCE = 0.005  # as a share of the goal
NEAR = 0.15  # a rise within this share of the goal is close enough to interpolate from
MAX_STEPS = 2000  # per search
WIDE = 0.06  # in an interval this wide, an end may have stopped on a local maximum or a plateau
SHAKES = 3
SKETCH_STEPS = 60  # of the higher-order fit that gives wide ends a second start
TILT = 3  # of that start's shares, towards the end that is sought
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
    A wide interval gets the limit for two degrees of freedom, since with one it covers too seldom.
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
        if wide:
            widening = chdtri(2, 1 - level) / chdtri(1, 1 - level)
            again = partial(_End.search_again, sketch=_sketch(problem, progress), widening=widening)
            side_by_side(again, list(chain(*wide)), is_heavy(cohort, len(fit.states)))
    most, converged = np.array([(end.most, end.converged) for end in ends]).T.reshape(2, -1, 2)
    return Intervals(1 - most[:, 0], most[:, 1], converged.all(axis=1))


def _sketch(problem: Problem, progress: Watcher | None) -> Start:
    """A rough fit in which attributes go together. Free shares seldom find their way there."""
    tied = replace(problem, structure="higher-order")
    descent = tied.descend(tied.fresh(0, 0), progress)
    descent.advance(SKETCH_STEPS)
    return problem.warm(tied.result(descent, descent.steps))


class _End:
    """The largest total share of some states before the log-likelihood has fallen by `goal`."""

    def __init__(self, problem: Problem, best: Descent, among: BoolArray, goal: float) -> None:
        states, students = problem.terms[0].shares[among], problem.patterns[0].n_students
        self.problem, self.descent, self.among = problem, best, among
        self.is_fixed = among.all() or not among.any()
        self.most = self.share = float(among[0] if self.is_fixed else best.point.values[states].sum())
        self.error = math.sqrt((self.share * (1 - self.share) + 1 / students) / students)
        self.pull = _Pull(states, self.share - 0.3 * self.error, best.point.loss, goal)
        self.converged = True

    def search(self) -> None:
        if not self.is_fixed:
            self.descent = self.descent.branch(self.pull, TOLERANCE * self.pull.goal)
            self._advance()

    def search_again(self, sketch: Start, widening: float) -> None:
        """To a wider goal: from here, from the sketch, and from shaken starts for as long as that gains."""
        self.pull.goal *= widening
        self.pull.strength *= widening
        self.descent.move_to(self.descent.point.z)
        self._advance()
        success, shares = sketch
        tilted = shares * np.where(self.among, TILT, 1)
        self._gain((success, tilted / tilted.sum()))
        for number in range(1, SHAKES + 1):
            if self._gain(self.problem.shaken(self.descent.point, number)) < 0.05 * (self.most - self.share):
                break

    def _advance(self) -> None:
        self.descent.advance(self.descent.steps + MAX_STEPS)
        self.most = max(self.most, self.pull.end(self.descent.point))
        self.converged = self.descent.converged

    def _gain(self, start: Start) -> float:
        """Moves the end to where a search from `start` stops, if that is farther."""
        if self.most == 1:
            return 0
        pull = copy.copy(self.pull)
        descent = self.problem.descend(start, self.descent.watch, [pull], self.descent.tolerance)
        descent.advance(MAX_STEPS)
        end = pull.end(descent.point)
        if end <= self.most or not descent.converged or pull.is_beyond(descent.point):
            return 0
        gain = end - self.most
        self.descent, self.pull, self.most = descent, pull, end
        return gain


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
        is_slack = self.strength < 0.01 * self.goal
        if abs(reach - 1) < NEAR or (is_full if reach < 1 else is_slack):
            return False
        self.strength /= float(np.clip(reach**3, 0.2, 5))
        return True

    def is_beyond(self, point: Point) -> bool:
        """As on a local maximum that is itself too low."""
        return self._reach(point.deviance / 2) > 1 + NEAR

    def end(self, point: Point) -> float:
        """The share at the goal, along the profile's tangent at `point`."""
        reach, gap = self._reach(point.deviance / 2), self._gap(point.values)
        slope = self.strength / gap / max(reach, 0.5) ** 3
        return min(1.0, self.anchor + gap + max(1 - reach, -NEAR) * self.goal / slope)

    def _reach(self, loss: float) -> float:
        return max(loss - self.least_loss, 0) / self.goal

    def _gap(self, values: FloatArray) -> float:
        return max(float(values[self.states].sum()) - self.anchor, 1e-100)
