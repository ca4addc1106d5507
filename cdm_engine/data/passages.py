"""Items that share a passage or a stem, and go together for that reason alone.

A testlet model (Bradlow, Wainer and Wang, 1999) gives each student a normal effect on each passage, which is
added to the log odds of all its steps. A model's `success` is the average over that effect, so whatever
concerns one step alone can ignore the passages. Given the effect x σ, with x standard normal,
    log odds = logit(success) √(1 + c² σ²) + x σ,
where c = 16 √3 / (15 π) makes the logistic curve a normal one (Zeger, Liang and Albert, 1988).
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, logit

from cdm_engine.arrays import FloatArray, IntArray

ALONE = -1  # the number of the passage of an item that has none
C_SQUARED = (16 * np.sqrt(3) / (15 * np.pi)) ** 2


class Testlets(NamedTuple):
    """A model's passages, for some items in their order."""

    numbers: tuple[int, ...] = ()  # (items,) each one's passage, or ALONE; empty if none has one
    effects: FloatArray = np.zeros(0)  # (passages,) σ, in logits

    def drawn(self, success: FloatArray, owners: IntArray, rng: np.random.Generator) -> FloatArray:
        """The (students, steps) success, with each student's effects drawn. `owners` are the steps' items."""
        if not self.numbers:
            return success
        numbers = np.array(self.numbers)[owners]
        x = rng.standard_normal((len(success), len(self.effects) + 1))
        return given_effect(success, np.append(self.effects, 0)[numbers], x[:, numbers])


INDEPENDENT = Testlets()


def given_effect(success: FloatArray, effect: FloatArray | float, x: FloatArray | float) -> FloatArray:
    """The success of a student whose effect is x standard deviations."""
    return np.asarray(expit(logit(success) * np.sqrt(1 + C_SQUARED * effect**2) + x * effect))


@dataclass(frozen=True)
class Passages:
    of_item: Mapping[str, str] = field(default_factory=dict)
    effects: Mapping[str, float] = field(default_factory=dict)  # by passage: σ, in logits

    @classmethod
    def among(cls, items: Iterable[str], declared: Mapping[str, str], effect: float = 0.0) -> Self:
        """The declared passages that have two or more of these items, each with this effect."""
        own = {item: declared[item] for item in items if item in declared}
        effects = {passage: effect for passage, size in Counter(own.values()).items() if size > 1}
        return cls({item: passage for item, passage in own.items() if passage in effects}, effects)

    def __bool__(self) -> bool:
        return bool(self.effects)

    def with_effects(self, effects: FloatArray) -> Self:
        return type(self)(self.of_item, dict(zip(self.effects, effects.tolist(), strict=True)))

    def on(self, items: Iterable[str]) -> Testlets:
        number = {passage: n for n, passage in enumerate(self.effects)}
        numbers = tuple(number[self.of_item[item]] if item in self.of_item else ALONE for item in items)
        return Testlets(numbers, np.array([*self.effects.values()])) if max(numbers) > ALONE else INDEPENDENT
