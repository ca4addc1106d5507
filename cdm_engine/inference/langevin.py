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
from scipy.sparse.linalg import splu

from cdm_engine.arrays import FloatArray
from cdm_engine.model.prior import Matrix, VectorJacobian

Density = Callable[[FloatArray], tuple[float, FloatArray]]  # the logarithm, and its gradient

USUAL_ERROR = 0.5  # of a step's energy: what Hamiltonian Monte Carlo would accept four times in five
UNSTABLE = 6.0  # an error that Hamiltonian Monte Carlo would accept once in 400
LONGEST_STEP = 0.9  # in standard deviations; the dynamics diverge at 2


class _Phase(NamedTuple):
    """The velocity and the force are in coordinates that make the curvature the identity."""

    position: FloatArray
    velocity: FloatArray
    log_density: float
    force: FloatArray


def _roots(curvature: Matrix) -> tuple[VectorJacobian, VectorJacobian]:
    """The products by R and by R', where R R' is the inverse of the curvature."""
    if isinstance(curvature, np.ndarray):
        root = dtrtri(cholesky(curvature))[0]
        return lambda x: dtrmv(root, x), lambda x: dtrmv(root, x, trans=1)
    # Without pivoting, LU is L D L'. So the curvature is M M' for M = L √D, and R is its inverse times M.
    lu = splu(curvature.tocsc(), "NATURAL", diag_pivot_thresh=0, options={"SymmetricMode": True})
    factor = lu.L.multiply(np.sqrt(lu.U.diagonal())).tocsr()[lu.perm_r]
    return lambda x: lu.solve(factor @ x), lambda x: lu.solve(x) @ factor


class Langevin:
    def __init__(
        self,
        density: Density,
        position: FloatArray,
        curvature: Matrix,
        step_size: float,
        friction: float,
        rng: np.random.Generator,
    ) -> None:
        self.density, self.step_size, self.friction, self.rng = density, step_size, friction, rng
        self._root, self._transposed = _roots(curvature)
        self._phase = _Phase(position, rng.standard_normal(len(position)), *self._force(position))

    def run(
        self, steps: int, is_tuning: bool = False, after_each: Callable[[], object] = lambda: None
    ) -> FloatArray:
        """The (steps, coordinates) positions. Tuning is by Robbins and Monro's stochastic approximation."""
        positions = np.empty((steps, len(self._phase.position)))
        for number in range(steps):
            with np.errstate(all="ignore"):  # an unstable step may overflow, and is then taken again
                surplus = min(abs(self._advance()) / USUAL_ERROR, 4) - 1
            if is_tuning:
                gain = max(0.01, 0.3 / (number + 3))
                self.step_size = min(self.step_size * math.exp(-gain * surplus), LONGEST_STEP)
            positions[number] = self._phase.position
            after_each()
        return positions

    def adopt(self, curvature: Matrix) -> None:
        """Goes on from here under another metric."""
        self._root, self._transposed = _roots(curvature)
        self._phase = self._phase._replace(force=self._force(self._phase.position)[1])

    def _advance(self) -> float:
        """One step, whole or in parts. Returns its error."""
        for parts in (1, 3, 9):
            phase, error = self._phase, 0.0
            for _ in range(parts):
                phase, more = self._baoab(phase, self.step_size / parts)
                if not abs(error := error + more) < UNSTABLE:
                    break
            else:
                self._phase = phase
                return error if parts == 1 else UNSTABLE
        self._phase = self._phase._replace(velocity=self.rng.standard_normal(len(phase.velocity)))
        return UNSTABLE

    def _baoab(self, start: _Phase, size: float) -> tuple[_Phase, float]:
        """Half a kick, half a drift, friction and noise, and the halves again; and the energy's error."""
        kept = math.exp(-self.friction * size)
        before = start.velocity + size / 2 * start.force
        after = kept * before + math.sqrt(1 - kept**2) * self.rng.standard_normal(len(before))
        position = start.position + self._root(size / 2 * (before + after))
        log_density, force = self._force(position)
        velocity = after + size / 2 * force
        kinetic = velocity @ velocity - after @ after + before @ before - start.velocity @ start.velocity
        return _Phase(position, velocity, log_density, force), float(
            kinetic / 2 + start.log_density - log_density
        )

    def _force(self, position: FloatArray) -> tuple[float, FloatArray]:
        log_density, gradient = self.density(position)
        return log_density, self._transposed(gradient)
