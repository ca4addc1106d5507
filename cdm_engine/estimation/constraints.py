"""Monotonicity of freely estimated probabilities, by an augmented Lagrangian."""

import numpy as np

from cdm_engine.arrays import FloatArray, IntArray
from cdm_engine.estimation.objective import Point

# The penalty parameter of a violated pair, at first and at most, in units of the likelihood's own curvature.
# They set only how fast the multipliers settle.
STIFFNESS, STIFFEST = 3.0, 100.0


class MonotoneConstraint:
    """Keeps `values[lower] <= values[upper]` for each pair."""

    def __init__(self, pairs: IntArray) -> None:
        self.lower, self.upper = pairs
        self.multipliers = np.zeros(len(self.lower))
        self.stiffness = np.zeros(len(self.lower))
        self.boost = np.full(len(self.lower), STIFFNESS)  # grows for a pair that does not settle
        self.moves = np.full(len(self.lower), np.inf)

    def add(self, loss: float, values: FloatArray, gradient: FloatArray, curvature: FloatArray) -> float:
        if not self.stiffness.any():
            self._stiffen(curvature)
        force = self._force(values)
        for side, sign in ((self.lower, 1), (self.upper, -1)):
            gradient += sign * np.bincount(side, force, len(values))
            curvature += np.bincount(side, (force > 0) * self.stiffness / 2, len(values))
        return loss + float(((force**2 - self.multipliers**2) / (2 * self.stiffness)).sum())

    def tighten(self, point: Point, tolerance: float) -> bool:
        force = self._force(point.values)
        moves = np.abs(force - self.multipliers) / self.stiffness
        cost = moves**2 * self.stiffness
        if cost.sum() < tolerance / 10:
            return False
        is_stubborn = (moves > self.moves / 2) & (cost > tolerance / 100)
        self.boost = np.minimum(self.boost * np.where(is_stubborn, 3, 1), STIFFEST)
        self.multipliers, self.moves = force, np.where(moves > 0, moves, np.inf)
        self._stiffen(point.curvature)
        return True

    def enforce(self, values: FloatArray) -> FloatArray:
        """Removes what is left of each violation, by moving both sides halfway."""
        raised, lowered = values.copy(), values.copy()
        while (raised[self.lower] > raised[self.upper]).any() or (
            lowered[self.lower] > lowered[self.upper]
        ).any():
            np.maximum.at(raised, self.upper, raised[self.lower])
            np.minimum.at(lowered, self.lower, lowered[self.upper])
        return (raised + lowered) / 2

    def _force(self, values: FloatArray) -> FloatArray:
        force: FloatArray = self.multipliers + self.stiffness * (values[self.lower] - values[self.upper])
        return force.clip(0)

    def _stiffen(self, curvature: FloatArray) -> None:
        self.stiffness = self.boost / (1 / (curvature[self.lower] + 10) + 1 / (curvature[self.upper] + 10))
