"""A model's passages as the kernel takes them: success with no effect, and a factor on its odds per node."""

from typing import NamedTuple, Self

import numpy as np

from cdm_engine.arrays import FloatArray, IntArray
from cdm_engine.data.passages import ALONE, C_SQUARED, MOST_STEPS, Testlets, given_effect
from cdm_engine.data.steps import ItemSteps


class Mixing(NamedTuple):
    cells: IntArray  # those in a passage, rising
    of_cell: IntArray  # each one's passage
    of_step: IntArray  # for each step that the kernel tabulates: its passage, or ALONE
    nodes: FloatArray  # and its effect, in standard deviations

    @classmethod
    def of(
        cls, cells: IntArray, steps: ItemSteps, testlets: Testlets, tabulated: IntArray, nodes: FloatArray
    ) -> Self:
        numbers = testlets.of_steps(steps)[0]
        if np.bincount(numbers[numbers != ALONE], minlength=1).max() > MOST_STEPS:
            raise ValueError(f"A passage may have at most {MOST_STEPS} steps.")
        mixed, firsts = np.unique(cells[numbers != ALONE], return_index=True)
        return cls(mixed, numbers[numbers != ALONE][firsts // cells.shape[1]], numbers[tabulated], nodes)

    def centred(self, probabilities: FloatArray, effects: FloatArray) -> FloatArray:
        """Each cell's success for a student whose effect is 0."""
        if not len(self.cells):
            return probabilities
        centred = probabilities.copy()
        centred[self.cells] = given_effect(probabilities[self.cells], effects[self.of_cell], 0)
        return centred

    def odds(self, effects: FloatArray) -> FloatArray:
        """For each tabulated step, the factor on its odds."""
        return np.asarray(np.exp(self.nodes * np.append(effects, 0)[self.of_step]))

    def averaged(
        self,
        counts: FloatArray,
        residuals: FloatArray,
        success: FloatArray,
        centred: FloatArray,
        effects: FloatArray,
    ) -> FloatArray:
        """Makes the (2, cells) failures and passes those of the average `success`, in place.

        They become the counts that would give independent items the same gradient: with n students and the
        residual r = passes - n centred, n success + √(1 + c² σ²) r pass. `residuals` are by tabulated step.
        Returns the (2, passages) gradient in σ, and its curvature if every student's effect were seen.
        """
        (wrong, right), success = counts.take(self.cells, axis=1), success[self.cells]
        students, stretch = wrong + right, np.sqrt(1 + C_SQUARED * effects**2)
        residual = right - students * centred[self.cells]
        passed = students * success + stretch[self.of_cell] * residual
        counts[0, self.cells], counts[1, self.cells] = students - passed, passed
        in_stretch, curvature = (
            np.bincount(self.of_cell, each, len(effects))
            for each in (residual * np.log(success / (1 - success)), students * success * (1 - success))
        )
        in_shift = np.bincount(self.of_step + 1, self.nodes * residuals, len(effects) + 1)[1:]  # ALONE is -1
        return np.array([in_shift + in_stretch * C_SQUARED * effects / stretch, curvature])
