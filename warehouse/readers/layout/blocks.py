"""A grid's rows as blocks of students who had the same booklet: who they are, and their cells."""

import re
import string
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from warehouse.errors import Refusal
from warehouse.readers.faults import Faults, FileFault
from warehouse.readers.formats.grids import Batch, Grid, Text, encode, may_contain
from warehouse.readers.layout.columns import Columns, Place
from warehouse.readers.layout.spans import Span
from warehouse.readers.names import code, fold, tidy
from warehouse.readers.scoring.answers import BESIDE, BLANKS, STANDING_FOR, UNEXPLAINED, Kind
from warehouse.readers.scoring.marker import Paper
from warehouse.readers.tables.keys import EVERYONE, Key

NO_IDS = (".", "NA", "N/A", "#N/A", "NULL", "NaN", "nan")
ID_JOINER = "/"

LABELS = {
    Kind.NOT_REACHED: r"not reached|unreached",
    Kind.NOT_ADMINISTERED: r"not (admin|presented|applicable|given)|by design|^n/a$",
    Kind.OMITTED: r"omit|skipped|no (response|answer)|not answered|blank",
    Kind.DOUBLE_MARKED: r"multiple|double",
}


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


def people_in(
    batch: Batch, grid: Grid, name: str, columns: Columns, is_one_of_several: bool = False
) -> dict[str, Any]:
    """Texts by role, null where empty. Without ids, a row that is not blank is known by its place."""

    def labels(place: Place) -> Any:
        if isinstance(place, int):
            return _labels(batch.columns[place])
        if place == "row":
            return pa.array(batch.rows).cast(pa.string())
        return pa.repeat(name if place == "file" else grid.sheet, len(batch.rows))

    parts = [
        _without_placeholders(labels(each)) for each in columns.ids or [*["file"] * is_one_of_several, "row"]
    ]
    ids = pc.binary_join_element_wise(*parts, ID_JOINER) if len(parts) > 1 else parts[0]
    if not any(isinstance(each, int) for each in columns.ids):
        ids = pc.if_else(
            pc.equal(pc.utf8_trim_whitespace(pc.binary_join_element_wise(*batch.columns, "")), ""), None, ids
        )
    return {"student_id": ids, **{role: labels(place) for role, place in columns.people.items()}}


def _without_placeholders(ids: Any) -> Any:
    if not may_contain(ids, ".", "N", "n"):
        return ids
    return pc.if_else(pc.is_in(ids, pa.array(NO_IDS)), None, ids)


def _labels(column: Text) -> Any:
    """Trimmed, and null if empty. A spreadsheet or a data frame may have turned the label 12 into 12.0."""
    if not bytes(column.buffers()[2] or b"").isascii() or may_contain(column, "'"):
        texts, codes = encode(column)
        column = pa.array([tidy(text) for text in texts]).take(codes)
    labels = pc.ascii_trim(column, string.whitespace + "\0")
    if may_contain(labels, ".", ","):
        labels = pc.replace_substring_regex(labels, r"^(\d+)[.,]00?$", r"\1")
    if may_contain(labels, "="):  # how an export keeps Excel from dropping leading zeros
        labels = pc.replace_substring_regex(labels, r'^="(.*)"$', r"\1")
    is_empty = pc.equal(pc.binary_length(labels), 0)
    return pc.if_else(is_empty, None, labels) if is_empty.true_count else labels


def with_declared_codes(grid: Grid, columns: Columns, paper: Paper) -> Grid:
    """The study file comes first. A missing code that neither it nor a label explains is a bad cell."""
    places = [place for span in columns.spans for place in (span.answer, span.mark) if place is not None]
    texts = {place: own for place in places if (own := dict(_recodings(grid, place, paper)))}
    return replace(grid, batches=(batch.recoded(texts) for batch in grid.batches)) if texts else grid


def _recodings(grid: Grid, place: int, paper: Paper) -> Iterator[tuple[str, str]]:
    labels, keys, stated = grid.labels.get(place, {}), paper.key.answers, {*map(code, paper.settings.codes)}
    if keys & {*map(code, labels.values())} and not keys & {*map(code, labels)}:  # the key gives labels
        yield from ((value, label) for value, label in labels.items() if code(value) not in stated)
    for value, label in grid.missing.get(place, {}).items():
        kinds = (kind for kind, words in LABELS.items() if re.search(words, fold(label)))
        if code(value) not in stated:
            yield value, next((STANDING_FOR[kind] for kind in kinds), f"{UNEXPLAINED} {value}")
