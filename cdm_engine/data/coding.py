"""Encodes rows of answers as mixed-radix numbers, by which they are sorted and looked up."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cdm_engine.arrays import IntArray

MISSING = -1


def radices(answers: NDArray[np.int8], categories: IntArray) -> IntArray:
    """How many values each item takes: its categories, and perhaps missing."""
    return np.asarray(categories + (answers.min(axis=0) == MISSING), dtype=np.uint32)


def cut_blocks(radix: IntArray, items: Sequence[int], limit: float) -> list[list[int]]:
    """Cuts these items into blocks of at most `limit` answer patterns."""
    blocks: list[list[int]] = []
    size = limit
    for item, values in zip(items, radix[list(items)].tolist(), strict=True):
        size *= values
        if size > limit:
            blocks.append([])
            size = values
        blocks[-1].append(item)
    return blocks


def encode(answers: NDArray[np.int8], radix: IntArray, block: Sequence[int]) -> NDArray[np.uint16]:
    """Encodes each row's answers to a block. The first item is the lowest digit; missing is the top value."""
    code = np.zeros(len(answers), dtype=np.uint16)
    for item in reversed(block):
        code *= np.uint16(radix[item])
        code += np.minimum(answers[:, item].view(np.uint8), np.uint8(radix[item] - 1))
    return code


def sort_keys(answers: NDArray[np.int8], radix: IntArray, items: Sequence[int]) -> list[NDArray[np.uint16]]:
    """The keys with which `np.lexsort` sorts the rows by these items in turn."""
    return [encode(answers, radix, block[::-1]) for block in cut_blocks(radix, items, 2**16)][::-1]
