"""Every layout of a response file, as blocks of students who had the same booklet."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from warehouse.errors import Refusal
from warehouse.readers.columns import Columns
from warehouse.readers.faults import Faults, FileFault
from warehouse.readers.grids import Batch, Grid, Text, encode
from warehouse.readers.keys import EVERYONE, Key
from warehouse.readers.marks import BESIDE, BLANKS
from warehouse.readers.names import code
from warehouse.readers.people import people_in
from warehouse.readers.spans import Span


@dataclass(frozen=True)
class Block:
    file: str
    rows: NDArray[Any]
    people: Mapping[str, Any]  # texts, null where empty
    cells: Mapping[str, Text]  # by item
    cell_rows: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # if cells have rows of their own
    booklet: str = EVERYONE
    paired: Collection[str] = ()  # the items whose cells have a mark `BESIDE` the answer

    def where(self, kept: NDArray[np.bool_]) -> Self:
        return replace(
            self,
            rows=self.rows[kept],
            people={name: column.filter(kept) for name, column in self.people.items()},
            cells={item: column.filter(kept) for item, column in self.cells.items()},
            cell_rows={item: rows[kept] for item, rows in self.cell_rows.items()},
        )

    def faults(
        self, rule: str, is_at_fault: NDArray[np.bool_], column: str, values: Text, problem: str
    ) -> Any:
        """The arguments for `Faults.add`."""
        rows, places = self.cell_rows.get(column, self.rows), np.flatnonzero(is_at_fault)
        listed = (
            FileFault(rule, self.file, int(rows[p]), column, problem, values[p].as_py()) for p in places
        )
        return listed, len(places)


def one_row_per_student(grid: Grid, name: str, columns: Columns, is_one_of_several: bool) -> Iterator[Block]:
    """A string of answers is passed on whole, as the cell of its column."""
    spans = columns.items if columns.answer is None else {grid.header[columns.answer.answer]: columns.answer}
    paired = {item for item, span in spans.items() if span.mark is not None}
    for batch in grid.batches:
        cells = {item: cells_of(span, batch) for item, span in spans.items()}
        yield Block(
            name, batch.rows, people_in(batch, grid, name, columns, is_one_of_several), cells, paired=paired
        )


def cells_of(span: Span, batch: Batch) -> Text:
    answers = batch.columns[span.answer]
    return (
        answers
        if span.mark is None
        else pc.binary_join_element_wise(answers, batch.columns[span.mark], BESIDE)
    )


def by_booklet(block: Block, key: Key, faults: Faults) -> Iterator[Block]:
    if not key.has_booklets:
        yield block
        return
    labels = block.people.get("booklet", pa.repeat(next(iter(key.booklets)), len(block.rows))).fill_null("")
    block, (texts, codes) = replace(block, people={**block.people, "booklet": labels}), encode(labels)
    booklets = np.array([code(text) for text in texts])
    for booklet in key.booklets:
        if (is_theirs := (booklets == booklet)[codes]).any():
            yield replace(block.where(is_theirs), booklet=booklet)
    rest = block.where(~np.isin(booklets, list(key.booklets))[codes])
    has_answers = np.any([~is_blank_cell(column) for column in rest.cells.values()], axis=0)
    problem = "is not a booklet in the key"
    faults.add(*rest.faults("unknown_booklets", has_answers, "booklet", rest.people["booklet"], problem))
    if not has_answers.all():  # an absentee needs no booklet
        absent = rest.where(~has_answers)
        yield replace(
            absent, people={role: each for role, each in absent.people.items() if role != "booklet"}, cells={}
        )


def split_strings(block: Block, key: Key, faults: Faults) -> Block:
    """A booklet's string may be filled out to the length of the longest with spaces or full stops."""
    if not block.cells:
        return block
    order, longest = list(key.booklets[block.booklet]), max(map(len, key.booklets.values()))
    if not order:
        raise Refusal(
            f"{block.file} has each student's answers in one string, so the order of the items is needed. "
            "Give a key that lists them in order (for a string of scores, just the `item` column)."
        )
    ((name, given),) = block.cells.items()
    is_blank, strings = is_blank_cell(given), _unpadded(given, len(order))
    length = np.asarray(pc.utf8_length(strings))
    has_more = pc.not_equal(pc.utf8_trim(pc.utf8_slice_codeunits(strings, len(order)), ". "), "")
    is_unfit = ~is_blank & ((length < len(order)) | (length > longest) | np.asarray(has_more))
    problem = f"is not {len(order)} answers long"
    faults.add(*block.faults("string_lengths", is_unfit, name, given, problem))
    strings = pc.if_else(is_blank | is_unfit, "", strings)
    cells = {item: pc.utf8_slice_codeunits(strings, place, place + 1) for place, item in enumerate(order)}
    return replace(block, cells=cells).where(~is_unfit)


def _unpadded(strings: Text, length: int) -> Text:
    """A space in front is a blank, unless some strings are whole without theirs. Then none is trusted."""
    trimmed = pc.utf8_trim_whitespace(strings)
    is_indented = pc.and_(pc.starts_with(strings, " "), pc.equal(pc.utf8_length(trimmed), length))
    if pc.any(is_indented).as_py():
        return pc.if_else(pc.starts_with(strings, " "), trimmed, strings)
    is_long = pc.greater(pc.utf8_length(strings), length)
    return pc.if_else(is_long, pc.utf8_rpad(pc.utf8_rtrim_whitespace(strings), length), strings)


def is_blank_cell(column: Text) -> NDArray[np.bool_]:
    plain = pc.utf8_lower(pc.utf8_trim(column, ". \t" + BESIDE))
    return np.asarray(pc.is_in(plain, pa.array(sorted(BLANKS))))
