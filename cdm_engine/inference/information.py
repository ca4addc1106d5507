"""Information matrices, as sums of outer products of score vectors."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from cdm_engine.arrays import FloatArray
from cdm_engine.data.patterns import Patterns, pool_scores
from cdm_engine.inference.scores import Scored, score_blocks
from cdm_engine.model.replicates import simulate_like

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
    """In one pass over the rows. Each weighting has one weight per row; `clusters` is as in `Sampling`."""
    uppers = [np.zeros((model.size, model.size), order="F") for _ in weightings]  # BLAS adds to them in place
    totals = np.zeros((0 if clusters is None else clusters.shape[0], model.size))
    for rows, scores in score_blocks(patterns, model):
        progress()
        for upper, weights in zip(uppers, weightings, strict=True):
            linalg.blas.dsyrk(1.0, (scores * np.sqrt(weights[rows, None])).T, 1.0, upper, overwrite_c=True)
        if clusters is not None:
            present = np.unique(clusters[:, rows].indices)
            totals[present] += clusters[:, rows][present] @ scores
    return ScoreSums([upper + np.triu(upper, 1).T for upper in uppers], totals)


def expected_information(patterns: Patterns, model: Scored, draws: int = DRAWS) -> FloatArray:
    """Per student: from simulated ones who were given the same items as the real ones.

    Unlike the real students' own scores, it has full rank in a small sample and costs no more in a large one.
    """
    rng = np.random.default_rng(0)
    state = rng.choice(len(model.shares), draws, p=model.shares / model.shares.sum())
    answers = simulate_like(patterns, model.success.T[state], rng)
    drawn = pool_scores(patterns.items, answers, None, None, patterns.categories)
    return score_sums(drawn, model, [drawn.weights / draws]).products[0]
