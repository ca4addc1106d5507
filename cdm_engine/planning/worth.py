"""What each item adds to a paper's accuracy if the parameters are known: quick enough to steer a search."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cdm_engine.arrays import BoolArray, FloatArray, row_blocks
from cdm_engine.data.patterns import Patterns
from cdm_engine.model.simulation import Truth
from cdm_engine.planning.rehearsal import items_set

WORK = 3e9  # of one `gains`, in students x states x categories x attributes
FEWEST_STUDENTS, MOST_STUDENTS = 1000, 20_000
MEAN_WEIGHT = 0.2


def merit(accuracy: FloatArray) -> FloatArray:
    """A paper is as good as its weakest attribute. The mean spends what cannot help that one."""
    return np.asarray(accuracy.min(axis=-1) + MEAN_WEIGHT * accuracy.mean(axis=-1))


class Pretest:
    """The same simulated students sit every paper, so that two papers differ by their items and not by luck.

    With a posterior w, and g = ±1 for holding an attribute, a verdict is right with chance (1 + |w·g|) / 2.
    """

    def __init__(self, truth: Truth, rng: np.random.Generator, booklets: Patterns | None = None) -> None:
        steps, self.signs = truth.item_steps, np.where(truth.states, 1, -1).astype(np.float32)
        self.chances = steps.per_category(truth.success).astype(np.float32).clip(1e-6)  # (categories, states)
        self.firsts, self.prior = steps.firsts + np.arange(len(steps.items)), truth.shares.astype(np.float32)
        students = int(
            np.clip(WORK / self.chances.size / self.signs.shape[1], FEWEST_STUDENTS, MOST_STUDENTS)
        )
        state = np.searchsorted(np.cumsum(truth.shares)[:-1], (np.arange(students) + 0.5) / students)
        answers = steps.answers(rng.random((students, len(steps))) < truth.success.T[state])
        self.given = answers.T + self.firsts[:, None]  # (items, students) rows of `chances`
        self.is_set = items_set(truth.items, students, booklets, rng)

    def accuracy(self, is_chosen: BoolArray) -> FloatArray:
        """(attributes,)"""
        return self._accuracy(self._posterior(is_chosen))

    def gains(self, is_chosen: BoolArray) -> FloatArray:
        """(items, attributes): the accuracy gained by adding each item, over the answers that it may get."""
        posterior, total = self._posterior(is_chosen), np.zeros(self._signed.shape[1])
        for rows in row_blocks(len(posterior), len(total)):
            total += np.abs(posterior[rows] @ self._signed).sum(axis=0)
        margins = np.add.reduceat(total.reshape(len(self.chances), -1), self.firsts) / len(posterior)
        return np.asarray(0.5 + margins / 2 - self._accuracy(posterior))

    def effects(self, is_chosen: BoolArray) -> FloatArray:
        """As `gains`, but for a chosen item what is lost by dropping it. Every student has every item."""
        effects, posterior = self.gains(is_chosen), self._posterior(is_chosen)
        without = [self._accuracy(posterior / self.chances[given]) for given in self.given[is_chosen]]
        effects[is_chosen] = self._accuracy(posterior) - without
        return effects

    @cached_property
    def _signed(self) -> NDArray[np.float32]:
        """(states, categories x attributes)"""
        return np.asarray((self.chances.T[:, :, None] * self.signs[:, None]).reshape(len(self.signs), -1))

    def _posterior(self, is_chosen: BoolArray) -> NDArray[np.float32]:
        is_given = np.zeros((self.given.shape[1], len(self.chances)), np.float32)
        np.put_along_axis(is_given, self.given[is_chosen].T, self.is_set[is_chosen].T, axis=1)
        logs = is_given @ np.log(self.chances) + np.log(self.prior + 1e-20)
        weights = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -40))
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def _accuracy(self, weights: NDArray[np.float32]) -> FloatArray:
        margins = np.abs(weights @ self.signs) / weights.sum(axis=1, keepdims=True)
        return np.asarray(0.5 + margins.mean(axis=0, dtype=float) / 2)
