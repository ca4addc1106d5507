"""Files with one row per answer."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from warehouse.errors import Refusal
from warehouse.readers.faults import Faults, FileFault
from warehouse.readers.formats.grids import BATCH_CELLS, Batch, Grid, Text, encode
from warehouse.readers.layout.blocks import Block, cells_of, is_blank_cell, people_in
from warehouse.readers.layout.columns import Columns
from warehouse.readers.layout.samples import Sample
from warehouse.readers.layout.spans import Span
from warehouse.readers.names import fold, listing, tidy
from warehouse.readers.scoring.answers import SEPARATOR
from warehouse.readers.scoring.marker import Paper
from warehouse.readers.settings import MAX_PIVOTED_ANSWERS

QUESTION_TEXT = re.compile(r"question|prompt|stem|(question|item) ?(text|title|stem|content)|题目|题干")
RULE = "stray_answers"
Numbers = NDArray[Any]


class Pivot:
    """Gathers one row per answer into one row per student, holding two numbers for each answer."""

    def __init__(self, grid: Grid, file: str, columns: Columns, paper: Paper, faults: Faults) -> None:
        assert columns.item is not None
        (span,) = columns.spans
        self.file, self.roles, self.items, self.faults = (
            file,
            ["student_id", *columns.people],
            paper.items,
            faults,
        )
        self.paired = set() if span.mark is None else set(paper.items)
        self.is_counted = np.array([item not in paper.annulled for item in paper.items])
        self.places = {fold(item): place for place, item in enumerate(self.items)}
        self.people: dict[str, int] = {}  # numbered by all that a row says of the student
        self.answers = {"": 0}
        self.others = Counter[str]()  # rows of each item that is not analysed
        self.first_rows: dict[str, int] = {}  # of those items
        self.cells = np.zeros((0, len(self.items), 2), np.uint32)  # the answer's number and its row
        for batch in grid.batches:
            _check_marks(grid, span, batch)
            about = [each.fill_null("") for each in people_in(batch, grid, file, columns).values()]
            cells = [
                pc.binary_join_element_wise(*about, SEPARATOR),
                batch.columns[columns.item],
                cells_of(span, batch),
            ]
            self._add(Batch(batch.rows, cells))
        self._check_names()

    def _add(self, batch: Batch) -> None:
        """Its columns are the student, the item and the answer."""
        texts, codes = encode(batch.columns[1])
        item = np.array([self.places.get(fold(text), -1) for text in texts])[codes]
        is_other = (item < 0) & ~is_blank_cell(batch.columns[2])
        others, rows = np.unique_all(codes[is_other]), batch.rows[is_other]
        for code, first, count in zip(others.values, others.indices, others.counts, strict=True):
            self.others[tidy(texts[code])] += int(count)
            self.first_rows.setdefault(tidy(texts[code]), int(rows[first]))
        batch, item = batch.where(item >= 0), item[item >= 0]
        person = _numbered(batch.columns[0], self.people)
        self._make_room()
        self._put(person, item, _numbered(batch.columns[2], self.answers), batch.rows)

    def _make_room(self) -> None:
        if len(self.people) * len(self.items) > MAX_PIVOTED_ANSWERS:
            raise Refusal(
                f"{self.file} passes the limit for a file with one row per answer: {MAX_PIVOTED_ANSWERS:,} "
                "students times items. Split it by student into a folder of files."
            )
        if len(self.people) > len(self.cells):
            self.cells.resize((len(self.people) * 5 // 4, len(self.items), 2), refcheck=False)

    def _put(self, person: Numbers, item: Numbers, answer: Numbers, rows: Numbers) -> None:
        earlier = self.cells[person, item, 1]
        self.cells[person[::-1], item[::-1]] = np.column_stack([answer, rows])[::-1]  # so the first stays
        first = np.where(earlier, earlier, self.cells[person, item, 1])
        repeats = np.flatnonzero((first != rows) & self.is_counted[item])
        problem = "the student's answer is also in row {}"
        listed = (
            FileFault(RULE, self.file, int(rows[p]), self.items[item[p]], problem.format(first[p]))
            for p in repeats
        )
        self.faults.add(listed, len(repeats))

    def _check_names(self) -> None:
        """An item that nothing names is passed over. One that hardly anyone has is a misspelling."""
        for name, count in self.others.items():
            if not name or (count <= max(1, len(self.people) // 100) and len(self.people) > 2):
                row = self.first_rows[name]
                self.faults.add(
                    [FileFault(RULE, self.file, row, None, "is not one of the items", name)], count
                )

    def blocks(self) -> Iterator[Block]:
        answers, people = pa.array(list(self.answers)), pa.array(list(self.people), pa.string())
        is_seen = np.ravel(self.cells[:, :, 1].any(axis=0))
        seen = {self.items[place]: place for place in range(len(self.items)) if is_seen[place]}
        size = max(1, BATCH_CELLS // len(self.items))
        for start in range(0, len(people), size):
            about = pc.split_pattern(people[start : start + size], SEPARATOR)
            cells = self.cells[start : start + len(about)]
            rows = cells[:, :, 1]
            yield Block(
                self.file,
                rows.min(axis=1, where=rows > 0, initial=2**32 - 1),
                {role: _or_null(pc.list_element(about, place)) for place, role in enumerate(self.roles)},
                {item: answers.take(cells[:, place, 0]) for item, place in seen.items()},
                {item: rows[:, place] for item, place in seen.items()},
                paired=self.paired,
            )


def _check_marks(grid: Grid, span: Span, batch: Batch) -> None:
    """Several columns of marks need no setting while they agree."""
    marks = span.all if span.mark is None else span.all[1:]
    if not all(batch.columns[marks[0]].equals(batch.columns[place]) for place in marks[1:]):
        answers = f'`answer_column = "{grid.header[span.answer]}"`, and `mark_column`'
        setting = "`answer_column`" if span.mark is None else answers
        raise Refusal(
            f"{grid.name} has several columns of marks, which differ: "
            f"{listing(grid.header[place] for place in marks)}. In the study file, set {setting} to the one "
            "that has every final mark. If none has, make one."
        )


def check_questions(grid: Grid, samples: Sequence[Sample], item: int) -> None:
    """Where each student has the questions in another order, a question's "id" may be only its position."""
    ids = samples[item].texts
    for heading, sample in zip(grid.header, samples, strict=True):
        is_wording = QUESTION_TEXT.fullmatch(fold(heading)) and not sample.holds_marks
        pairs = {pair for pair in zip(ids, sample.texts, strict=True) if all(pair)} if is_wording else set()
        if mixed := [name for name, texts in Counter(name for name, _ in pairs).items() if texts > 1]:
            raise Refusal(
                f"In {grid.name}, one {grid.header[item]} goes with several texts in {heading}, so it does "
                f'not say which question was asked. Set `item_column = "{heading}"`, and name the items by '
                "their texts in any key or Q-matrix. If the texts are only wordings of one question, "
                "delete that column.",
                details=f"This is so of: {listing(mixed)}",
            )


def _or_null(column: Text) -> Any:
    return pc.if_else(pc.equal(column, ""), None, column)


def _numbered(column: Text, numbers: dict[str, int]) -> Numbers:
    texts, codes = encode(column)
    by_text: Numbers = np.array([numbers.setdefault(text, len(numbers)) for text in texts], dtype=np.int64)
    return by_text.take(codes)
