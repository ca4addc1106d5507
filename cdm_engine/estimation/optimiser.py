"""The optimiser: L-BFGS whose initial curvature is renewed at every step, which SciPy's cannot do.

With an empty memory a step is close to an EM step; the memory then learns the flat directions
along which EM crawls.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dtrtrs

from cdm_engine.arrays import FloatArray
from cdm_engine.estimation.objective import Point

# All but the tolerance set only the speed of a fit, and were set by judgement.
SHORTEST_MEMORY, LONGEST_MEMORY = 20, 100  # steps
MEMORY_CELLS = 2**21  # steps x coordinates: a longer memory would take more time than an E-step
PLAIN_STEPS = 5  # the first steps are too curved to be worth remembering
LONGEST_MOVE = 0.5  # of any coordinate in one trial step
TRIALS = 10  # of a line search
ROUND = 20  # steps between adaptations of the penalties
WINDOW = 10  # steps
TOLERANCE = 1e-3  # converged when a window of steps together gains less log-likelihood than this


class Progress(NamedTuple):
    steps: int  # E-steps of this start, or steps of this chain
    deviance: float
    planned: int | None = None  # steps in all, where that is known beforehand


ProgressCallback = Callable[[Progress], object]  # called after every E-step; it stops the fit by raising


class Descent:
    """The minimisation from one start. It can be advanced, compared with others, and advanced again."""

    def __init__(
        self,
        objective: Callable[[FloatArray], Point],
        z: FloatArray,
        watch: ProgressCallback | None = None,
        tolerance: float = TOLERANCE,
        least_gain: float | None = None,
    ) -> None:
        """A step that promises less than `least_gain` is not taken. By default that is rounding error."""
        self.objective, self.watch, self.tolerance = objective, watch, tolerance
        self.least_gain = tolerance * 1e-5 if least_gain is None else least_gain
        self.memory = Memory(len(z))
        self.steps = 0
        self.least_window = WINDOW  # a rough fit may shorten it
        self.plain_steps = PLAIN_STEPS  # a nearly quadratic function needs none
        self._restart(z)

    def _restart(self, z: FloatArray) -> None:
        """Continues from here, as after a change of the penalties. The memory stays."""
        self.point = self._at(z)
        self.converged = self._stuck = False
        self._losses = [self.point.loss]

    def advance(self, limit: int) -> None:
        """Step until converged, or until `limit` E-steps have been spent in all."""
        while self.steps < limit and not (self.converged or self._stuck):
            is_level = self._step()
            if (is_level or len(self._losses) % ROUND == 0) and self._tighten():
                self._restart(self.point.z)
            else:
                self.converged = is_level

    def _tighten(self) -> bool:
        return sum(each.tighten(self.point, self.tolerance) for each in self.point.penalties) > 0

    def _step(self) -> bool:
        """Takes one step, and says whether the loss has stopped falling."""
        start, direction = self.point, self.memory.direction(self.point)
        promised = -start.gradient @ direction
        point = self._search(direction) if promised > self.least_gain else None
        if point is None:
            if self.memory.length and not 0 <= promised <= self.least_gain:
                self.memory.length = 0
                return False
            self._stuck = not promised < max(self.tolerance, self.least_gain)
            return not self._stuck
        if self.steps > self.plain_steps:
            self.memory.add(point.z - start.z, point.gradient - start.gradient)
        self.point = point
        self._losses.append(point.loss)
        window = min(WINDOW, max(self.least_window, self.steps // 4))
        return len(self._losses) > window and self._losses[-1 - window] - point.loss < self.tolerance

    def _search(self, direction: FloatArray) -> Point | None:
        """A point along `direction` that meets the weak Wolfe conditions, or at least descends."""
        start, best, may_grow = self.point, None, True
        derivative = float(start.gradient @ direction)
        length = min(1.0, LONGEST_MOVE / float(np.abs(direction).max()))
        for _ in range(TRIALS):
            point = self._at(start.z + length * direction)
            if point.loss <= min(start.loss + 1e-4 * derivative * length, (best or start).loss):
                if not may_grow or point.gradient @ direction >= 0.9 * derivative:
                    return point
                best, length = point, 3 * length
            elif best:
                break
            else:
                parabola = -derivative * length / (2 * (point.loss - start.loss - derivative * length))
                may_grow, length = False, length * (min(parabola, 0.5) if parabola > 0.1 else 0.1)
        return best

    def _at(self, z: FloatArray) -> Point:
        point = self.objective(z)
        self.steps += 1
        if self.watch:
            self.watch(Progress(self.steps, point.deviance))
        return point


class Memory:
    """The latest steps and gradient changes, as rows; the two-loop recursion in matrix form."""

    def __init__(self, size: int) -> None:
        room = min(max(MEMORY_CELLS // max(size, 1), SHORTEST_MEMORY), LONGEST_MEMORY)
        self.steps, self.changes = np.empty((2, room, size))
        self.products = np.zeros((room, room))  # steps @ changes.T, upper triangle
        self.length = 0

    def add(self, step: FloatArray, change: FloatArray) -> None:
        if step @ change <= 1e-10 * math.sqrt((step @ step) * (change @ change)):
            return
        if self.length == len(self.steps):
            old = LONGEST_MEMORY // 10
            self.length -= old
            self.steps[:-old], self.changes[:-old] = self.steps[old:], self.changes[old:]
            self.products[:-old, :-old] = self.products[old:, old:]
        n = self.length = self.length + 1
        self.steps[n - 1], self.changes[n - 1] = step, change
        self.products[:n, n - 1] = self.steps[:n] @ change

    def direction(self, point: Point) -> FloatArray:
        n = self.length
        if not n:
            return -point.solve(point.gradient)
        steps, changes, products = self.steps[:n], self.changes[:n], self.products[:n, :n]
        scale = math.sqrt(products[-1, -1] / (changes[-1] @ point.solve(changes[-1])))
        first = dtrtrs(products, steps @ point.gradient)[0]
        scaled = scale * point.solve(point.gradient - first @ changes)
        second = dtrtrs(products, products.diagonal() * first - changes @ scaled, trans=1)[0]
        direction: FloatArray = -(scaled + second @ steps)
        return direction


def race(descents: list[Descent], first_lap: int, limit: int) -> Descent:
    """The best of several starts, by successive halving. Each lap drops the worse half, and laps double."""
    lap = first_lap
    while len(descents) > 1 and lap < limit:
        for descent in descents:
            descent.advance(lap)
        descents = sorted(descents, key=lambda descent: descent.point.loss)[: (len(descents) + 1) // 2]
        lap *= 2
    for descent in descents:
        descent.advance(limit)
    return min(descents, key=lambda descent: descent.point.loss)
