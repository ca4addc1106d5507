"""Rows' posteriors over the states, averaged over several draws of a model's parameters."""

import math
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import NamedTuple, TypeVar

import numpy as np

from cdm_engine.arrays import FloatArray, IntArray
from cdm_engine.kernel.estep import POSTERIOR_CELLS, checked, sweep
from cdm_engine.kernel.layout import Layout
from cdm_engine.kernel.threads import single_threaded_blas, spread
from cdm_engine.patterns import Patterns

R = TypeVar("R")


class Draws(NamedTuple):
    """Of any latent class model. A cell is a success probability that some states share."""

    cells: IntArray  # (steps, states) each one's cell
    probabilities: FloatArray  # (draws, cells)
    shares: FloatArray  # (draws, states)


class Averaged(NamedTuple):
    rows: slice  # of the pooled rows
    posterior: FloatArray  # (rows, states) the mean over the draws
    log_likelihoods: FloatArray  # (draws, rows)


def single_draw(success: FloatArray, shares: FloatArray) -> Draws:
    return Draws(np.arange(success.size).reshape(success.shape), success.reshape(1, -1), shares[None])


def map_averaged(function: Callable[[Averaged], R], patterns: Patterns, draws: Draws) -> Iterator[R]:
    """`function` of consecutive pieces of the rows, computed on all threads and yielded in order."""
    n_states = draws.shares.shape[1]
    layouts = patterns.layouts(math.ceil(len(patterns.weights) / max(32, POSTERIOR_CELLS // n_states)))
    starts = accumulate((len(layout.weights) for layout in layouts), initial=0)

    def average(piece: tuple[int, Layout]) -> R:
        start, layout = piece
        size, log_likelihoods = len(layout.weights), []
        total, posterior = np.zeros((size, n_states)), np.empty((size, n_states))
        for probabilities, shares in zip(draws.probabilities, draws.shares, strict=True):
            model = checked(patterns, probabilities.take(draws.cells), shares)
            log_likelihoods.append(sweep(layout, *model, posterior, True))
            total += posterior
        total /= len(log_likelihoods)
        return function(Averaged(slice(start, start + size), total, np.array(log_likelihoods)))

    with single_threaded_blas():
        yield from spread(average, list(zip(starts, layouts, strict=False)))


def row_log_likelihoods(patterns: Patterns, success: FloatArray, shares: FloatArray) -> FloatArray:
    """(rows,) under one model."""
    pieces = map_averaged(lambda piece: piece.log_likelihoods[0], patterns, single_draw(success, shares))
    return np.concatenate(list(pieces))
