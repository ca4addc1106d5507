"""The measurement model: all items' parameterisations, and the way from probabilities to coordinates."""

from collections.abc import Mapping, Sequence

import numpy as np

from cdm_engine.arrays import FloatArray, IntArray
from cdm_engine.model.additive import Additive
from cdm_engine.model.items import HIGHEST, LOWEST, ItemModel
from cdm_engine.model.parameterisation import Bounded, Fixed, Parameterisation


class Measurement:
    def __init__(self, items: Sequence[ItemModel], monotone: bool, fixed: Mapping[int, FloatArray]) -> None:
        """`items` has one model per step, and `fixed` gives some steps' success probability per state."""
        self.items = items
        distinct = {j: np.unique(success, return_inverse=True) for j, success in fixed.items()}
        estimated = [j for j in range(len(items)) if j not in fixed]
        self._free = [j for j in estimated if items[j].is_free]
        tied = [j for j in estimated if not items[j].is_free]
        self._additive = [
            (own, Additive([items[j] for j in own], monotone))
            for model in sorted({items[j].model for j in tied})
            for own in [[j for j in tied if items[j].model == model]]
        ]
        self.parameterisations: list[Parameterisation] = [
            Bounded(LOWEST, HIGHEST),
            *(parameterisation for _, parameterisation in self._additive),
            Fixed(np.concatenate([[], *(values for values, _ in distinct.values())])),
        ]
        widths = {j: len(items[j].groups) for j in self._free}
        widths |= {
            j: parameterisation.extremes.shape[1] for own, parameterisation in self._additive for j in own
        }
        widths |= {j: len(values) for j, (values, _) in distinct.items()}
        self.n_values = sum(widths.values())
        self._offsets = dict(zip(widths, np.cumsum([0, *widths.values()]), strict=False))
        # (steps, states): where each success probability stands among the parameterisations' values
        self.index: IntArray = np.array(
            [
                self._offsets[j] + (distinct[j][1] if j in fixed else item.of_state)
                for j, item in enumerate(items)
            ]
        )
        self.n_parameters = sum(items[j].n_parameters for j in estimated)

    def covers(self) -> IntArray:
        """(2, pairs) of values that monotonicity orders. Additive items are ordered by construction."""
        return np.hstack(
            [np.zeros((2, 0), int), *(self._offsets[j] + self.items[j].covers for j in self._free)]
        )

    def coordinates(self, success: FloatArray, shares: FloatArray, least: float) -> list[FloatArray]:
        """Per parameterisation, the point nearest to `success`, at least `least` inside its bounds."""
        means = [
            np.clip(item.means(row, shares), LOWEST, HIGHEST)
            for item, row in zip(self.items, success, strict=True)
        ]
        height = (np.concatenate([[], *(means[j] for j in self._free)]) - LOWEST) / (HIGHEST - LOWEST)
        additive = [
            parameterisation.coordinates(
                [means[j] for j in own], [self.items[j].totals(shares) for j in own], least
            )
            for own, parameterisation in self._additive
        ]
        return [np.arcsin(np.sqrt(np.clip(height, least, 1 - least))), *additive, np.zeros(0)]
