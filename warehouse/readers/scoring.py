"""Marking blocks of students."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warehouse.readers.faults import Faults
from warehouse.readers.grids import encode
from warehouse.readers.keys import Key
from warehouse.readers.layouts import Block
from warehouse.readers.marks import (
    ATTEMPTS,
    BAD,
    BLANK,
    NOT_GIVEN,
    NOT_REACHED,
    OMITTED,
    RIGHT,
    WRONG,
    Marker,
)
from warehouse.readers.names import code

Marks = NDArray[np.uint8]  # characters
Choices = dict[
    str, NDArray[np.float64]
]  # by answer: students, and the sums of their rest score and its square


def has(marks: Marks, kinds: str) -> NDArray[np.bool_]:
    found: NDArray[np.bool_] = marks == ord(kinds[0])
    for kind in kinds[1:]:
        found |= marks == ord(kind)
    return found


class Scorer:
    """Also tallies who chose each answer of a keyed item, which is what shows a wrong key."""

    def __init__(self, items: Sequence[str], key: Key, marker: Marker, faults: Faults) -> None:
        self.items, self.key, self.marker, self.faults = items, key, marker, faults
        self.mark = lru_cache(2**16)(marker.mark)
        self.choices: dict[tuple[str, str], Choices] = defaultdict(dict)  # by booklet and item

    def score(self, block: Block) -> Marks:
        """(students, items)."""
        form = self.key.booklets.get(block.booklet, {})
        marks = np.full((len(self.items), len(block.rows)), ord(NOT_GIVEN), np.uint8)
        keyed = {}
        for place, item in enumerate(self.items):
            if item in block.cells:
                texts, codes = encode(block.cells[item])
                marks[place] = self._marks(block, item, texts, codes)
                if form.get(item):
                    keyed[place] = texts, codes
        if self.marker.ends_are_not_reached:
            self._mark_not_reached(marks, [*(form if self.key.has_booklets else block.cells)])
        if keyed:
            self._tally(block.booklet, marks, keyed)
        return np.ascontiguousarray(marks.T)

    def _marks(self, block: Block, item: str, texts: Sequence[str], codes: NDArray[Any]) -> Marks:
        form = self.key.booklets[block.booklet]
        keys = form.get(item, frozenset())
        meanings = "".join(self.mark(item, keys, text) for text in texts)
        if self.key.has_booklets and item not in form:
            meanings = "".join(NOT_GIVEN if each in (BLANK, NOT_GIVEN) else BAD for each in meanings)
            problem = "answers an item that the key does not list for this booklet"
        else:
            problem = self.marker.problem(item, keys)
        marks: Marks = np.frombuffer(meanings.encode(), np.uint8).take(codes)
        if BAD in meanings:
            self.faults.add(*block.faults("bad_cells", has(marks, BAD), item, block.cells[item], problem))
        return marks

    def _mark_not_reached(self, marks: Marks, order: Sequence[str]) -> None:
        """The blanks after a student's last attempt, in the order in which the items were set."""
        places = {item: place for place, item in enumerate(self.items)}
        has_stopped = np.ones(marks.shape[1], dtype=bool)
        for item_marks in (marks[places[item]] for item in reversed(order) if item in places):
            has_stopped &= ~has(item_marks, ATTEMPTS + OMITTED)
            item_marks[has_stopped & has(item_marks, BLANK)] = ord(NOT_REACHED)

    def _tally(self, booklet: str, marks: Marks, keyed: dict[int, tuple[list[str], NDArray[Any]]]) -> None:
        is_right, is_answered = has(marks, RIGHT), has(marks, RIGHT + WRONG)
        right, others = is_right.sum(axis=0), np.maximum(is_answered.sum(axis=0) - 1, 1)
        for place, (texts, codes) in keyed.items():
            rest, counted = (right - is_right[place]) / others, is_answered[place]
            sums = np.array(
                [np.bincount(codes, counted * power, len(texts)) for power in (1.0, rest, rest**2)]
            )
            choices = self.choices[booklet, self.items[place]]
            for index in np.flatnonzero(sums[0]):
                answer = self.marker.spelt(code(texts[index]))
                choices[answer] = choices.get(answer, 0) + sums[:, index]
