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
from warehouse.readers.faults import Faults
from warehouse.readers.formats.grids import Batch, Text, encode, may_contain
from warehouse.readers.layout.columns import Columns, Place
from warehouse.readers.layout.samples import ResponseTable
from warehouse.readers.layout.spans import Span
from warehouse.readers.names import BLANKS, code, fold, tidy
from warehouse.readers.scoring.answers import BESIDE, STANDING_FOR, UNEXPLAINED, Kind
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

    def report(self, faults: Faults, rule: str, is_bad: Any, column: str, cells: Text, problem: str) -> None:
        values = (cell.as_py() for cell in cells.filter(is_bad))
        faults.add(rule, self.file, self.rows[is_bad], column, problem, values)


def one_row_per_student(table: ResponseTable, columns: Columns) -> Iterator[Block]:
    """A string of answers is passed on whole, as the cell of its column."""
    spans = columns.items if columns.answer is None else {table.header[columns.answer.answer]: columns.answer}
    paired = {item for item, span in spans.items() if span.mark is not None}
    for batch in table.batches:
        cells = {item: cells_of(span, batch) for item, span in spans.items()}
        yield Block(table.label, batch.rows, people_in(batch, table, columns), cells, paired=paired)


def cells_of(span: Span, batch: Batch) -> Text:
    if span.mark is None:
        return batch.columns[span.answer]
    return pc.binary_join_element_wise(batch.columns[span.answer], batch.columns[span.mark], BESIDE)


def by_booklet(block: Block, key: Key, faults: Faults) -> Iterator[Block]:
    """Splits a block by the key's booklets. Any other booklet is a fault, except in an absentee's row."""
    if not key.has_booklets:
        yield block
        return
    people = dict(block.people)
    labels = people.pop("booklet_sat", pa.repeat(next(iter(key.booklets)), len(block.rows))).fill_null("")
    labelled, (texts, codes) = replace(block, people={**people, "booklet_sat": labels}), encode(labels)
    booklets = np.array([code(text) for text in texts])
    for booklet in key.booklets:
        if (is_theirs := (booklets == booklet)[codes]).any():
            yield replace(labelled.where(is_theirs), booklet=booklet)
    is_unknown = ~np.isin(booklets, list(key.booklets))[codes]
    rest, labels = replace(block, people=people).where(is_unknown), labels.filter(is_unknown)
    has_answers = np.any([~is_blank_cell(column) for column in rest.cells.values()], axis=0)
    rest.report(faults, "unknown_booklets", has_answers, "booklet", labels, "is not a booklet in the key")
    if not has_answers.all():
        yield replace(rest.where(~has_answers), cells={})


def split_strings(block: Block, key: Key, faults: Faults) -> Block:
    """Splits answer strings into cells. Spaces or full stops may pad a string to the longest booklet's."""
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
    block.report(faults, "string_lengths", is_unfit, name, given, f"is not {len(order)} answers long")
    strings = pc.if_else(is_blank | is_unfit, "", strings)
    cells = {item: pc.utf8_slice_codeunits(strings, place, place + 1) for place, item in enumerate(order)}
    return replace(block, cells=cells).where(~is_unfit)


def _unpadded(strings: Text, length: int) -> Text:
    """Trims padding. A leading space is a blank, unless some string is of full length without its own."""
    trimmed = pc.utf8_trim_whitespace(strings)
    is_indented = pc.and_(pc.starts_with(strings, " "), pc.equal(pc.utf8_length(trimmed), length))
    if pc.any(is_indented).as_py():
        return pc.if_else(pc.starts_with(strings, " "), trimmed, strings)
    is_long = pc.greater(pc.utf8_length(strings), length)
    return pc.if_else(is_long, pc.utf8_rpad(pc.utf8_rtrim_whitespace(strings), length), strings)


def is_blank_cell(column: Text) -> NDArray[np.bool_]:
    plain = pc.utf8_lower(pc.utf8_trim(column, ". \t" + BESIDE))
    return np.asarray(pc.is_in(plain, pa.array(sorted(BLANKS))))


def people_in(batch: Batch, table: ResponseTable, columns: Columns) -> dict[str, Any]:
    """Gives the texts of each role, null where empty. Without ids, a filled row is known by its number."""

    def labels(place: Place) -> Any:
        if isinstance(place, int):
            return _labels(batch.columns[place])
        if place == "row":
            return pa.array(batch.rows).cast(pa.string())
        return pa.repeat(table.label if place == "file" else table.sheet, len(batch.rows))

    parts = [labels(each) for each in columns.ids or [*["file"] * table.is_one_of_several, "row"]]
    parts = [_without_placeholders(each) for each in parts]
    ids = pc.binary_join_element_wise(*parts, ID_JOINER) if len(parts) > 1 else parts[0]
    if not any(isinstance(each, int) for each in columns.ids):
        whole_rows = pc.utf8_trim_whitespace(pc.binary_join_element_wise(*batch.columns, ""))
        ids = pc.if_else(pc.equal(whole_rows, ""), None, ids)
    return {"student_id": ids, **{role: labels(place) for role, place in columns.people.items()}}


def _without_placeholders(ids: Any) -> Any:
    if not may_contain(ids, ".", "N", "n"):
        return ids
    return pc.if_else(pc.is_in(ids, pa.array(NO_IDS)), None, ids)


def _labels(column: Text) -> Any:
    """Trims labels, and makes empty ones null. A spreadsheet may have turned the label 12 into 12.0."""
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


def declared_codes(table: ResponseTable, place: int, key: Key) -> Iterator[tuple[str, str]]:
    """Translates the codes that an SPSS, Stata or SAS file declares for a column, unless the study file does.

    A missing code that no label explains becomes a bad cell.
    """
    labels, stated = table.labels.get(place, {}), {*map(code, table.settings.codes)}
    keys = key.answers if labels else set()
    if keys & {*map(code, labels.values())} and not keys & {*map(code, labels)}:  # the key gives labels
        yield from ((value, label) for value, label in labels.items() if code(value) not in stated)
    for value, label in table.missing.get(place, {}).items():
        kinds = (kind for kind, words in LABELS.items() if re.search(words, fold(label)))
        if code(value) not in stated:
            yield value, next((STANDING_FOR[kind] for kind in kinds), f"{UNEXPLAINED} {value}")
