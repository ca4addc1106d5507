"""What every file format is reduced to: a header, and batches of numbered rows of text."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from warehouse.errors import Refusal
from warehouse.readers.faults import Faults, FileFault
from warehouse.readers.limits import MAX_COLUMNS
from warehouse.readers.names import find, fold

Text = Any  # an Arrow array of strings, with no nulls
HEAD_ROWS = 100  # the header is among these
BATCH_CELLS = 2_000_000


@dataclass(frozen=True)
class Batch:
    rows: NDArray[np.int64]  # as a spreadsheet numbers them
    columns: Sequence[Text]

    def where(self, kept: NDArray[np.bool_]) -> Self:
        return self if kept.all() else type(self)(self.rows[kept], [c.filter(kept) for c in self.columns])

    def recoded(self, texts: Mapping[int, Mapping[str, str]]) -> Self:
        columns = list(self.columns)
        for place, new in texts.items():
            old, codes = encode(columns[place])
            columns[place] = pa.array([new.get(text, text) for text in old], pa.string()).take(codes)
        return type(self)(self.rows, columns)

    def without(self, header: Sequence[str]) -> Self:
        """Drops repeats of the header, which files have after being joined end to end."""
        repeats = np.ones(len(self.rows), dtype=bool)
        for name, column in zip(header, self.columns, strict=True):
            if name and repeats.any():
                repeats &= np.asarray(pc.equal(pc.utf8_trim(column, " \ufeff"), name))
        return self.where(~repeats)


@dataclass(frozen=True)
class Grid:
    path: Path
    header: tuple[str, ...]
    batches: Iterator[Batch]  # can be read once
    encoding: str | None = None  # of a text file
    subheadings: Mapping[int, str] = field(default_factory=lambda: defaultdict(str))  # the rest of a heading
    sheet: str | None = None  # if it is one of several
    part: str = ""  # follows the file's name, for a sheet or a file inside it
    labels: Mapping[int, Mapping[str, str]] = field(default_factory=dict)  # by place, then by code
    missing: Mapping[int, Mapping[str, str]] = field(default_factory=dict)  # declared codes, with any labels
    flaws: Mapping[int, Sequence[FileFault]] = field(default_factory=dict)  # matter if the column is used

    @property
    def name(self) -> str:
        return self.path.name + self.part

    def __post_init__(self) -> None:
        if len(self.header) > MAX_COLUMNS:
            raise Refusal(f"{self.path.name} has {len(self.header):,} columns. The limit is {MAX_COLUMNS:,}.")

    def find(self, *names: str) -> int | None:
        return find(self.header, names)

    def for_columns(
        self, faults: Faults, used: Iterable[int], labelled: Iterable[int] = (), blanked: Iterable[int] = ()
    ) -> Self:
        """Reports flaws in the columns used. In others, codes give way to labels, and missing ones to blanks."""
        for flaw in (flaw for place in set(used) for flaw in self.flaws.get(place, ())):
            faults.add([replace(flaw, file=self.name)])
        texts = {place: dict(self.labels[place]) for place in labelled if place in self.labels}
        for place in set(blanked) & self.missing.keys():
            texts[place] = texts.get(place, {}) | dict.fromkeys(self.missing[place], "")
        return replace(self, batches=(batch.recoded(texts) for batch in self.batches)) if texts else self


def find_header(path: Path, head: Sequence[Sequence[str]], expected: Collection[str]) -> int:
    """Among the first rows, the one with the most expected names. Titles are too narrow to count."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in head]
    if not any(filled):
        raise Refusal(f"{path.name} is empty.")
    wide = min(median(filter(None, filled)), 4) / 2
    scores = [
        (count >= wide, recognised(row, expected), 2 * count > max(filled))
        for row, count in zip(head, filled, strict=True)
    ]
    return scores.index(max(scores))


def recognised(row: Sequence[str], expected: Collection[str]) -> int:
    """How many of the expected names, given folded, the row has."""
    return sum(name in expected for name in {fold(cell) for cell in row})


def batches_of(table: Any, first_row: int) -> Iterator[Batch]:
    """From an Arrow table of any types."""
    for batch in table.to_batches(max(1, BATCH_CELLS // max(1, table.num_columns))):
        columns = [_text(column) for column in batch.columns]
        yield Batch(np.arange(first_row, first_row + len(batch)), columns)
        first_row += len(batch)


def _text(column: Any) -> Text:
    if pa.types.is_nested(column.type):
        return pa.array([str(value) for value in column.to_pylist()], pa.string())
    text = column.cast(pa.string())
    if pa.types.is_floating(column.type):  # an id stored as a float must not turn into 1.2e+11
        is_whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**53))
        whole = pc.if_else(is_whole, column, None).cast(pa.int64()).cast(pa.string())
        text = pc.coalesce(whole, pc.if_else(pc.is_nan(column), None, text))
    return text.fill_null("")


def may_contain(column: Text, *parts: str) -> bool:
    """A glance at the column's bytes, to skip a slow search that would find nothing."""
    content = bytes(column.buffers()[2] or b"")
    return any(part.encode() in content for part in parts)


def encode(column: Text) -> tuple[list[str], NDArray[Any]]:
    """A column's distinct texts, and each cell's place among them: Python then looks at each text once."""
    _, offsets, content = column.buffers()
    ends = np.frombuffer(offsets, np.int32, len(column) + 1, 4 * column.offset)
    if len(column) and (np.diff(ends) == 1).all():  # one byte each, as most answers are: no need to hash
        cells = np.frombuffer(content, np.uint8, len(column), ends[0])
        lowest, highest = int(cells.min()), int(cells.max())
        if all((cells == each).any() for each in range(lowest, highest)):
            return [chr(each) for each in range(lowest, highest + 1)], cells - np.uint8(lowest)
    encoded = column.dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
