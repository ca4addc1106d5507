"""Text files: delimited, or in fixed columns as scanners write them."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from warehouse.errors import Refusal
from warehouse.readers.faults import Faults
from warehouse.readers.formats.grids import Batch, Grid, may_contain
from warehouse.readers.formats.headers import HEAD_ROWS, find_header, shape
from warehouse.readers.formats.sources import Source
from warehouse.readers.names import tidy
from warehouse.readers.settings import FileFormat

ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "gb18030", "cp1252"]
DELIMITERS = "\t;|,"  # on a tie the comma loses, since it may be a decimal comma
BLOCK_BYTES = 2**22
LONGEST_NOTE = 3  # cells; by judgement, a footer has no more, and a longer row was cut short
DECORATION = re.compile(r"(```|~~~)\w*|[-=:+ ]{3,}|")  # a cell of a code fence, or of a rule
BATCH_ROWS = 100_000


def detect_encoding(source: Source) -> str:
    """UTF-8 is preferred wherever it is valid, since the detector may rank an older encoding above it."""
    matches = charset_normalizer.from_bytes(_evidence(source), cp_isolation=ENCODINGS, threshold=100)
    unicode = (each for each in matches if each.encoding == "utf_8" and 0 not in each.raw[:100])
    if (match := next(unicode, matches.best())) is None:
        raise Refusal(f"{source.name} is not text in a known encoding. Set `encoding` in the study file.")
    return match.encoding


def _evidence(source: Source) -> bytes:
    """Gives the bytes to detect from: the whole file, or only its start if all of it is ASCII."""
    with source.open() as file:
        start = file.read(BLOCK_BYTES)
        is_ascii = start.isascii() and all(map(bytes.isascii, iter(partial(file.read, BLOCK_BYTES), b"")))
    return start if is_ascii else source.read()


def open_delimited(
    source: Source,
    encoding: str,
    form: FileFormat,
    expected: Collection[str],
    faults: Faults,
    keeps_notes: bool,
) -> Grid:
    """With `keeps_notes`, a remark under the table is a row like any other, and not a fault."""
    with source.text(encoding, newline="") as file:
        lines = [file.readline().removeprefix("\ufeff"), *islice(file, 2 * HEAD_ROWS)]
    delimiter = form.delimiter or max(DELIMITERS, key=lambda each: _regularity(_head(lines, each)))
    head = _head(lines, delimiter)
    if _has_row_names(head, lines):
        head[0].insert(0, "")
    found = find_header(source.name, head, expected)
    named = max(place for place, name in enumerate(found.names, 1) if name)
    widths = Counter(len(row) for row in head[found.end :] if len(row) >= named)
    width = widths.most_common(1)[0][0] if widths else len(found.names)
    header = (*found.names[:named], *[""] * (width - named))
    rows = _Rows(source, encoding, delimiter, header, found.rows, faults, found.end, form.is_typed)
    grid = Grid(source.name, header, rows.batches(keeps_notes), encoding, found.subheadings, part=source.part)
    return replace(grid, delimiter=delimiter)


def _head(lines: Sequence[str], delimiter: str) -> list[list[str]]:
    return list(islice(csv.reader(lines, delimiter=delimiter), HEAD_ROWS))


def _has_row_names(head: Sequence[Sequence[str]], lines: Sequence[str]) -> bool:
    """R leaves its row names out of the header. A header that lacks its last name must not pass for that."""
    header, *body = [*head[:1], *filter(None, head[1:])] or [[]]
    if len(header) < 2 or {len(row) for row in body} != {len(header) + 1}:
        return False
    are_names = len({row[0] for row in body}) == len(body) and any(row[-1].strip() for row in body)
    starts_with_items = "9" in shape(header[0]) and shape(header[0]) == shape(header[1])
    return are_names and (starts_with_items or bool(re.match(r'"\d+"', lines[1])))


def _regularity(head: Sequence[Sequence[str]]) -> int:
    """Counts the rows that have the commonest number of cells."""
    return max(Counter(len(row) for row in head if len(row) > 1).values(), default=0)


@dataclass
class _Rows:
    """Reads the rows under the header. Arrow sets aside those of another width, which are judged here."""

    source: Source
    encoding: str
    delimiter: str
    header: tuple[str, ...]
    written: Sequence[Sequence[str]]  # the header's rows
    faults: Faults
    last_row: int
    is_typed: bool
    aside: dict[int, str] = field(default_factory=dict)

    @property
    def headed(self) -> int:
        """The number of cells in the header's own row. Any cell beyond those must be empty."""
        return len(self.written[0])

    def batches(self, keeps_notes: bool) -> Iterator[Batch]:
        blanks_at_end, last = 0, None
        for block in self._blocks():
            batch = Batch(self._number(len(block)), block.columns)
            if len(block):
                self._check(batch)
                blanks_at_end += pc.sum(pc.equal(batch.columns[-1], "")).as_py()
                last = batch
                yield batch.without(self.written)
            yield from self._mended(self.last_row)
        above = last.columns[0][-HEAD_ROWS:].to_pylist() if last and keeps_notes else ()
        yield from self._mended(max(self.aside, default=0), {shape(tidy(cell)) for cell in above})
        if last and blanks_at_end == 1 and self._is_cut_at(self.delimiter) and len(last.rows) > 1:
            self._fault(last.rows[-1:], "stops before its last cell, so the file seems cut short")

    def _blocks(self) -> Any:
        names = [str(place) for place in range(len(self.header))]
        return pyarrow.csv.open_csv(
            self.source.stream(),
            pyarrow.csv.ReadOptions(
                use_threads=False,  # or the rows set aside have no numbers
                block_size=BLOCK_BYTES,
                skip_rows_after_names=self.last_row,
                column_names=names,
                encoding=self.encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=self._set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )

    def _set_aside(self, row: Any) -> str:
        self.aside[row.number] = row.text
        return "skip"

    def _number(self, count: int) -> Any:
        candidates = np.arange(count + len(self.aside)) + self.last_row + 1
        rows = candidates[~np.isin(candidates, list(self.aside))][:count]
        self.last_row = int(rows.max(initial=self.last_row))
        return rows

    def _check(self, batch: Batch) -> None:
        swallowed_row = "\n" + f"[^\n]*[{self.delimiter}]" * min(max(len(self.header) - 1, 1), 20)
        for place, column in enumerate(batch.columns):
            if place >= self.headed:
                is_filled = np.asarray(pc.not_equal(pc.utf8_trim_whitespace(column), ""))
                self._fault(batch.rows[is_filled], f"has more cells than the header's {self.headed}")
            elif may_contain(column, "\n"):
                is_open = np.asarray(pc.match_substring_regex(column, swallowed_row))
                self._fault(batch.rows[is_open], "opens a quotation mark that takes in the rows after it")

    def _mended(self, up_to: int, shapes_above: Collection[str] = ()) -> Iterator[Batch]:
        """Pads or trims the rows that were set aside. A file must not end in the middle of a row.

        Under the table, a few cells that begin unlike the rows above are a note, and count as a whole row.
        """
        width = len(self.header)
        named = max(place for place, name in enumerate(self.header, 1) if name)
        whole, short = {}, {}
        for row in [row for row in self.aside if row <= up_to]:
            cells = next(csv.reader([text := self.aside.pop(row)], delimiter=self.delimiter)) or [""]
            is_note = shapes_above and len(cells) <= LONGEST_NOTE
            is_note = is_note and not any(each.startswith(shape(tidy(cells[0]))) for each in shapes_above)
            if (is_note or len(cells) >= named) and not tidy("".join(cells[min(width, self.headed) :])):
                whole[row] = cells
            elif all(DECORATION.fullmatch(tidy(cell).strip("\x1a")) for cell in cells):
                continue
            elif len(cells) < named and (self.aside or not self._is_cut_at(text)):
                short[row] = cells
            else:
                self._fault([row], f"has {len(cells)} cells where the header has {named}")
        for rows in filter(None, (whole, short)):
            filled = ([*cells, *[""] * width][:width] for cells in rows.values())
            batch = Batch(np.array(list(rows)), [pa.array(column) for column in zip(*filled, strict=True)])
            given = np.array([*map(len, rows.values())])
            yield batch.without(self.written) if rows is whole else replace(batch, cells_given=given)

    def _is_cut_at(self, text: str) -> bool:
        """An export that ends in this text, with no line break, was cut short. A typed file often ends so."""
        if self.is_typed:
            return False
        ending = ("\n" + text).encode(self.encoding)[len("\n".encode(self.encoding)) :]
        with self.source.open() as file:
            file.seek(-len(ending), 2)
            return file.read() == ending

    def _fault(self, rows: Any, problem: str) -> None:
        self.faults.add("ragged_rows", self.source.name, rows, None, f"the row {problem}")


def open_fixed_width(
    source: Source, encoding: str, fields: Mapping[str, tuple[int, int]], skip_rows: int, faults: Faults
) -> Grid:
    """`fields` gives the first and last character of each, counted from 1."""
    width = max(last for _, last in fields.values())

    def batches() -> Iterator[Batch]:
        with source.text(encoding) as file:
            lines, first_row = islice(file, skip_rows, None), skip_rows + 1
            while chunk := list(islice(lines, BATCH_ROWS)):
                text = pc.utf8_trim(pa.array(chunk), "\ufeff\n\x1a")
                is_cut = _cut_lines(text, width, is_ended=chunk[-1].endswith("\n"))
                rows = np.arange(first_row, first_row + len(chunk))
                problem = f"the row has fewer than the {width} characters in `fixed_width`"
                faults.add("ragged_rows", source.name, rows[is_cut], None, problem)
                text = pc.utf8_rpad(text, width)
                columns = [pc.utf8_slice_codeunits(text, first - 1, last) for first, last in fields.values()]
                yield Batch(rows, columns).where(~is_cut)
                first_row += len(chunk)

    return Grid(source.name, tuple(fields), batches(), encoding, part=source.part)


def _cut_lines(lines: Any, width: int, is_ended: bool) -> Any:
    """Marks the lines that are too short, unless the scanner plainly drops the spaces that end a line."""
    is_filled = np.asarray(pc.not_equal(pc.utf8_trim_whitespace(lines), ""))
    is_short = is_filled & (np.asarray(pc.utf8_length(lines)) < width)
    keeps_spaces = (is_filled & np.asarray(pc.ends_with(lines, " "))).any()
    may_be_trimmed = np.asarray(pc.string_is_ascii(lines)) & (not keeps_spaces)
    may_be_trimmed[-1] &= is_ended
    return is_short & ~may_be_trimmed
