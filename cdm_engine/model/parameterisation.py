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
RIDGE = 0.05  # least curvature, by judgement, so that a parameter which nobody informs takes finite steps
TINY_SHARE = 1e-30  # added to every share, so that its logarithm is finite


class Linearisation(NamedTuple):
    """A parameterisation's values at one point, and the chain rule through it."""

    values: FloatArray
    # From the loss's gradient and curvature in the values, to its gradient and a Solve in the coordinates
    chain_rule: Callable[[FloatArray, FloatArray], tuple[FloatArray, Solve]]


class Parameterisation(Protocol):
    def at(self, z: FloatArray) -> Linearisation: ...


@dataclass(frozen=True)
class Fixed:
    values: FloatArray

    def at(self, z: FloatArray) -> Linearisation:
        return Linearisation(self.values, lambda gradient, curvature: (z, lambda vector: vector))


@dataclass(frozen=True)
class Bounded:
    """Free values between two bounds, as low + (high - low) sin²z."""

    low: float
    high: float

    def at(self, z: FloatArray) -> Linearisation:
        width = self.high - self.low
        first, second = width * np.sin(2 * z), 2 * width * np.cos(2 * z)  # derivatives

        def chain_rule(gradient: FloatArray, curvature: FloatArray) -> tuple[FloatArray, Solve]:
            diagonal = curvature * first**2 + np.abs(gradient * second) + RIDGE
            return gradient * first, lambda vector: vector / diagonal

        return Linearisation(self.low + width * np.sin(z) ** 2, chain_rule)


@dataclass(frozen=True)
class Simplices:
    """Rows of `width` shares that sum to one, as normalised squares."""

    width: int

    def at(self, z: FloatArray) -> Linearisation:
        z = z.reshape(-1, self.width)
        norm = np.vecdot(z, z)[:, None]
        shares = z * z / norm + TINY_SHARE

        def chain_rule(gradient: FloatArray, curvature: FloatArray) -> tuple[FloatArray, Solve]:
            gradient, curvature = gradient.reshape(z.shape), curvature.reshape(z.shape)
            centred = gradient - np.vecdot(shares, gradient)[:, None]
            diagonal = ((4 * shares * curvature + 2 * np.abs(centred) + RIDGE) / norm).ravel()
            return (2 * z * centred / norm).ravel(), lambda vector: vector / diagonal

        return Linearisation(shares.ravel(), chain_rule)


def blocks(values: FloatArray, jacobian: FloatArray) -> Linearisation:
    """Independent blocks, from their values (blocks, n) and derivatives (blocks, n, coordinates)."""

    def chain_rule(gradient: FloatArray, curvature: FloatArray) -> tuple[FloatArray, Solve]:
        in_coordinates = gradient.reshape(len(values), 1, -1) @ jacobian
        return in_coordinates.ravel(), block_solver(jacobian, curvature, 0.0)

    return Linearisation(values.ravel(), chain_rule)


def block_solver(jacobian: FloatArray, curvature: FloatArray, damping: FloatArray | float) -> Solve:
    """Inverts J' diag(curvature) J + damping, block by block."""
    n_blocks, _, size = jacobian.shape
    matrix = (jacobian.mT * curvature.reshape(n_blocks, 1, -1)) @ jacobian + damping + RIDGE * np.eye(size)
    return lambda vector: np.asarray(
        np.linalg.solve(matrix, vector.reshape(n_blocks, size, 1)), float
    ).ravel()
