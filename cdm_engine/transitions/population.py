"""A panel's likelihood as `conditional` takes it: in all its coefficients, or with the items held."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from cdm_engine.arrays import FloatArray

SIMULATED = 12  # students per coefficient behind an information, whose inverse is then 9% too large
ROUGHLY_SIMULATED = 4  # the same for one that only preconditions the optimiser


class MarkovLikelihood(Protocol):
    """The likelihood of a panel, in coefficients that begin with the items'."""

    def at(self, u: FloatArray) -> tuple[float, FloatArray]:
        """The log-likelihood and its gradient."""

    def information(self, u: FloatArray, students: int, rng: np.random.Generator) -> FloatArray:
        """Its expected information, from so many simulated students."""


@dataclass(frozen=True, eq=False)
class PanelPopulation:
    """A `Population` in the last coefficients of a panel's likelihood. The others are held at the centre."""

    likelihood: MarkovLikelihood
    centre: FloatArray  # (coefficients,) of the prior
    scales: FloatArray  # (free coefficients,) the prior's standard deviations
    rng: np.random.Generator
    held_draws: FloatArray  # (draws, held coefficients)
    fewest_simulated: int = 0  # students behind the accurate information
    _informations: dict[bytes, FloatArray] = field(default_factory=dict, init=False)

    @property
    def size(self) -> int:
        return len(self.scales)

    def at(self, z: FloatArray) -> tuple[float, FloatArray]:
        value, gradient = self.likelihood.at(self._coefficients(z))
        return value, self.scales * gradient[-self.size :]

    def rough_information(self, z: FloatArray) -> FloatArray:
        return self._rows(z, ROUGHLY_SIMULATED * len(self.centre))[:, -self.size :] * self.scales

    def information(self, z: FloatArray) -> FloatArray:
        return self._accurate_rows(z)[:, -self.size :] * self.scales

    def item_gradients(self, z: FloatArray) -> FloatArray:
        """To first order, an error e in the held coefficients changes the gradient by -F e."""
        held = len(self.centre) - self.size
        return -(self.held_draws - self.centre[:held]) @ self._accurate_rows(z)[:, :held].T

    def _coefficients(self, z: FloatArray) -> FloatArray:
        return self.centre + np.pad(self.scales * z, (len(self.centre) - self.size, 0))

    def _accurate_rows(self, z: FloatArray) -> FloatArray:
        if (key := z.tobytes()) not in self._informations:
            self._informations[key] = self._rows(z, max(SIMULATED * self.size, self.fewest_simulated))
        return self._informations[key]

    def _rows(self, z: FloatArray, students: int) -> FloatArray:
        """(free, all coefficients): rows of the Fisher information F, from so many simulated students."""
        information = self.likelihood.information(self._coefficients(z), students, self.rng)
        return np.asarray(self.scales[:, None] * information[-self.size :])
