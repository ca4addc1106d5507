"""Simulated students who either are their knowledge states, or have three correlated continuous abilities."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from cdm_engine import QMatrix
from cdm_engine.arrays import FloatArray

CORRELATION = 0.6
# Any half of the paper has four items for each attribute alone, and three for pairs of them.
ENTRIES = np.tile(np.vstack([*[np.eye(3)] * 4, 1 - np.eye(3)]), (2, 1))
QMATRIX = QMatrix.of(ENTRIES, tuple(f"item{number:02}" for number in range(1, len(ENTRIES) + 1)))

Kind = Literal["discrete", "continuous"]


@dataclass(frozen=True)
class Paper:
    """A discrete student holds an attribute if that ability is positive, and items add up what is held."""

    kind: Kind
    seed: int = 0

    def abilities(self, students: int, gap: ArrayLike, rng: np.random.Generator) -> FloatArray:
        """`gap` is in standard deviations, for all abilities or for each."""
        own, shared = rng.normal(size=(students, 3)), rng.normal(size=(students, 1))
        return np.asarray(gap + np.sqrt(CORRELATION) * shared + np.sqrt(1 - CORRELATION) * own)

    def answers(self, students: int, seed: int, gap: ArrayLike = 0, easier: ArrayLike = 0) -> FloatArray:
        """`easier` is in logits, for all items or for each."""
        rng, items = np.random.default_rng([self.seed, seed]), np.random.default_rng(self.seed)
        abilities, parts = self.abilities(students, gap, rng), (ENTRIES / ENTRIES.sum(axis=1)[:, None]).T
        if self.kind == "continuous":
            slopes, difficulties = items.uniform(0.9, 2, len(ENTRIES)), items.normal(0, 0.7, len(ENTRIES))
            logits = slopes * (abilities @ parts - difficulties)
        else:
            guess, slip = items.uniform(0.1, 0.3, (2, len(ENTRIES)))
            logits = logit(guess + (1 - slip - guess) * ((abilities > 0) @ parts) ** 2)
        return np.asarray(rng.random(logits.shape) < expit(logits + easier), dtype=np.float32)
