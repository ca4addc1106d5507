"""Rows' posteriors over the states, under one model or averaged over several draws of its parameters."""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple, TypeVar

import numpy as np

from cdm_engine.arrays import FloatArray, IntArray
from cdm_engine.data.passages import INDEPENDENT, Testlets
from cdm_engine.data.patterns import Patterns
from cdm_engine.kernel.elimination import Elimination
from cdm_engine.kernel.estep import check_shape, own_cells
from cdm_engine.kernel.layout import Piece, layout_of
from cdm_engine.kernel.sweep import Goal, Slots, safely, sweep
from cdm_engine.kernel.threads import parallel_map, single_threaded_blas

R = TypeVar("R")

POSTERIOR_CELLS = 2**19  # rows x states held at a time: 4 MB per thread
FEWEST_ROWS = 32  # of a piece, over which the cost of building its tables is shared. Set by judgement


class Draws(NamedTuple):
    """Draws of a latent class model's parameters. A cell is a success probability that some states share."""

    cells: IntArray  # (steps, states) each one's cell
    probabilities: FloatArray  # (draws, cells)
    shares: FloatArray  # (draws, states)
    testlets: Testlets = INDEPENDENT


class Averaged(NamedTuple):
    rows: slice  # of the pooled rows
    posterior: FloatArray  # (rows, states) the mean over the draws
    log_likelihoods: FloatArray  # (draws, rows)


def single_draw(success: FloatArray, shares: FloatArray, testlets: Testlets = INDEPENDENT) -> Draws:
    return Draws(own_cells(success), success.reshape(1, -1), shares[None], testlets)


def map_averaged(function: Callable[[Averaged], R], patterns: Patterns, draws: Draws) -> Iterator[R]:
    """Applies `function` to consecutive pieces of the rows on all threads, and yields in order."""
    with single_threaded_blas():
        yield from parallel_map(lambda job: function(job()), _jobs(patterns, draws, Goal.POSTERIORS))


def posteriors(
    patterns: Patterns, success: FloatArray, shares: FloatArray, testlets: Testlets = INDEPENDENT
) -> Iterator[tuple[slice, FloatArray]]:
    """Yields consecutive slices of the pooled rows, each with its (rows, states) posterior."""
    return (
        job()[:2] for job in _jobs(patterns, _checked(patterns, success, shares, testlets), Goal.POSTERIORS)
    )


def map_posteriors(
    function: Callable[[slice, FloatArray], R],
    patterns: Patterns,
    success: FloatArray,
    shares: FloatArray,
    testlets: Testlets = INDEPENDENT,
) -> Iterator[R]:
    """Applies `function` to each slice and its posterior on all threads, and yields in order."""
    return map_averaged(
        lambda piece: function(piece.rows, piece.posterior),
        patterns,
        _checked(patterns, success, shares, testlets),
    )


def map_log_likelihoods(
    function: Callable[[slice, FloatArray], R], patterns: Patterns, draws: Draws
) -> Iterator[R]:
    """Applies `function` to each slice and its (draws, rows) log-likelihoods, and yields in order."""

    def of_piece(job: Callable[[], Averaged]) -> R:
        piece = job()
        return function(piece.rows, piece.log_likelihoods)

    return parallel_map(of_piece, _jobs(patterns, draws, Goal.MARGINALS))


def row_log_likelihoods(
    patterns: Patterns, success: FloatArray, shares: FloatArray, testlets: Testlets = INDEPENDENT
) -> FloatArray:
    """(rows,): the marginal log-likelihood of each pooled row under one model."""
    pieces = map_log_likelihoods(
        lambda _, logs: logs[0], patterns, _checked(patterns, success, shares, testlets)
    )
    return np.concatenate(list(pieces))


def _checked(patterns: Patterns, success: FloatArray, shares: FloatArray, testlets: Testlets) -> Draws:
    check_shape(patterns, success, shares)
    return single_draw(np.asarray(success, dtype=float), np.asarray(shares), testlets)


def _jobs(patterns: Patterns, draws: Draws, goal: Goal) -> list[Callable[[], Averaged]]:
    n_states = draws.shares.shape[1]
    n_pieces = math.ceil(len(patterns.weights) / max(FEWEST_ROWS, POSTERIOR_CELLS // n_states))

    @cache
    def arranged(is_long: bool) -> tuple[list[Piece], Slots, list[FloatArray]]:
        stages, pieces, _ = layout_of(
            patterns, Elimination.none(len(patterns.items), n_states), n_pieces, is_long, draws.testlets
        )
        slots = Slots.of(draws.cells, np.arange(n_states), patterns.item_steps, stages, draws.testlets)
        return (
            pieces,
            slots,
            [slots.mixing.centred(each, draws.testlets.effects) for each in draws.probabilities],
        )

    def average(number: int, start: int, is_long: bool) -> Averaged:
        pieces, slots, probabilities = arranged(is_long)
        piece, size = pieces[number], len(pieces[number].weights)
        total = np.zeros((size if goal == Goal.POSTERIORS else 0, slots.width))
        logs = [
            sweep(goal, piece, slots.filled(each, draws.testlets.effects, shares), total).by_row
            for each, shares in zip(probabilities, draws.shares, strict=True)
        ]
        return Averaged(slice(start, start + size), total[:, :n_states] / len(logs), np.array(logs))

    starts = np.cumsum([0, *(len(piece.weights) for piece in arranged(False)[0])]).tolist()
    return [partial(safely, partial(average, *each)) for each in enumerate(starts[:-1])]
