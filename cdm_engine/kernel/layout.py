"""Arranges rows of answers as a tree for the C kernel, whose terms csrc/estep.h explains."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from cdm_engine.arrays import FloatArray, IntArray
from cdm_engine.data.coding import encode, radices, sort_keys
from cdm_engine.data.passages import INDEPENDENT, Testlets, quadrature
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
    parts: IntArray
    weights: FloatArray
    n_parts: int
    copy: int


class Piece(NamedTuple):
    """Some rows, which one thread sweeps."""

    is_long: bool  # no rows share a node, and each power of two is carried in an integer
    levels: tuple[Level, ...]
    weights: FloatArray


class RowTree(NamedTuple):
    """The tree of a cohort's rows, cut into pieces."""

    stages: list[Stage]
    pieces: list[Piece]
    order: IntArray | slice  # of their rows; without elimination, the rows keep theirs


_layouts: WeakKeyDictionary[Patterns, dict[object, RowTree]] = WeakKeyDictionary()


def layout_of(
    patterns: Patterns,
    elimination: Elimination,
    pieces: int | None,
    is_long: bool,
    testlets: Testlets = INDEPENDENT,
) -> RowTree:
    """The tree of these rows, cached for as long as they live. `pieces=None` cuts them by their work."""
    known = _layouts.setdefault(patterns, {})
    if (key := (elimination, pieces, is_long, testlets.numbers, testlets.n_nodes)) not in known:
        known[key] = _arrange(patterns, elimination, pieces, is_long, testlets)
    return known[key]


def _arrange(
    patterns: Patterns, elimination: Elimination, pieces: int | None, is_long: bool, testlets: Testlets
) -> RowTree:
    answers, steps, weights = patterns.answers, patterns.item_steps.counts, patterns.weights
    radix, items = radices(answers, steps + 1), list(elimination.items)
    order: IntArray | slice = slice(None)
    if items != sorted(items):
        order = np.lexsort(sort_keys(answers, radix, items))
        answers, weights = np.take(answers.T, order, axis=1).T, weights[order]
    alike = _alike(answers, [] if is_long else items)
    nodes = np.r_[1, np.cumsum(np.bincount(alike, minlength=len(items)))[: len(items) - 1], len(answers)]
    schedule = partial(cheapest, elimination, testlets.members, radix, nodes, is_long=is_long)
    pieces = pieces or worthwhile_pieces(schedule(1), len(answers))
    stages = schedule(pieces).stages
    edges = np.linspace(0, len(answers), min(pieces, len(answers)) + 1).astype(int)
    levels = zip(*_levels(answers, steps, radix, stages, alike, edges, testlets.n_nodes), strict=True)
    parts = zip(levels, np.split(weights, edges[1:-1]), strict=True)
    return RowTree(stages, [Piece(is_long, *each) for each in parts], order)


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
    n_effects: int,
) -> Iterator[list[Level]]:
    """Yields, for each stage, its level in each piece. A node is identified by its first row."""
    parents = edges[:-1]
    for stage, depth in zip(stages, accumulate(len(stage.items) for stage in stages), strict=True):
        is_new = (alike < depth) | (stage is stages[-1])
        is_new[parents] = True
        nodes = np.flatnonzero(is_new)
        table = _Table(answers, steps, radix, stage, nodes, n_effects)
        child_ends = np.searchsorted(nodes, np.r_[parents[1:], len(answers)])
        yield [
            table.level(slice(start, end), (ends - start).astype(np.uint32))
            for ends, (start, end) in zip(
                np.split(child_ends, np.searchsorted(parents, edges[1:-1])),
                pairwise(np.searchsorted(nodes, edges)),
                strict=True,
            )
        ]
        parents = nodes


class _Table:
    """A stage's table of likelihoods, and where the answers of some rows stand in it.

    It holds the blocks, then the passages' blocks at each value of the effect, then the passages' patterns.
    """

    def __init__(
        self,
        answers: NDArray[np.int8],
        steps: IntArray,
        radix: IntArray,
        stage: Stage,
        rows: IntArray,
        n_effects: int,
    ) -> None:
        blocks, tabulated = stage.blocks + stage.parts, stage.blocks + stage.parts * n_effects
        sizes = np.array([radix[block].prod() for block in blocks], dtype=np.uint32)
        codes = np.column_stack([encode(answers, radix, block)[rows] for block in blocks])
        may_be_blank = [(radix[block] > steps[block] + 1).all() for block in blocks]
        entries = codes + (np.cumsum(sizes, dtype=np.uint32) - sizes)
        is_blank = (codes == sizes - 1) & may_be_blank
        ends = np.cumsum([len(stage.blocks), *map(len, stage.passages)])
        self.factors, *of_passages, _ = np.hsplit(entries, ends)
        own, *blanks, _ = np.hsplit(is_blank, ends)
        self.is_blank = np.column_stack([own, *(each.all(axis=1) for each in blanks)])
        self.n_parts = max(map(len, stage.passages), default=0)
        self.patterns = [_distinct(each, self.n_parts, int(sizes.sum()) - 1) for each in of_passages]
        self.copy = int(sizes[len(stage.blocks) :].sum())
        self.size = int(sizes.sum()) + (n_effects - 1) * self.copy
        items = [item for block in tabulated for item in block]
        of_items = steps[items], radix[items], np.cumsum([len(block) for block in tabulated])
        self.steps, self.radix, self.block_ends = (each.astype(np.uint32) for each in of_items)
        self.width, self.weights = stage.width, quadrature(n_effects)[1]

    def level(self, rows: slice, child_ends: IntArray) -> Level:
        """For these of its rows. A long passage gets entries only for the patterns that they have."""
        factors, parts = [self.factors[rows]], np.zeros((0, self.n_parts), np.uint32)
        for distinct, of_row in self.patterns:
            own = of_row[rows]
            used, own = (
                np.unique(own, return_inverse=True) if 4 * len(distinct) > len(own) else (slice(None), own)
            )
            factors.append((self.size + len(parts) + own).astype(np.uint32))
            parts = np.vstack([parts, distinct[used]])
        kept = _without_blanks(np.column_stack(factors), self.is_blank[rows])
        return Level(
            self.width,
            self.steps,
            self.radix,
            self.block_ends,
            child_ends,
            np.ascontiguousarray(kept),
            parts,
            self.weights,
            self.n_parts,
            self.copy,
        )


def _distinct(entries: IntArray, width: int, filler: int) -> tuple[IntArray, IntArray]:
    """The distinct rows of (rows, blocks) entries, filled up to this width; and which of them each row is."""
    of_row = np.zeros(len(entries), np.int64)
    for column in entries.T:
        _, firsts, of_row = np.unique(of_row * (filler + 1) + column, return_index=True, return_inverse=True)
    return np.pad(entries[firsts], ((0, 0), (0, width - entries.shape[1])), constant_values=filler), of_row


def _without_blanks(factors: IntArray, is_blank: NDArray[np.bool_]) -> IntArray:
    """Drops unanswered blocks, whose likelihood is 1. In a booklet design they are the majority."""
    if not is_blank.any():
        return factors
    width = max(1, int((~is_blank).sum(axis=1).max()))
    return np.take_along_axis(factors, np.argsort(is_blank, axis=1, kind="stable")[:, :width], axis=1)
