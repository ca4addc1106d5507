"""Files with one row per answer."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from warehouse.errors import Refusal
from warehouse.readers.faults import Faults
from warehouse.readers.formats.grids import BATCH_CELLS, Batch, Text, encode
from warehouse.readers.layout.blocks import Block, cells_of, is_blank_cell, people_in
from warehouse.readers.layout.columns import Columns, NoItems
from warehouse.readers.layout.samples import ResponseTable
from warehouse.readers.layout.spans import Span
from warehouse.readers.names import fold, listing, tidy
from warehouse.readers.scoring.answers import SEPARATOR
from warehouse.readers.scoring.paper import Paper
from warehouse.readers.settings import MAX_PIVOTED_ANSWERS

QUESTION_TEXT = re.compile(r"question|prompt|stem|(question|item) ?(text|title|stem|content)|题目|题干")
RULE = "stray_answers"
Numbers = NDArray[Any]


class Pivot:
    """Gathers one row per answer into one row per student, holding two numbers for each answer."""

    def __init__(self, table: ResponseTable, columns: Columns, paper: Paper, faults: Faults) -> None:
        assert columns.item is not None
        _check_questions(table, columns.item)
        (span,), self.roles = columns.spans, ["student_id", *columns.people]
        self.file, self.items, self.faults = table.label, paper.items, faults
        self.paired = set() if span.mark is None else set(paper.items)
        self.is_counted = np.array([item not in paper.annulled for item in paper.items])
        self.places = {fold(item): place for place, item in enumerate(self.items)}
        self.people: dict[str, int] = {}  # numbered by all that a row says of the student
        self.answers = {"": 0}
        self.others = Counter[str]()  # rows of each item that is not analysed
        self.first_rows: dict[str, int] = {}  # of those items
        self.cells = np.zeros((0, len(self.items), 2), np.uint32)  # the answer's number and its row
        for batch in table.batches:
            _check_marks(table, span, batch)
            about = [each.fill_null("") for each in people_in(batch, table, columns).values()]
            people = pc.binary_join_element_wise(*about, SEPARATOR)
            self._add(Batch(batch.rows, [people, batch.columns[columns.item], cells_of(span, batch)]))
        if self.others and not self.people:
            raise NoItems(self.file, self.items, list(self.others))
        self._check_names()

    def _add(self, batch: Batch) -> None:
        """Takes a batch whose columns are the student, the item and the answer."""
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
        for place in np.unique(item[repeats]):
            own, problem = repeats[item[repeats] == place], "the student's answer is also in row {}"
            self.faults.add(RULE, self.file, rows[own], self.items[place], problem, repeat(None), first[own])

    def _check_names(self) -> None:
        """An item that is not on the paper is passed over, unless it is so rare that it may be misspelt."""
        for name, count in self.others.items():
            if not name or is_rare_item(count, len(self.people)):
                self.faults.add(
                    RULE, self.file, [self.first_rows[name]], None, "is not one of the items", [name]
                )
                self.faults.counts[RULE] += count - 1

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


def is_rare_item(rows: int, students: int) -> bool:
    """One row, or those of 1% of the students, are by judgement likelier a misspelling than an item."""
    return rows <= max(1, students // 100) and students > 2


def _check_marks(table: ResponseTable, span: Span, batch: Batch) -> None:
    """Several columns of marks need no setting while they agree."""
    marks = span.all if span.mark is None else span.all[1:]
    if not all(batch.columns[marks[0]].equals(batch.columns[place]) for place in marks[1:]):
        answers = f'`answer_column = "{table.header[span.answer]}"`, and `mark_column`'
        setting = "`answer_column`" if span.mark is None else answers
        raise Refusal(
            f"{table.name} has several columns of marks, which differ: "
            f"{listing(table.header[place] for place in marks)}. In the study file, set {setting} to the one "
            "that has every final mark. If none has, make one."
        )


def _check_questions(table: ResponseTable, item: int) -> None:
    """Where each student has the questions in another order, a question's "id" may be only its position."""
    ids = table.samples[item].texts
    for heading, sample in zip(table.header, table.samples, strict=True):
        is_wording = QUESTION_TEXT.fullmatch(fold(heading)) and not sample.holds_marks
        pairs = {pair for pair in zip(ids, sample.texts, strict=True) if all(pair)} if is_wording else set()
        if mixed := [name for name, texts in Counter(name for name, _ in pairs).items() if texts > 1]:
            raise Refusal(
                f"In {table.name}, one {table.header[item]} goes with several texts in {heading}, so it does "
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
