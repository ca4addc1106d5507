"""Monotonicity of freely estimated probabilities, by an augmented Lagrangian."""

import numpy as np

from cdm_engine.arrays import FloatArray, IntArray

STIFFNESS = 3.0  # of a broken pair, in units of the likelihood's own curvature


class Order:
    """Keeps `values[lower] <= values[upper]` for each pair."""

    def __init__(self, pairs: IntArray) -> None:
        self.lower, self.upper = pairs
        self.multipliers = np.zeros(len(self.lower))
        self.stiffness = np.zeros(len(self.lower))

    def add(self, values: FloatArray, slope: FloatArray, curvature: FloatArray) -> float:
        if not self.stiffness.any():
            self._stiffen(curvature)
        force = self._force(values)
        for side, sign in ((self.lower, 1), (self.upper, -1)):
            slope += sign * np.bincount(side, force, len(values))
            curvature += np.bincount(side, (force > 0) * self.stiffness / 2, len(values))
        return float(((force**2 - self.multipliers**2) / (2 * self.stiffness)).sum())

    def tighten(self, values: FloatArray, curvature: FloatArray) -> float:
        force = self._force(values)
        unsettled = float(((force - self.multipliers) ** 2 / self.stiffness).sum())
        if unsettled > 1e-6:
            self.multipliers = force
            self._stiffen(curvature)
        return unsettled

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
        return np.maximum(self.multipliers + self.stiffness * (values[self.lower] - values[self.upper]), 0)

    def _stiffen(self, curvature: FloatArray) -> None:
        self.stiffness = STIFFNESS / (1 / (curvature[self.lower] + 10) + 1 / (curvature[self.upper] + 10))
