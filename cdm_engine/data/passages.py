"""Items that share a passage or a stem, and go together for that reason alone.

A testlet model (Bradlow, Wainer and Wang, 1999) gives each student a normal effect on each passage, which is
added to the log odds of all its steps. A model's `success` is the average over that effect, so whatever
concerns one step alone can ignore the passages. Given the effect x σ, with x standard normal,
    log odds = logit(success) √(1 + c² σ²) + x σ,
where c = 16 √3 / (15 π) makes the logistic curve a normal one (Zeger, Liang and Albert, 1988).
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.data.qmatrix import QMatrix
from cdm_engine.data.steps import ItemSteps

ALONE = -1  # the number of the passage of an item that has none
C_SQUARED = (16 * np.sqrt(3) / (15 * np.pi)) ** 2
MOST_STEPS = 60  # of one passage: the product of so many probabilities of 0.0001 does not underflow
USUAL_EFFECT = 0.5  # logits, as in PISA's reading passages
SHORT = 6  # items, by judgement: three nodes sum out the effect of so many, and five that of more


class Testlets(NamedTuple):
    """A model's passages, for some items in their order."""

    numbers: tuple[int, ...] = ()  # (items,) each one's passage, or ALONE; empty if none has one
    effects: FloatArray = np.zeros(0)  # (passages,) σ, in logits
    n_nodes: int = 1  # over which an effect is summed

    @property
    def members(self) -> list[list[int]]:
        """The items of each passage that has any."""
        numbers = np.array(self.numbers)
        return [np.flatnonzero(numbers == each).tolist() for each in sorted(set(self.numbers) - {ALONE})]

    def of_steps(self, steps: ItemSteps) -> tuple[IntArray, FloatArray]:
        """Each step's passage, and its σ."""
        numbers = np.array(self.numbers or [ALONE] * len(steps.items))[steps.owners]
        return numbers, np.append(self.effects, 0)[numbers]

    def at_nodes(self, steps: ItemSteps, success: FloatArray) -> Iterator[tuple[float, FloatArray]]:
        """Each node's weight, and the (steps, points) success there."""
        effects = self.of_steps(steps)[1][:, None]
        for x, weight in zip(*quadrature(self.n_nodes), strict=True):
            yield weight, given_effect(success, effects, x) if self.numbers else success


INDEPENDENT = Testlets()


@cache
def quadrature(n_nodes: int) -> tuple[FloatArray, FloatArray]:
    """Gauss and Hermite's nodes and weights for a standard normal."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(n_nodes)
    return nodes, weights / weights.sum()


def given_effect(success: FloatArray, effect: FloatArray | float, x: FloatArray | float) -> FloatArray:
    """The success of a student whose effect is x standard deviations."""
    with np.errstate(divide="ignore", over="ignore"):  # NumPy's powers are vectorised; SciPy's logit is not
        against = (1 / success - 1) ** np.sqrt(1 + C_SQUARED * effect**2)
        return np.asarray(1 / (1 + against * np.exp(-x * effect)))


def parts_of(items: Iterable[str], passages: Mapping[str, str]) -> IntArray:
    """(items,): the number of each one's part of the test. A part is a passage, or an item that has none."""
    numbers: dict[tuple[bool, str], int] = {}
    keys = ((item in passages, passages.get(item, item)) for item in items)
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


@dataclass(frozen=True)
class Passages:
    of_item: Mapping[str, str] = field(default_factory=dict)
    effects: Mapping[str, float] = field(default_factory=dict)  # by passage: σ, in logits

    @classmethod
    def among(cls, items: Iterable[str], declared: Mapping[str, str], effect: float = USUAL_EFFECT) -> Self:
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
        if max(numbers) == ALONE:
            return INDEPENDENT
        longest = max(Counter(self.of_item.values()).values())
        return Testlets(numbers, np.array([*self.effects.values()]), 3 if longest <= SHORT else 5)

    def parts(self, items: Iterable[str]) -> list[list[int]]:
        """The places of the items in each part of the test."""
        part = parts_of(items, self.of_item)
        return [np.flatnonzero(part == each).tolist() for each in np.unique(part)]

    def coincide_with(self, qmatrix: QMatrix) -> BoolArray:
        """(attributes,) whether all its items are in one passage, and are most of it."""
        entries, is_same = qmatrix.entries, np.zeros(len(qmatrix.attributes), bool)
        for members in self.on(qmatrix.items).members:
            inside = entries[members].sum(axis=0)
            is_same |= (inside == entries.sum(axis=0)) & (2 * inside > len(members))
        return is_same
