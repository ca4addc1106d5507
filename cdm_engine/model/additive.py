"""Items whose attributes add up on a link scale (ACDM, LLM, RRUM).

Between the bounds, every additive predictor is a mixture of extreme ones: always lowest, always
highest, highest with attribute k, highest without it. The mixture's weights are normalised squares,
so no step can leave the bounds. Dropping the last kind makes the item monotone.
"""

from collections.abc import Sequence

import numpy as np

from cdm_engine.arrays import FloatArray
from cdm_engine.model.items import HIGHEST, LINKS, LOWEST, ItemModel, from_link, to_link
from cdm_engine.model.parameterisation import Linearisation, Solve, block_solver


class Additive:
    """Items of one model, padded to the same numbers of groups and extremes."""

    def __init__(self, items: Sequence[ItemModel], monotone: bool) -> None:
        self.items, self.monotone, self.link = items, monotone, LINKS[items[0].model]
        self.low, self.high = to_link(self.link, np.array([LOWEST, HIGHEST]))
        self.extremes = _padded([self._extremes(item) for item in items])  # (items, groups, extremes)
        self._alike: dict[ItemModel, list[int]] = {}
        for place, item in enumerate(items):
            self._alike.setdefault(item, []).append(place)

    def _extremes(self, item: ItemModel) -> FloatArray:
        rising = np.column_stack([np.zeros(len(item.groups)), item.main_effects])
        return rising if self.monotone else np.column_stack([rising, ~item.groups])

    def at(self, z: FloatArray) -> Linearisation:
        z = z.reshape(len(self.items), 1, -1)
        norm = (z * z).sum(axis=2, keepdims=True)
        height = self.extremes @ (z * z / norm).mT
        success, derivative = from_link(self.link, self.low + (self.high - self.low) * height)
        in_squares = 2 * (self.high - self.low) * derivative * (self.extremes - height) / norm

        def chain_rule(gradient: FloatArray, curvature: FloatArray) -> tuple[FloatArray, Solve]:
            in_weights = gradient.reshape(len(z), 1, -1) @ in_squares
            students = (curvature.reshape(success.shape) * success * (1 - success)).sum(axis=1, keepdims=True)
            # Several mixtures give one predictor, as does any multiple of z: stiffen those directions.
            damping = (np.abs(in_weights) + students / (2 * norm)) * np.eye(
                z.shape[2]
            ) + 4 * students * z * z.mT / norm**2
            return (in_weights * z).ravel(), block_solver(in_squares * z, curvature, damping)

        return Linearisation(success.ravel(), chain_rule)

    def coordinates(
        self, success: Sequence[FloatArray], sizes: Sequence[FloatArray], least: float
    ) -> FloatArray:
        """The point nearest to these probabilities per group, with no weight under `least`."""
        weights = np.zeros((len(self.items), self.extremes.shape[2]))
        for item, own in self._alike.items():
            found = self._weights(item, *(np.array([each[j] for j in own]) for each in (success, sizes)))
            weights[own, : found.shape[1]] = found.clip(least)
        return np.sqrt(weights).ravel()

    def _weights(self, item: ItemModel, success: FloatArray, sizes: FloatArray) -> FloatArray:
        """(items, extremes) by weighted least squares, from the (items, groups) figures of like items."""
        predictor = to_link(self.link, success)
        height = (predictor - self.low) / (self.high - self.low)
        root = from_link(self.link, predictor)[1] * np.sqrt((sizes + 1e-6) / (success * (1 - success)))
        fitted = np.matvec(np.linalg.pinv(item.main_effects * root[..., None]), height * root)
        base, effects = np.hsplit(fitted, [1])
        rises, falls = effects.clip(0), (-effects).clip(0)
        floor, room = base - falls.sum(axis=1, keepdims=True), 1 - base - rises.sum(axis=1, keepdims=True)
        if self.monotone:
            return np.hstack([room, base, rises])
        used = np.minimum(floor, room).clip(0) / 2
        spare = used / effects.shape[1]  # lets an effect change sign freely
        return np.hstack([room - used, floor - used, rises + spare, falls + spare])


def _padded(matrices: Sequence[FloatArray]) -> FloatArray:
    stack = np.zeros((len(matrices), *np.max([matrix.shape for matrix in matrices], axis=0)))
    for padded, matrix in zip(stack, matrices, strict=True):
        padded[: matrix.shape[0], : matrix.shape[1]] = matrix
    return stack
