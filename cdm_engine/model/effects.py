"""The passages' effects σ, as unknowns of a posterior. Their logarithms scatter about a common mean."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cdm_engine.arrays import FloatArray
from cdm_engine.data.coding import MISSING
from cdm_engine.data.passages import USUAL_EFFECT, Passages, Testlets
from cdm_engine.data.patterns import Patterns
from cdm_engine.model.prior import Term, pooled

OF_MEAN, AROUND_MEAN = 0.6, 0.4  # prior standard deviations of log σ, by judgement
LARGEST = 6.0  # logits: the items are then as good as copies


@dataclass(frozen=True, eq=False)
class PassageEffects:
    patterns: Patterns
    declared: Passages

    @classmethod
    def of(cls, patterns: Patterns) -> Self:
        return cls(patterns, Passages.among(patterns.items, patterns.passages))

    @cached_property
    def testlets(self) -> Testlets:
        return self.declared.on(self.patterns.items)

    @property
    def terms(self) -> list[Term]:
        return pooled(len(self.declared.effects), OF_MEAN, AROUND_MEAN) if self.declared else []

    @property
    def size(self) -> int:
        """How many coefficients it has. They come first among a likelihood's."""
        return len(self._design.T)

    def at(self, u: FloatArray) -> FloatArray:
        """(passages,) σ. Its log odds, as a share of LARGEST, are about its logarithm."""
        return np.asarray(1 / (1 / LARGEST + np.exp(-self._design @ u[: self.size]) / USUAL_EFFECT))

    def gradient(self, u: FloatArray, in_effects: FloatArray) -> FloatArray:
        effects = self.at(u)
        return np.asarray(in_effects * effects * (1 - effects / LARGEST) @ self._design)

    def scores(self, u: FloatArray, outcomes: NDArray[np.int8], success: FloatArray) -> FloatArray:
        """Rough (students, coefficients) scores, from (students, steps) outcomes and success at known points.

        With the residuals r and their variances v, the score of σ is about σ ((Σr)² - Σr²) / (1 + σ² Σv).
        """
        if not self.declared:
            return np.zeros((len(outcomes), 0))
        effects, is_reached = self.at(u), outcomes != MISSING
        members = self.testlets.of_steps(self.patterns.item_steps)[0][:, None] == np.arange(len(effects))
        residuals, variances = (outcomes - success) * is_reached, success * (1 - success) * is_reached
        products = (residuals @ members) ** 2 - residuals**2 @ members
        return self.gradient(u, effects * products / (1 + effects**2 * (variances @ members)))

    def estimated(self, draws: Sequence[FloatArray]) -> Passages:
        """With the root mean square of each effect over these draws of the coefficients."""
        return self.declared.with_effects(np.sqrt(np.mean([self.at(u) ** 2 for u in draws], axis=0)))

    @cached_property
    def _design(self) -> FloatArray:
        count = len(self.declared.effects)
        return np.hstack([np.full((count, min(count, 1)), OF_MEAN), AROUND_MEAN * np.eye(count)])
