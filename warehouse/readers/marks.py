"""The kinds of cell, and marks as files write them."""

import re
from enum import IntEnum
from math import nan
from typing import NamedTuple

from warehouse.readers.names import number

BLANKS = {"", ".", "-", "--", "na", "n/a", "#n/a", "nan", "null", "#null!", "<na>"}
SEPARATOR = "\x1f"  # no stored answer holds it
BESIDE = "\x1e"  # parts an answer from the mark that the file gave it
LARGEST_MARK = 1_000


class Kind(IntEnum):
    """What a cell holds. The first five are the ways to give no answer."""

    BLANK = 0
    OMITTED = 1
    NOT_REACHED = 2
    NOT_ADMINISTERED = 3
    DOUBLE_MARKED = 4  # from here on, a student who has one was present
    BAD = 5
    MARKED = 6


NO_ANSWERS = [kind for kind in Kind if kind < Kind.BAD]
STANDING_FOR = {kind: f"#{kind.name}!" for kind in NO_ANSWERS}  # in place of a file's own missing codes
UNEXPLAINED = "#MISSING!"  # goes before a missing code whose meaning is not known
FAILED = re.compile(r"#(error|missing|ref|value|num|div/0)!.*|#name\?")  # never an answer


class Meaning(NamedTuple):
    kind: Kind
    mark: float = nan  # as the file or the key gives it, before any cut


def written_mark(text: str) -> tuple[float | None, float | None]:
    """The mark in `2,5` or `2.50 / 4`, and the most that it says can be earned."""
    earned, slash, possible = text.partition("/")
    mark, top = number(earned), number(possible)
    if mark is None or not abs(mark) <= LARGEST_MARK or (slash and not (top and mark <= top)):
        return None, None
    return round(mark, 6) + 0.0, top


def file_mark(answer: str) -> tuple[float | None, float | None]:
    """Of a stored answer that is a mark, or has one beside it."""
    return written_mark(answer.rpartition(BESIDE)[2])


def spelt_mark(text: str) -> str:
    """In one spelling; empty if it is no mark."""
    mark, top = written_mark(text)
    return "" if mark is None else f"{mark:.15g}" + (f" / {top:g}" if top else "")
