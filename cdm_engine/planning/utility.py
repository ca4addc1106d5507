"""The utility of a paper, and what each part adds to it, when the parameters are taken as known.

That is quick enough to steer a search, which simulation.py is not. The posteriors are one matrix product in
single precision. The kernel would have to pool and lay out the answers again for every subset of items.

A part is a passage, or an item that has none. Parts are independent given the latent point, so a passage
counts as one item whose categories are its patterns of answers.
"""

from functools import cached_property, reduce

import numpy as np
from numpy.typing import NDArray

from cdm_engine.arrays import BoolArray, FloatArray, IntArray, row_blocks
from cdm_engine.data.passages import ALONE, given_effect
from cdm_engine.data.patterns import Patterns
from cdm_engine.model.replicates import administered
from cdm_engine.model.simulation import Truth

# Of one `gains`, in students x points x categories x attributes. Set by judgement, to bound the time.
WORK = 3e9
FEWEST_STUDENTS, MOST_STUDENTS = 1000, 20_000  # an accuracy's standard error is at most 0.008 and 0.002
MEAN_WEIGHT = 0.2  # set by judgement: small, so that the weakest attribute comes first
NODES = 9  # for a passage's effect. With the kernel's three, one of 2 logits would be misjudged by 0.01
LEAST_LOG = -40  # of a relative weight, so that products stay within single precision

Single = NDArray[np.float32]


def utility(accuracy: FloatArray) -> FloatArray:
    """The weakest attribute's accuracy, plus part of the mean, so that items which help only others count."""
    return np.asarray(accuracy.min(axis=-1) + MEAN_WEIGHT * accuracy.mean(axis=-1))


class SimulatedPretest:
    """Simulated students who sit every paper, so that papers compare with common random numbers.

    With a posterior w, and g = ±1 for holding an attribute, its classification is right with probability (1
    + |w·g|) / 2. The students' points are a systematic sample. `is_chosen` says which parts a paper has.
    """

    def __init__(self, truth: Truth, rng: np.random.Generator, booklets: Patterns | None = None) -> None:
        steps, self.signs = truth.item_steps, np.where(truth.states, 1, -1).astype(np.float32)
        self.chances = steps.per_category(truth.success).astype(np.float32).clip(1e-6)  # (categories, points)
        self.firsts, self.prior = steps.firsts + np.arange(len(steps.items)), truth.shares.astype(np.float32)
        students = int(
            np.clip(WORK / self.chances.size / self.signs.shape[1], FEWEST_STUDENTS, MOST_STUDENTS)
        )
        state = np.searchsorted(np.cumsum(truth.shares)[:-1], (np.arange(students) + 0.5) / students)
        testlets = truth.passages.on(truth.items)._replace(n_nodes=NODES)
        passage, effect = testlets.of_steps(steps)
        success, is_shared = truth.success.T[state], passage != ALONE
        x = rng.standard_normal((students, len(testlets.effects)))[:, passage[is_shared]]
        success[:, is_shared] = given_effect(success[:, is_shared], effect[is_shared], x)
        answers = steps.answers(rng.random(success.shape) < success)
        self.answers = answers.T + self.firsts[:, None]  # (items, students) rows of `chances`
        self.is_administered = administered(truth.items, students, booklets, rng)
        parts = truth.passages.parts(truth.items)
        self.leads = np.array([part[0] for part in parts])  # (parts,) each one's first item
        self.is_alone = np.array([len(part) == 1 for part in parts])
        nodes = [
            (np.log(weight, dtype=np.float32), np.log(steps.per_category(each).clip(1e-6), dtype=np.float32))
            for weight, each in testlets.at_nodes(steps, truth.success)
        ]
        self.passages = {n: self._passage(part, nodes) for n, part in enumerate(parts) if len(part) > 1}

    def accuracy(self, is_chosen: BoolArray) -> FloatArray:
        """(attributes,): the expected classification accuracy of the chosen parts."""
        return self._accuracy(self._posterior(is_chosen))

    def gains(self, is_chosen: BoolArray) -> FloatArray:
        """(parts, attributes): the accuracy gained by adding each part.

        It is averaged over an item's possible answers, and over a passage's simulated ones.
        """
        posterior, total = self._posterior(is_chosen), np.zeros(self._signed.shape[1])
        for rows in row_blocks(len(posterior), len(total)):
            total += np.abs(posterior[rows] @ self._signed).sum(axis=0)
        margins = np.add.reduceat(total.reshape(len(self.chances), -1), self.firsts) / len(posterior)
        accuracy = 0.5 + margins[self.leads] / 2
        for part in self.passages:
            accuracy[part] = self._accuracy(posterior * self._likelihood(part))
        return np.asarray(accuracy - self._accuracy(posterior))

    def effects(self, is_chosen: BoolArray) -> FloatArray:
        """Like `gains`, but for a chosen part the accuracy lost by dropping it. Assumes no booklets."""
        effects, posterior = self.gains(is_chosen), self._posterior(is_chosen)
        likelihoods = map(self._likelihood, np.flatnonzero(is_chosen).tolist())
        without = [self._accuracy(np.divide(posterior, each)) for each in likelihoods]
        effects[is_chosen] = self._accuracy(posterior) - without
        return effects

    def _passage(self, items: list[int], nodes: list[tuple[Single, Single]]) -> tuple[Single, IntArray]:
        """The (patterns, points) likelihood of a passage, up to a factor, and each student's pattern.

        `nodes` has the log weight and the log chances at each value of the effect.
        """
        given = np.where(self.is_administered[items], self.answers[items], -1)
        _, examples, pattern = np.unique(given, axis=1, return_index=True, return_inverse=True)
        indicators = self._indicators(items)[examples]
        used = indicators.any(axis=0)
        logs = reduce(np.logaddexp, (weight + indicators[:, used] @ each[used] for weight, each in nodes))
        return np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), LEAST_LOG / 2)), pattern

    def _likelihood(self, part: int) -> Single:
        """(students, points), of their answers to this part."""
        table, rows = self.passages.get(part) or (self.chances, self.answers[self.leads[part]])
        return table[rows]

    def _indicators(self, items: IntArray | list[int]) -> Single:
        """(students, categories): 1 for each answer that they gave to these items."""
        indicators = np.zeros((self.answers.shape[1], len(self.chances)), np.float32)
        np.put_along_axis(indicators, self.answers[items].T, self.is_administered[items].T, axis=1)
        return indicators

    @cached_property
    def _signed(self) -> Single:
        """(points, categories x attributes): each category's probability times g."""
        return np.asarray((self.chances.T[:, :, None] * self.signs[:, None]).reshape(len(self.signs), -1))

    def _posterior(self, is_chosen: BoolArray) -> Single:
        logs = self._indicators(self.leads[is_chosen & self.is_alone]) @ np.log(self.chances)
        logs += np.log(self.prior + 1e-20)
        for part in np.flatnonzero(is_chosen & ~self.is_alone).tolist():
            logs += np.log(self._likelihood(part))
        weights = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), LEAST_LOG))
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def _accuracy(self, weights: Single) -> FloatArray:
        margins = np.abs(weights @ self.signs) / weights.sum(axis=1, keepdims=True)
        return np.asarray(0.5 + margins.mean(axis=0, dtype=float) / 2)
