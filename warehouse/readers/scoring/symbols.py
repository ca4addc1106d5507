"""The character that stands for each mark of an item, and the distinct rows of them: `patterns.answers`."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from string import ascii_letters, digits
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from warehouse.errors import Refusal
from warehouse.readers.scoring.answers import as_strings, narrow, recoded
from warehouse.readers.scoring.outcomes import MarkedItem

Legend = dict[float, str]  # by mark

MISSING = "."
BEYOND_ASCII = range(0x100, 0xD800)  # each is one unit of UTF-16
LARGEST_TABLE = 2**24  # numbers up to this are ranked by counting, which is quicker than sorting


def legend(item: str, marks: Iterable[float], known: Mapping[float, str]) -> Legend:
    """0 is `0`, and the marks above it follow in order. Those already `known` keep their symbols."""
    new = sorted({0.0, *marks} - known.keys(), key=lambda mark: (mark < 0, abs(mark)))
    if len(new) + len(known) > len(BEYOND_ASCII):
        raise Refusal(f"{item} has more than {len(BEYOND_ASCII):,} different marks. Round them.")
    taken = set(known.values())
    free = (each for each in chain(digits, ascii_letters, map(chr, BEYOND_ASCII)) if each not in taken)
    return {**known, **dict(zip(new, free, strict=False))}


def distinct_rows(items: Sequence[tuple[MarkedItem, Legend]], students: int) -> tuple[Any, NDArray[np.int32]]:
    """As Arrow texts in their alphabetical order, and the number of each student's."""
    points = [np.array([ord(own.get(mark, MISSING)) for mark in each.scale]) for each, own in items]
    numbers = _numbered([each for each, _ in items], points, students)
    examples = np.empty(numbers.max(initial=-1) + 1, np.intp)
    examples[numbers] = np.arange(students)
    is_ascii = all(own.max() < 128 for own in points)
    symbols = np.empty((len(items), len(examples)), np.uint8 if is_ascii else np.uint32)
    for row, own, (each, _) in zip(symbols, points, items, strict=True):
        row[:] = recoded(each.outcomes.take(examples), own.astype(row.dtype))
    if is_ascii:
        return as_strings(symbols.T), numbers
    return pa.array(np.ascontiguousarray(symbols.T).view(f"U{len(items)}").ravel().tolist()), numbers


def _numbered(
    items: Sequence[MarkedItem], points: Sequence[NDArray[Any]], students: int
) -> NDArray[np.int32]:
    """Each row is a number with a digit per item. Before the numbers overflow, their ranks replace them."""
    numbers, size = np.zeros(students, np.int64), 1
    for each, own in zip(items, points, strict=True):
        used = np.unique(own[each.counts > 0])
        if size * len(used) >= 2**63:
            numbers, size = ranked(numbers, size)
            if size == students:  # all differ already
                break
        numbers *= len(used)
        numbers += recoded(each.outcomes, narrow(np.searchsorted(used, own).tolist()))
        size *= len(used)
    return ranked(numbers, size)[0].astype(np.int32)


def ranked(numbers: NDArray[np.int64], size: int) -> tuple[NDArray[np.int64], int]:
    """From 0, and how many there are. The numbers are below `size`."""
    if size > min(LARGEST_TABLE, 16 * len(numbers)):
        distinct, ranks = np.unique_inverse(numbers)
        return ranks, len(distinct)
    is_used = np.bincount(numbers, minlength=size) > 0
    return (np.cumsum(is_used) - 1).take(numbers), int(is_used.sum())
