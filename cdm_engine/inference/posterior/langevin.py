"""Underdamped Langevin dynamics, by the BAOAB splitting of Leimkuhler and Matthews (2013).

It is Hamiltonian Monte Carlo with a little friction and noise at each step in place of an accept-or-reject
test, and draws a normal target exactly at any stable step size. The error in the energy tunes the step, and
a step whose error shows that it was unstable is taken again in smaller ones.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky
from scipy.linalg.blas import dtrmv
from scipy.linalg.lapack import dtrtri

from cdm_engine.arrays import FloatArray

Density = Callable[[FloatArray], tuple[float, FloatArray]]  # the logarithm, and its gradient

FRICTION = 0.3
USUAL_ERROR = 0.5
UNSTABLE = 6.0
LONGEST_STEP = 0.9


class _Phase(NamedTuple):
    position: FloatArray
    velocity: FloatArray
    log_density: float
    force: FloatArray


class Langevin:
    def __init__(self, density: Density, position: FloatArray, curvature: FloatArray, step: float, rng: np.random.Generator) -> None:
        self.density, self.step, self.rng = density, step, rng
        self._root = dtrtri(cholesky(curvature))[0]  # times a standard normal, it has the covariance
        self._phase = _Phase(position, rng.standard_normal(len(position)), *self._force(position))
        self.retries = 0

    def run(self, steps: int, is_tuning: bool, friction: float) -> FloatArray:
        """(steps, coordinates)"""
        positions = np.empty((steps, len(self._phase.position)))
        for number in range(steps):
            error = self._advance(friction)
            if is_tuning:
                surplus = min(abs(error) / USUAL_ERROR, 4) - 1
                self.step = min(self.step * math.exp(-surplus * max(0.01, 0.3 / (number + 3))), LONGEST_STEP)
            positions[number] = self._phase.position
        return positions

    def _advance(self, friction: float) -> float:
        """One step. Returns the error of its first attempt."""
        first = None
        for parts in (1, 3, 9):
            phase, error = self._phase, 0.0
            for _ in range(parts):
                phase, more = self._baoab(phase, self.step / parts, friction)
                error += more
                if not abs(error) < UNSTABLE:
                    break
            else:
                self._phase = phase
                return error if parts == 1 else UNSTABLE
            self.retries += 1
        self._phase = self._phase._replace(velocity=self.rng.standard_normal(len(phase.velocity)))
        return UNSTABLE

    def _baoab(self, start: _Phase, step: float, friction: float) -> tuple[_Phase, float]:
        kept = math.exp(-friction * step)
        before = start.velocity + step / 2 * start.force
        after = kept * before + math.sqrt(1 - kept**2) * self.rng.standard_normal(len(before))
        move = step / 2 * (before + after)
        position = start.position + dtrmv(self._root, move)
        log_density, force = self._force(position)
        error = (
            start.log_density - log_density + move @ (start.force + force) / 2
            + step**2 / 8 * (force @ force - start.force @ start.force)
        )
        return _Phase(position, after + step / 2 * force, log_density, force), float(error)

    def _force(self, position: FloatArray) -> tuple[float, FloatArray]:
        log_density, gradient = self.density(position)
        return log_density, dtrmv(self._root, gradient, trans=1)
