"""Rows' posterior means under a model of many points, whose posteriors would be too wide to hold.

The points are swept a few at a time, so that a piece can have enough rows to pay for its tables.
"""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from cdm_engine.arrays import FloatArray
from cdm_engine.data.passages import INDEPENDENT, Testlets
from cdm_engine.data.patterns import Patterns
from cdm_engine.kernel.elimination import Elimination
from cdm_engine.kernel.estep import own_cells
from cdm_engine.kernel.layout import Piece, layout_of
from cdm_engine.kernel.sweep import Goal, Slots, safely, sweep
from cdm_engine.kernel.threads import parallel_map, single_threaded_blas

R = TypeVar("R")

WIDTH = 128  # points that are swept together
MOST_ROWS, MOST_CELLS = 2048, 2**21  # of a piece, and of its rows x columns: 16 MB per thread


class Means(NamedTuple):
    rows: slice  # of the pooled rows
    means: FloatArray  # (rows, columns)
    log_likelihoods: FloatArray  # (rows,)


def map_means(
    function: Callable[[Means], R],
    patterns: Patterns,
    success: FloatArray,
    weights: FloatArray,
    values: sparse.csr_array,
    testlets: Testlets = INDEPENDENT,
) -> Iterator[R]:
    """Applies `function` to the means of the (points, columns) `values`, piece by piece, and yields in order.

    The points must be a multiple of WIDTH. It is quickest if neighbouring points fill the same columns.
    """
    n_pieces = math.ceil(len(patterns.weights) / np.clip(MOST_CELLS // values.shape[1], 1, MOST_ROWS))
    runs = [slice(first, first + WIDTH) for first in range(0, len(weights), WIDTH)]
    columns = [np.unique(values[run].indices) for run in runs]
    blocks = [values[run][:, own].toarray() for run, own in zip(runs, columns, strict=True)]

    @cache
    def arranged(is_long: bool) -> tuple[list[Piece], Slots, list[FloatArray]]:
        stages, pieces, _ = layout_of(
            patterns, Elimination.none(len(patterns.items), WIDTH), n_pieces, is_long, testlets
        )
        slots = Slots.of(
            own_cells(success[:, :WIDTH]), np.arange(WIDTH), patterns.item_steps, stages, testlets
        )
        return (
            pieces,
            slots,
            [slots.mixing.centred(success[:, run].ravel(), testlets.effects) for run in runs],
        )

    def means(number: int, start: int, is_long: bool) -> Means:
        pieces, slots, tables = arranged(is_long)
        piece, size = pieces[number], len(pieces[number].weights)
        posterior, logs, parts = np.empty((size, WIDTH)), [], []
        for run, table, block in zip(runs, tables, blocks, strict=True):
            posterior.fill(0)
            model = slots.filled(table, testlets.effects, weights[run])
            logs.append(sweep(Goal.POSTERIORS, piece, model, posterior).by_row)
            parts.append(block.T @ posterior.T)
        shares = np.exp(logs - (largest := np.max(logs, axis=0)))
        whole, total = shares.sum(axis=0), np.zeros((values.shape[1], size))
        for own, part, share in zip(columns, parts, shares / whole, strict=True):
            total[own] += part * share
        return Means(slice(start, start + size), total.T, largest + np.log(whole))

    starts = np.cumsum([0, *(len(piece.weights) for piece in arranged(False)[0])]).tolist()
    jobs = [partial(means, *each) for each in enumerate(starts[:-1])]
    with single_threaded_blas():
        yield from parallel_map(lambda job: function(safely(job)), jobs)
