"""Arranges rows of answers as a tree for the C kernel, whose terms csrc/estep.h explains."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from cdm_engine.arrays import FloatArray, IntArray
from cdm_engine.data.coding import encode, radices, sort_keys
from cdm_engine.data.patterns import Patterns
from cdm_engine.kernel.elimination import Elimination
from cdm_engine.kernel.schedule import Stage, cheapest, worthwhile_pieces


class Level(NamedTuple):
    """One level of the tree. Its fields are those of `Level` in csrc/estep.h."""

    width: int
    steps: IntArray
    radix: IntArray
    block_ends: IntArray
    child_ends: IntArray
    factors: IntArray


class Piece(NamedTuple):
    """Some rows, which one thread sweeps."""

    is_long: bool  # in one level, with each power of two carried in an integer
    levels: tuple[Level, ...]
    weights: FloatArray


class RowTree(NamedTuple):
    """The tree of a cohort's rows, cut into pieces."""

    stages: list[Stage]
    pieces: list[Piece]  # without elimination, the rows keep their order


_layouts: WeakKeyDictionary[Patterns, dict[object, RowTree]] = WeakKeyDictionary()


def layout_of(patterns: Patterns, elimination: Elimination, pieces: int | None, is_long: bool) -> RowTree:
    """The tree of these rows, cached for as long as they live. `pieces=None` cuts them by their work."""
    known = _layouts.setdefault(patterns, {})
    if (key := (elimination, pieces, is_long)) not in known:
        known[key] = _arrange(patterns, *key)
    return known[key]


def _arrange(patterns: Patterns, elimination: Elimination, pieces: int | None, is_long: bool) -> RowTree:
    answers, steps, weights = patterns.answers, patterns.item_steps.counts, patterns.weights
    radix, items = radices(answers, steps + 1), list(elimination.items)
    if items != sorted(items):
        order = np.lexsort(sort_keys(answers, radix, items))
        answers, weights = np.take(answers.T, order, axis=1).T, weights[order]
    alike = _alike(answers, items)
    nodes = np.r_[1, np.cumsum(np.bincount(alike, minlength=len(items)))[: len(items) - 1], len(answers)]
    pieces = pieces or worthwhile_pieces(cheapest(elimination, radix, nodes, 1, is_long), len(answers))
    stages = cheapest(elimination, radix, nodes, pieces, is_long).stages
    edges = np.linspace(0, len(answers), min(pieces, len(answers)) + 1).astype(int)
    levels = zip(*_levels(answers, steps, radix, stages, alike, edges), strict=True)
    return RowTree(
        stages, [Piece(is_long, *each) for each in zip(levels, np.split(weights, edges[1:-1]), strict=True)]
    )


def _alike(answers: NDArray[np.int8], items: Sequence[int]) -> IntArray:
    """The length of each row's common prefix with the row before it, over these items in turn."""
    alike, is_same = np.zeros(len(answers), dtype=np.uint16), np.ones(len(answers) - 1, dtype=bool)
    for item in items:
        is_same &= answers[1:, item] == answers[:-1, item]
        alike[1:] += is_same
    return alike


def _levels(
    answers: NDArray[np.int8],
    steps: IntArray,
    radix: IntArray,
    stages: Sequence[Stage],
    alike: IntArray,
    edges: IntArray,
) -> Iterator[list[Level]]:
    """Yields, for each stage, its level in each piece. A node is identified by its first row."""
    parents = edges[:-1]
    for stage, depth in zip(stages, accumulate(len(stage.items) for stage in stages), strict=True):
        is_new = (alike < depth) | (stage is stages[-1])
        is_new[parents] = True
        nodes = np.flatnonzero(is_new)
        factors, is_blank = _factors(answers, steps, radix, stage, nodes)
        child_ends = np.searchsorted(nodes, np.r_[parents[1:], len(answers)])
        of_items = steps[stage.items], radix[stage.items], np.cumsum([len(block) for block in stage.blocks])
        own_steps, own_radix, block_ends = (each.astype(np.uint32) for each in of_items)
        yield [
            Level(
                stage.width,
                own_steps,
                own_radix,
                block_ends,
                (ends - start).astype(np.uint32),
                _without_blanks(factors[start:end], is_blank[start:end]),
            )
            for ends, (start, end) in zip(
                np.split(child_ends, np.searchsorted(parents, edges[1:-1])),
                pairwise(np.searchsorted(nodes, edges)),
                strict=True,
            )
        ]
        parents = nodes


def _factors(
    answers: NDArray[np.int8], steps: IntArray, radix: IntArray, stage: Stage, rows: IntArray
) -> tuple[IntArray, NDArray[np.bool_]]:
    """Two (rows, blocks) arrays: each block's entry in the table, and whether it is wholly unanswered."""
    sizes = np.array([radix[block].prod() for block in stage.blocks], dtype=np.uint32)
    codes = np.column_stack([encode(answers, radix, block)[rows] for block in stage.blocks])
    may_be_blank = [(radix[block] > steps[block] + 1).all() for block in stage.blocks]
    return codes + (np.cumsum(sizes, dtype=np.uint32) - sizes), (codes == sizes - 1) & may_be_blank


def _without_blanks(factors: IntArray, is_blank: NDArray[np.bool_]) -> IntArray:
    """Drops unanswered blocks, whose likelihood is 1. In a booklet design they are the majority."""
    if not is_blank.any():
        return factors
    width = max(1, int((~is_blank).sum(axis=1).max()))
    return np.take_along_axis(factors, np.argsort(is_blank, axis=1, kind="stable")[:, :width], axis=1)
