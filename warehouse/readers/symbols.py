"""The character that stands for each mark of an item in `patterns.answers`."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from string import ascii_letters, digits
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from warehouse.errors import Refusal
from warehouse.readers.answers import as_strings

Legend = dict[float, str]  # by mark

MISSING = "."
BEYOND_ASCII = range(0x100, 0xD800)  # each is one unit of UTF-16


def legend(item: str, marks: Iterable[float], known: Mapping[float, str] = {}) -> Legend:
    """0 is `0`, and the marks above it follow in order. Those already `known` keep their symbols."""
    new = sorted({0.0, *marks} - known.keys(), key=lambda mark: (mark < 0, abs(mark)))
    if len(new) + len(known) > len(BEYOND_ASCII):
        raise Refusal(f"{item} has more than {len(BEYOND_ASCII):,} different marks. Round them.")
    taken = set(known.values())
    free = (each for each in chain(digits, ascii_letters, map(chr, BEYOND_ASCII)) if each not in taken)
    return {**known, **dict(zip(new, free, strict=False))}


def rows_of_symbols(
    outcomes: Sequence[NDArray[Any]],
    scales: Sequence[NDArray[np.float64]],
    legends: Sequence[Legend],
    rows: int,
) -> Any:
    """An Arrow text for each student. Per item, `scales` has the mark of each outcome."""
    points = [
        [ord(own.get(mark, MISSING)) for mark in scale] for scale, own in zip(scales, legends, strict=True)
    ]
    is_ascii = max(chain([0], *points)) < 128
    tables = [np.array(each, np.uint8 if is_ascii else np.uint32) for each in points]
    symbols = np.empty((rows, len(tables)), np.uint8 if is_ascii else np.uint32)
    for start in range(0, rows if tables else 0, 2**14):  # in pieces that the cache holds
        part = slice(start, start + 2**14)
        symbols[part] = np.array([t.take(own[part]) for t, own in zip(tables, outcomes, strict=True)]).T
    return as_strings(symbols) if is_ascii else pa.array(symbols.view(f"U{len(tables)}").ravel().tolist())
