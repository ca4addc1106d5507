"""How well a model predicts a student who was left out of its fit, by Watanabe's (2010) WAIC:

log of the mean likelihood over the draws  -  the variance of its logarithm.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy.special import logsumexp

from cdm_engine.arrays import FloatArray
from cdm_engine.data.survey import Sampled
from cdm_engine.inference.graded_posterior import GradedPosterior
from cdm_engine.inference.graded_sampling import chain_nodes, power_of_two
from cdm_engine.inference.posterior import Posterior
from cdm_engine.kernel.averaging import Draws, map_log_likelihoods, row_log_likelihoods
from cdm_engine.kernel.estep import own_cells
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.model.graded import GradedDraws

VARIED_DRAWS, VARIED_CELLS = 24, 2**22  # of the graded model, and rows x nodes of each; by judgement


class Comparison(NamedTuple):
    first: float  # the log-likelihood of a held-out student, on average
    second: float
    error: float  # the standard error of their difference

    @classmethod
    def of(cls, students: Sampled, *models: Posterior | GradedDraws | Draws) -> Self:
        """Of two models that were fitted to these students, perhaps among others."""
        weights = students.patterns.weights / students.patterns.weights.sum()
        with single_threaded_blas():
            first, second = (held_out(students, each) for each in models)
        squares = students.sampling.squares @ (first - second - weights @ (first - second)) ** 2
        return cls(weights @ first, weights @ second, math.sqrt(squares) / students.patterns.weights.sum())

    @property
    def gain(self) -> float:
        """Of the first over the second, in standard errors."""
        return (self.first - self.second) / (self.error + 1e-12)


def held_out(students: Sampled, model: Posterior | GradedDraws | Draws) -> FloatArray:
    """(rows,)"""
    patterns = students.patterns
    match model:
        case GradedPosterior():
            return held_out(students, model.graded)
        case Posterior():
            return held_out(students, model.draws_for(patterns))
        case GradedDraws():
            # The mean likelihood needs all the points. Its variance needs the same nodes in every draw.
            testlets = model.passages.on(patterns.items)
            mean = row_log_likelihoods(patterns, model.success, model.nodes.weights, testlets)
            _, variance = _mean_and_variance(
                students, _on_common_nodes(model, len(patterns.weights))._replace(testlets=testlets)
            )
            return np.asarray(mean - variance)
        case _:
            return np.asarray(np.subtract(*_mean_and_variance(students, model)))


def _mean_and_variance(students: Sampled, draws: Draws) -> FloatArray:
    """(2, rows): the formula's two terms. A student who weighs more moves the fit more."""
    patterns = students.patterns
    counted = students.power * patterns.weights / patterns.counts

    def terms(rows: slice, logs: FloatArray) -> FloatArray:
        variance = logs.var(axis=0, ddof=min(1, len(logs) - 1))
        return np.array([logsumexp(logs, axis=0) - math.log(len(logs)), counted[rows] * variance])

    return np.hstack(list(map_log_likelihoods(terms, patterns, draws)))


def _on_common_nodes(graded: GradedDraws, rows: int) -> Draws:
    least = chain_nodes(graded.items.required)
    nodes = graded.nodes.first(
        power_of_two(VARIED_CELLS / rows, least, min(4 * least, len(graded.nodes.weights)))
    )
    tables = np.array([graded.items.success(p, p.skills(nodes.points)) for p in graded.spaced(VARIED_DRAWS)])
    return Draws(
        own_cells(tables[0]), tables.reshape(len(tables), -1), np.tile(nodes.weights, (len(tables), 1))
    )
