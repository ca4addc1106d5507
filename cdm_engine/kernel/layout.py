"""Arranges sorted answer rows for the C kernel, whose terms csrc/estep.h explains."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cdm_engine.arrays import FloatArray, IntArray

MISSING = -1
LEVEL_1_ENTRIES = 80  # table entries that fit a core's first cache
LEVEL_2_ENTRIES = 2000
BLOCK_SIZES = (4, 9, 16, 32, 64, 81, 128, 256, 512, 729)


class Layout(NamedTuple):
    categories: IntArray
    radix: IntArray
    block_ends: IntArray
    run_ends: IntArray
    heads: IntArray
    tails: IntArray
    weights: FloatArray


def radices(answers: NDArray[np.int8], categories: IntArray) -> IntArray:
    """How many values each item takes: its categories, and perhaps missing."""
    return np.asarray(categories + (answers.min(axis=0) == MISSING), dtype=np.uint32)


def cut_blocks(radix: IntArray, first: int, limit: int) -> list[range]:
    """Consecutive items from `first` on, in blocks of at most `limit` answer patterns."""
    starts, size = [], limit
    for item, values in enumerate(radix[first:].tolist(), first):
        size *= values
        if size > limit:
            starts.append(item)
            size = values
    return [range(start, end) for start, end in pairwise([*starts, len(radix)])]


def encode(answers: NDArray[np.int8], radix: IntArray, block: range) -> NDArray[np.uint16]:
    """Each row's answers to a block as a number: the first item is the lowest digit; missing counts last."""
    code = np.zeros(len(answers), dtype=np.uint16)
    for item in reversed(block):
        code *= np.uint16(radix[item])
        code += np.minimum(answers[:, item].view(np.uint8), np.uint8(radix[item] - 1))
    return code


def arrange(
    answers: NDArray[np.int8], categories: IntArray, weights: FloatArray, pieces: int
) -> list[Layout]:
    radix, change = radices(answers, categories), _first_change(answers)
    head, tail = _cheapest_blocks(radix, change, pieces)
    sizes = np.array([radix[block].prod() for block in head + tail], dtype=np.uint32)
    offsets = np.cumsum(sizes, dtype=np.uint32) - sizes
    entries = np.column_stack([encode(answers, radix, block) for block in head + tail]) + offsets
    is_blank = (
        np.array([(radix > categories)[block].all() for block in tail])
        & (entries == offsets + sizes - 1)[:, len(head) :]
    )
    of_items = categories.astype(np.uint32), radix, np.array([block.stop for block in head + tail], np.uint32)
    layouts = []
    for start, end in pairwise(np.linspace(0, len(answers), min(pieces, len(answers)) + 1).astype(int)):
        runs = np.r_[0, 1 + np.flatnonzero(change[start + 1 : end] < tail[0].start)]
        heads = entries[start + runs, : len(head)]
        tails = _without_blanks(entries[start:end, len(head) :], is_blank[start:end])
        run_ends = np.r_[runs[1:], end - start].astype(np.uint32)
        layouts.append(Layout(*of_items, run_ends, heads.copy(), tails.copy(), weights[start:end]))
    return layouts


def _first_change(answers: NDArray[np.int8]) -> IntArray:
    """The first item at which each row differs from the one before it."""
    change, is_same = np.zeros(len(answers), dtype=np.uint16), np.ones(len(answers) - 1, dtype=bool)
    for item in answers.T:
        is_same &= item[1:] == item[:-1]
        change[1:] += is_same
    return change


def _cheapest_blocks(radix: IntArray, change: IntArray, pieces: int) -> tuple[list[range], list[range]]:
    """The head and tail blocks with the least estimated work, counted in table entries touched."""
    runs = np.cumsum(np.bincount(change, minlength=len(radix)))  # runs[n - 1] with a head of n items

    def work(head: list[range], tail: list[range]) -> float:
        head_size, tail_size = (sum(int(radix[block].prod()) for block in part) for part in (head, tail))
        distance = np.interp(
            tail_size,
            [LEVEL_1_ENTRIES, 4 * LEVEL_1_ENTRIES, LEVEL_2_ENTRIES, 2 * LEVEL_2_ENTRIES],
            [1, 1.8, 1.9, 6],
        )
        per_run = runs[tail[0].start - 1] * (3 + 2 * len(head)) if head else 0
        return float(len(change) * len(tail) * distance + per_run + 3 * pieces * (head_size + tail_size))

    options = []
    for limit in BLOCK_SIZES:
        starts = {len(radix) - block.stop for block in cut_blocks(radix[::-1], 0, limit)}
        for start in sorted(starts)[:8]:
            head = cut_blocks(radix[:start], 0, min(256, max(limit, len(change) // pieces // 64)))
            options.append((head, cut_blocks(radix, start, limit)))
    return min(options, key=lambda option: work(*option))


def _without_blanks(tails: IntArray, is_blank: NDArray[np.bool_]) -> IntArray:
    """In a booklet design most blocks of a row are unanswered; their entries are 1 and need no visit."""
    if not is_blank.any():
        return tails
    width = max(1, int((~is_blank).sum(axis=1).max()))
    return np.take_along_axis(tails, np.argsort(is_blank, axis=1, kind="stable")[:, :width], axis=1)
