"""Files with one row per answer."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from warehouse.readers.columns import Columns
from warehouse.readers.faults import Fault, Faults
from warehouse.readers.grids import BATCH_CELLS, Grid, Text, encode
from warehouse.readers.layouts import Block, is_blank_cell
from warehouse.readers.names import fold

SEPARATOR = "\x1f"


class Pivot:
    """Gathers one row per answer into one row per student, holding two numbers for each answer."""

    def __init__(self, file: str, columns: Columns, items: Sequence[str], faults: Faults) -> None:
        self.file, self.columns, self.items, self.faults = file, columns, items, faults
        self.places = {fold(item): place for place, item in enumerate(items)}
        self.people: dict[str, int] = {}  # all that a row says of the student, joined
        self.answers = {"": 0}
        self.others: dict[str, None] = {}  # items that the Q-matrix lacks
        self.cells = np.zeros((0, len(items), 2), np.uint32)  # the answer's number and its row

    def add(self, grid: Grid) -> None:
        assert self.columns.item is not None
        assert self.columns.answer is not None
        for batch in grid.batches:
            texts, codes = encode(batch.columns[self.columns.item])
            self.others |= dict.fromkeys(t for t in texts if t.strip() and fold(t) not in self.places)
            item = np.array([self.places.get(fold(text), -1) for text in texts])[codes]
            self._check_names(batch, np.array([not text.strip() for text in texts])[codes])
            batch, item = batch.where(item >= 0), item[item >= 0]
            about = [pc.utf8_trim_whitespace(batch.columns[p]) for p in self.columns.people.values()]
            person = _numbered(pc.binary_join_element_wise(*about, SEPARATOR), self.people)
            self._put(person, item, _numbered(batch.columns[self.columns.answer], self.answers), batch.rows)

    def _check_names(self, batch: Any, is_unnamed: NDArray[np.bool_]) -> None:
        rows = batch.rows[is_unnamed & ~is_blank_cell(batch.columns[self.columns.answer])]
        problem = "the answer names no item"
        self.faults.add((Fault("stray_answers", self.file, int(r), None, problem) for r in rows), len(rows))

    def _put(self, person: Any, item: Any, answer: Any, rows: Any) -> None:
        if len(self.people) > len(self.cells):
            self.cells.resize((len(self.people) * 5 // 4, len(self.items), 2), refcheck=False)
        earlier = self.cells[person, item, 1]
        self.cells[person[::-1], item[::-1]] = np.column_stack([answer, rows])[::-1]
        first = np.where(earlier, earlier, self.cells[person, item, 1])
        repeats = np.flatnonzero(first != rows)
        problem = "the student's answer is also in row {}"
        listed = (
            Fault("stray_answers", self.file, int(rows[p]), self.items[item[p]], problem.format(first[p]))
            for p in repeats
        )
        self.faults.add(listed, len(repeats))

    def blocks(self) -> Iterator[Block]:
        answers, people = pa.array(list(self.answers)), pa.array(list(self.people), pa.string())
        seen = {self.items[place]: place for place in np.flatnonzero(self.cells[:, :, 1].any(axis=0))}
        size = max(1, BATCH_CELLS // len(self.items))
        for start in range(0, len(people), size):
            about = pc.split_pattern(people[start : start + size], SEPARATOR)
            cells = self.cells[start : start + len(about)]
            rows = cells[:, :, 1]
            yield Block(
                self.file,
                rows.min(axis=1, where=rows > 0, initial=2**32 - 1),
                {role: pc.list_element(about, place) for place, role in enumerate(self.columns.people)},
                {item: answers.take(cells[:, place, 0]) for item, place in seen.items()},
                {item: rows[:, place] for item, place in seen.items()},
            )


def _numbered(column: Text, numbers: dict[str, int]) -> NDArray[Any]:
    texts, codes = encode(column)
    return np.array([numbers.setdefault(text, len(numbers)) for text in texts], dtype=np.int64)[codes]
