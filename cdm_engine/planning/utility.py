"""The utility of a paper, and what each item adds to it, when the parameters are taken as known.

That is quick enough to steer a search, which simulation.py is not. The posteriors are one matrix product in
single precision. The kernel would have to pool and lay out the answers again for every subset of items.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cdm_engine.arrays import BoolArray, FloatArray, row_blocks
from cdm_engine.data.patterns import Patterns
from cdm_engine.model.replicates import administered
from cdm_engine.model.simulation import Truth

# Of one `gains`, in students x points x categories x attributes. Set by judgement, to bound the time.
WORK = 3e9
FEWEST_STUDENTS, MOST_STUDENTS = 1000, 20_000  # an accuracy's standard error is at most 0.008 and 0.002
MEAN_WEIGHT = 0.2  # set by judgement: small, so that the weakest attribute comes first


def utility(accuracy: FloatArray) -> FloatArray:
    """The weakest attribute's accuracy, plus part of the mean, so that items which help only others count."""
    return np.asarray(accuracy.min(axis=-1) + MEAN_WEIGHT * accuracy.mean(axis=-1))


class SimulatedPretest:
    """Simulated students who sit every paper, so that papers compare with common random numbers.

    With a posterior w, and g = ±1 for holding an attribute, its classification is right with probability (1
    + |w·g|) / 2. The students' points are a systematic sample.
    """

    def __init__(self, truth: Truth, rng: np.random.Generator, booklets: Patterns | None = None) -> None:
        steps, self.signs = truth.item_steps, np.where(truth.states, 1, -1).astype(np.float32)
        self.chances = steps.per_category(truth.success).astype(np.float32).clip(1e-6)  # (categories, points)
        self.firsts, self.prior = steps.firsts + np.arange(len(steps.items)), truth.shares.astype(np.float32)
        students = int(
            np.clip(WORK / self.chances.size / self.signs.shape[1], FEWEST_STUDENTS, MOST_STUDENTS)
        )
        state = np.searchsorted(np.cumsum(truth.shares)[:-1], (np.arange(students) + 0.5) / students)
        answers = steps.answers(rng.random((students, len(steps))) < truth.success.T[state])
        self.answers = answers.T + self.firsts[:, None]  # (items, students) rows of `chances`
        self.is_administered = administered(truth.items, students, booklets, rng)

    def accuracy(self, is_chosen: BoolArray) -> FloatArray:
        """(attributes,): the expected classification accuracy of the chosen items."""
        return self._accuracy(self._posterior(is_chosen))

    def gains(self, is_chosen: BoolArray) -> FloatArray:
        """(items, attributes): the accuracy gained by adding each item, averaged over its answers."""
        posterior, total = self._posterior(is_chosen), np.zeros(self._signed.shape[1])
        for rows in row_blocks(len(posterior), len(total)):
            total += np.abs(posterior[rows] @ self._signed).sum(axis=0)
        margins = np.add.reduceat(total.reshape(len(self.chances), -1), self.firsts) / len(posterior)
        return np.asarray(0.5 + margins / 2 - self._accuracy(posterior))

    def effects(self, is_chosen: BoolArray) -> FloatArray:
        """Like `gains`, but for a chosen item the accuracy lost by dropping it. Assumes no booklets."""
        effects, posterior = self.gains(is_chosen), self._posterior(is_chosen)
        without = [self._accuracy(posterior / self.chances[rows]) for rows in self.answers[is_chosen]]
        effects[is_chosen] = self._accuracy(posterior) - without
        return effects

    @cached_property
    def _signed(self) -> NDArray[np.float32]:
        """(points, categories x attributes): each category's probability times g."""
        return np.asarray((self.chances.T[:, :, None] * self.signs[:, None]).reshape(len(self.signs), -1))

    def _posterior(self, is_chosen: BoolArray) -> NDArray[np.float32]:
        indicators = np.zeros((self.answers.shape[1], len(self.chances)), np.float32)
        np.put_along_axis(indicators, self.answers[is_chosen].T, self.is_administered[is_chosen].T, axis=1)
        logs = indicators @ np.log(self.chances) + np.log(self.prior + 1e-20)
        weights = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -40))
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def _accuracy(self, weights: NDArray[np.float32]) -> FloatArray:
        margins = np.abs(weights @ self.signs) / weights.sum(axis=1, keepdims=True)
        return np.asarray(0.5 + margins.mean(axis=0, dtype=float) / 2)
