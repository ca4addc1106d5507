"""Score vectors, and information matrices as sums of their outer products.

A score is the gradient of a row's log-likelihood in a model's parameters. By Fisher's identity it is the
posterior mean, over states, of the gradient that a known state would give. For a parameter b, each step that
was reached adds (x - p) / (p (1 - p)) × dp/db, where x is 1 if it was passed and p is its success.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from cdm_engine.arrays import FloatArray, IntArray, ratio
from cdm_engine.data.patterns import Patterns, pool_scores
from cdm_engine.kernel.averaging import posteriors
from cdm_engine.kernel.estep import Dependence, EStep, ExpectedCounts
from cdm_engine.model.derivatives import item_models, per_group
from cdm_engine.model.fit import Fit
from cdm_engine.model.items import ItemModel
from cdm_engine.model.replicates import simulate_like

BLOCK_CELLS = 2**17  # rows x parameters that stay in the cache

Blocks = Iterator[tuple[slice, FloatArray]]  # consecutive rows, with their (rows, parameters) scores


class Scored(Protocol):
    """A latent class model at one point."""

    @property
    def success(self) -> FloatArray: ...
    @property
    def shares(self) -> FloatArray: ...
    @property
    def size(self) -> int: ...
    def scores(self, answers: NDArray[np.int8], posterior: FloatArray) -> FloatArray: ...


def score_blocks(patterns: Patterns, model: Scored) -> Blocks:
    """All blocks but the last have at least as many rows as parameters, to be worth an outer product."""
    length, first, parts = max(256, BLOCK_CELLS // model.size), 0, []
    for rows, posterior in posteriors(patterns, model.success, model.shares):
        for start in range(rows.start, rows.stop, length):
            end = min(start + length, rows.stop)
            parts.append(model.scores(patterns.answers[start:end], posterior[start - rows.start :][:length]))
            if end - first >= model.size or end == len(patterns.weights):
                yield slice(first, end), np.vstack(parts)
                first, parts = end, []


def aligned(patterns: Patterns, fit: Fit) -> Patterns:
    """The responses that a fit was estimated from, in its categories. Their items must be in its order."""
    if patterns.items != fit.qmatrix.items:
        raise ValueError("Pool the responses with `items=fit.qmatrix.items`.")
    return patterns.recoded(fit.categories)


class GroupCounts(NamedTuple):
    """The E-step by group of states. The groups of all steps are numbered in turn."""

    items: list[ItemModel]  # by step
    groups: IntArray  # (steps, states)
    success: FloatArray  # (groups,)
    expected: ExpectedCounts

    @classmethod
    def of(cls, patterns: Patterns, fit: Fit) -> Self:
        items = item_models(fit)
        firsts = np.cumsum([0, *(len(item.groups) for item in items[:-1])])
        groups = np.array([item.of_state for item in items]) + firsts[:, None]
        success = np.concatenate([per_group(*each) for each in zip(items, fit.success, strict=True)])
        estep = EStep(patterns, groups, Dependence(fit.states, fit.required))
        return cls(items, groups, success, estep(success, fit.shares))


class GroupScores:
    """The scores in the success probability of every group of states, at every step.

    Where a whole group answers alike, its probability rests on a bound and its score is just the posterior
    of the group. An outer product would take that for the score in a share, and find neither determined.
    So the scores are centred, and the information that this removes stands apart, in `at_bounds`.
    """

    def __init__(self, patterns: Patterns, fit: Fit, is_centred: bool = True) -> None:
        self.items, groups, success, counts = GroupCounts.of(patterns, fit)
        self.widths, self._steps = [len(item.groups) for item in self.items], fit.item_steps
        centre = ratio(counts.right, counts.reached, 0) if is_centred else success
        self.at_bounds: FloatArray = counts.reached * ((centre - success) / (success * (1 - success))) ** 2
        self._wrong, self._right = ((answer - centre) / (success * (1 - success)) for answer in (0, 1))
        self._members = sparse.csc_array(
            (np.ones(groups.size), groups.T.ravel(), np.arange(0, groups.size + 1, len(self.items)))
        )

    def __call__(self, answers: NDArray[np.int8], posterior: FloatArray) -> FloatArray:
        """(rows, groups)"""
        given = np.repeat(self._steps.outcomes(answers), self.widths, axis=1)
        return np.asarray(
            (self._members @ posterior.T).T * (self._right * (given == 1) + self._wrong * (given == 0))
        )


DRAWS = 20_000  # simulated students behind the expected information


class ScoreSums(NamedTuple):
    products: list[FloatArray]  # per weighting, (parameters, parameters): the sum of weight * score * score'
    totals: FloatArray  # (clusters, parameters): each cluster's weighted sum of scores


def score_sums(
    patterns: Patterns,
    model: Scored,
    weightings: Sequence[FloatArray],
    clusters: sparse.csc_array | None = None,
    progress: Callable[[], object] = lambda: None,
) -> ScoreSums:
    """Sums the scores in one pass. Each weighting has one weight per row; `clusters` is as in `Sampling`."""
    products = [np.zeros((model.size, model.size)) for _ in weightings]
    totals = np.zeros((0 if clusters is None else clusters.shape[0], model.size))
    for rows, scores in score_blocks(patterns, model):
        progress()
        for product, weights in zip(products, weightings, strict=True):
            scaled = scores * np.sqrt(weights[rows, None])
            product += scaled.T @ scaled  # SciPy's dsyrk could add in place, but would stop the other threads
        if clusters is not None:
            present = np.unique(clusters[:, rows].indices)
            totals[present] += clusters[:, rows][present] @ scores
    return ScoreSums(products, totals)


def expected_information(patterns: Patterns, model: Scored, draws: int = DRAWS) -> FloatArray:
    """The information per student, from simulated ones who were given the same items as the real ones.

    Unlike the real students' own scores, it has full rank in a small sample and costs no more in a large one.
    """
    rng = np.random.default_rng(0)
    state = rng.choice(len(model.shares), draws, p=model.shares / model.shares.sum())
    answers = simulate_like(patterns, model.success.T[state], rng)
    drawn = pool_scores(patterns.items, answers, None, None, patterns.categories)
    return score_sums(drawn, model, [drawn.weights / draws]).products[0]
