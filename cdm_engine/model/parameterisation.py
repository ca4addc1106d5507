"""Parameterisations. Each turns unconstrained coordinates into probabilities.

A probability that may reach its bound is a normalised square, u = z² / Σz², which makes the bound an
ordinary interior point. Each one also estimates the curvature in its own coordinates; the optimiser
starts every step from that estimate, and this is what makes it fast.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from cdm_engine.arrays import FloatArray

Solve = Callable[[FloatArray], FloatArray]  # multiplies by the inverse of the estimated curvature
RIDGE = 0.05  # least curvature, so that a parameter which nobody informs takes finite steps
TINY_SHARE = 1e-30


class Local(NamedTuple):
    """A parameterisation at one point."""

    values: FloatArray
    # From the objective's slope and curvature in each value: its gradient in the coordinates.
    respond: Callable[[FloatArray, FloatArray], tuple[FloatArray, Solve]]


class Parameterisation(Protocol):
    def at(self, z: FloatArray) -> Local: ...


@dataclass(frozen=True)
class Fixed:
    values: FloatArray

    def at(self, z: FloatArray) -> Local:
        return Local(self.values, lambda slope, curvature: (z, lambda vector: vector))


@dataclass(frozen=True)
class Bounded:
    """Free probabilities between two bounds, as low + (high - low) sin²z."""

    low: float
    high: float

    def at(self, z: FloatArray) -> Local:
        width = self.high - self.low
        rise, bend = width * np.sin(2 * z), 2 * width * np.cos(2 * z)

        def respond(slope: FloatArray, curvature: FloatArray) -> tuple[FloatArray, Solve]:
            diagonal = curvature * rise**2 + np.abs(slope * bend) + RIDGE
            return slope * rise, lambda vector: vector / diagonal

        return Local(self.low + width * np.sin(z) ** 2, respond)


@dataclass(frozen=True)
class Simplices:
    """Rows of `width` shares that sum to one, as normalised squares."""

    width: int

    def at(self, z: FloatArray) -> Local:
        z = z.reshape(-1, self.width)
        norm = np.vecdot(z, z)[:, None]
        shares = z * z / norm + TINY_SHARE

        def respond(slope: FloatArray, curvature: FloatArray) -> tuple[FloatArray, Solve]:
            slope, curvature = slope.reshape(z.shape), curvature.reshape(z.shape)
            centred = slope - np.vecdot(shares, slope)[:, None]
            diagonal = ((4 * shares * curvature + 2 * np.abs(centred) + RIDGE) / norm).ravel()
            return (2 * z * centred / norm).ravel(), lambda vector: vector / diagonal

        return Local(shares.ravel(), respond)


def blocks(values: FloatArray, jacobian: FloatArray) -> Local:
    """Independent blocks, from their values (blocks, n) and derivatives (blocks, n, coordinates)."""

    def respond(slope: FloatArray, curvature: FloatArray) -> tuple[FloatArray, Solve]:
        gradient = slope.reshape(len(values), 1, -1) @ jacobian
        return gradient.ravel(), block_solver(jacobian, curvature, 0.0)

    return Local(values.ravel(), respond)


def block_solver(jacobian: FloatArray, curvature: FloatArray, damping: FloatArray | float) -> Solve:
    """Inverts J' diag(curvature) J + damping, block by block."""
    n_blocks, _, size = jacobian.shape
    matrix = (jacobian.mT * curvature.reshape(n_blocks, 1, -1)) @ jacobian + damping + RIDGE * np.eye(size)
    return lambda vector: np.asarray(
        np.linalg.solve(matrix, vector.reshape(n_blocks, size, 1)), float
    ).ravel()
