"""The cells of a model's passages, which the kernel takes once for each value of the effect."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import logit

from cdm_engine.arrays import FloatArray, IntArray
from cdm_engine.data.passages import ALONE, C_SQUARED, MOST_STEPS, Testlets, given_effect, quadrature
from cdm_engine.data.steps import ItemSteps


class Mixing(NamedTuple):
    """The kernel's cells are the model's, and then these at each node in turn."""

    n_cells: int  # of the model
    cells: IntArray  # those in a passage, rising
    passages: IntArray  # each one's
    nodes: FloatArray

    @classmethod
    def of(cls, cells: IntArray, steps: ItemSteps, testlets: Testlets) -> Self:
        numbers = testlets.of_steps(steps)[0]
        if np.bincount(numbers[numbers != ALONE], minlength=1).max() > MOST_STEPS:
            raise ValueError(f"A passage may have at most {MOST_STEPS} steps.")
        mixed, firsts = np.unique(cells[numbers != ALONE], return_index=True)
        passages = numbers[numbers != ALONE][firsts // cells.shape[1]]
        return cls(int(cells.max()) + 1, mixed, passages, quadrature(testlets.n_nodes)[0])

    def numbered(self, cells: IntArray, node: int) -> IntArray:
        """These cells' numbers for the kernel, at this node."""
        return self.n_cells + node * len(self.cells) + np.searchsorted(self.cells, cells)

    def extended(self, probabilities: FloatArray, effects: FloatArray) -> FloatArray:
        if not len(self.cells):
            return probabilities
        given = given_effect(probabilities[self.cells], effects[self.passages], self.nodes[:, None])
        return np.concatenate([probabilities[: self.n_cells], given.ravel()])

    def collapsed(self, counts: FloatArray, extended: FloatArray, effects: FloatArray) -> FloatArray:
        """Brings the (2, kernel's cells) failures and passes back to the model's cells, in place.

        They become the counts that would give independent items the same gradient: with n students and the
        residuals r = passes - n p at each node, n success + √(1 + c² σ²) Σ r pass.
        Returns the (2, passages) gradient in σ, and its curvature if every student's effect were seen.
        """
        wrong, right = counts[:, self.n_cells : len(extended)].reshape(2, len(self.nodes), -1)
        reached, given = wrong + right, extended[self.n_cells :].reshape(right.shape)
        residuals, success, effect = right - reached * given, extended[self.cells], effects[self.passages]
        stretch, students, residual = (
            np.sqrt(1 + C_SQUARED * effect**2),
            reached.sum(axis=0),
            residuals.sum(axis=0),
        )
        passed = students * success + stretch * residual
        counts[:, self.n_cells :] = 0
        counts[:, self.cells] = students - passed, passed
        gradient = self.nodes @ residuals + residual * logit(success) * C_SQUARED * effect / stretch
        curvature = students * success * (1 - success)
        return np.array([np.bincount(self.passages, each, len(effects)) for each in (gradient, curvature)])
