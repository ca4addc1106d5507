"""From blocks of cells to coded answers. A cell that can be neither an answer nor a blank is a fault."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warehouse.readers.answers import Codebook, Codes, ItemAnswers, narrow
from warehouse.readers.faults import Faults
from warehouse.readers.grids import encode
from warehouse.readers.layouts import Block
from warehouse.readers.marks import (
    ATTEMPTS,
    BAD,
    BLANK,
    NO_ANSWERS,
    NOT_GIVEN,
    NOT_REACHED,
    OMITTED,
    Marks,
    has,
)
from warehouse.readers.paper import Paper


class Coder:
    def __init__(self, paper: Paper, faults: Faults) -> None:
        self.paper, self.faults = paper, faults
        self.books = {item: Codebook() for item in paper.items}
        self.blocks: dict[str, list[Codes]] = {item: [np.zeros(0, np.uint8)] for item in paper.items}
        self.meaning = lru_cache(2**16)(self._meaning)

    def add(self, block: Block) -> Marks:
        """Gives the (counted items, students) marks, which say who was absent and which sitting was best."""
        marks = {}
        for item in self.paper.items:
            codes, marks[item] = self._column(block, item)
            self.blocks[item].append(codes)
        if self.paper.settings.trailing_blanks == "not_reached":
            key = self.paper.key
            order = key.booklets.get(block.booklet, {}) if key.has_booklets else block.cells
            self._mark_not_reached(marks, [item for item in order if item in marks])
        return np.array([marks[item] for item in self.paper.counted])

    def finish(self, places: NDArray[Any]) -> dict[str, ItemAnswers]:
        """The answers of the rows at these places, in the order in which rows were added."""
        return {
            item: ItemAnswers(book.texts, np.concatenate(self.blocks.pop(item)).take(places))
            for item, book in self.books.items()
        }

    def _column(self, block: Block, item: str) -> tuple[Codes, Marks]:
        if item not in block.cells:
            students = len(block.rows)
            return ItemAnswers.not_given(students).codes, np.full(students, ord(NOT_GIVEN), np.uint8)
        texts, places = encode(block.cells[item])
        meanings, places = [self.meaning(block.booklet, item, text) for text in texts], places.astype(np.intp)
        by_text = "".join(mark for _, mark in meanings)
        marks = np.frombuffer(by_text.encode(), np.uint8).take(places)
        if BAD in by_text and item not in self.paper.annulled:
            problem = self.paper.marker.problem(block.booklet, item)
            self.faults.add(*block.faults("bad_cells", has(marks, BAD), item, block.cells[item], problem))
        return narrow([code for code, _ in meanings]).take(places), marks

    def _meaning(self, booklet: str, item: str, text: str) -> tuple[int, str]:
        marker = self.paper.marker
        mark, answer = marker.mark(booklet, item, text), marker.answer(booklet, item, text)
        return NO_ANSWERS.index(mark) if answer is None else self.books[item].code(answer), mark

    def _mark_not_reached(self, marks: dict[str, Marks], order: Sequence[str]) -> None:
        """The blanks after a student's last attempt, in the order in which the items were set."""
        has_stopped: NDArray[np.bool_] = np.array(True)
        for item in reversed(order):
            if item not in self.paper.annulled:
                has_stopped = has_stopped & ~has(marks[item], ATTEMPTS + OMITTED)
            self.blocks[item][-1][has_stopped & has(marks[item], BLANK)] = NO_ANSWERS.index(NOT_REACHED)
