"""What every file format is reduced to: a header, and batches of numbered rows of text."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from warehouse.errors import Refusal
from warehouse.readers.faults import Faults
from warehouse.readers.names import find
from warehouse.readers.settings import MAX_COLUMNS

Text = Any  # an Arrow array of strings, with no nulls
BATCH_CELLS = 2_000_000  # by judgement: it bounds the memory that a batch takes, at any width


@dataclass(frozen=True)
class Batch:
    rows: NDArray[np.int64]  # as a spreadsheet numbers them
    columns: Sequence[Text]
    cells_given: NDArray[np.int64] | None = None  # by row, if these rows stop early and were filled out

    def where(self, kept: NDArray[np.bool_]) -> Self:
        return self if kept.all() else type(self)(self.rows[kept], [c.filter(kept) for c in self.columns])

    def without(self, header: Sequence[Sequence[str]]) -> Self:
        """Drops repeats of the header's rows, which files have after being joined end to end."""
        is_kept = np.ones(len(self.rows), dtype=bool)
        for row in (row for row in header if not all(map(str.isdecimal, row))):  # which could be answers
            repeats = is_kept.copy()
            for name, column in zip(row, self.columns, strict=False):
                if repeats.any():
                    repeats &= np.asarray(pc.equal(pc.utf8_trim(column, " \ufeff"), name))
            is_kept &= ~repeats
        return self.where(is_kept)


@dataclass(frozen=True)
class Grid:
    name: str  # of its file, followed by `part`
    header: tuple[str, ...]
    batches: Iterator[Batch]  # can be read once
    encoding: str | None = None  # of a text file
    subheadings: tuple[str, ...] = ()  # what tells apart the columns of one name
    sheet: str | None = None  # if it is one of several
    part: str = ""  # follows the file's name, for a sheet or a file inside it
    labels: Mapping[int, Mapping[str, str]] = field(default_factory=dict)  # by place, then by code
    missing: Mapping[int, Mapping[str, str]] = field(default_factory=dict)  # declared codes, with any labels
    uncalculated: Mapping[int, Sequence[int]] = field(default_factory=dict)  # rows of formulas with no value
    unread_sheets: tuple[str, ...] = ()  # of its workbook
    delimiter: str | None = None

    def __post_init__(self) -> None:
        padding = ("",) * (len(self.header) - len(self.subheadings))
        object.__setattr__(self, "subheadings", (self.subheadings + padding)[: len(self.header)])
        check_width(self.name, len(self.header))

    def find(self, *names: str) -> int | None:
        return find(self.header, names)

    def without_short_rows(self, faults: Faults, first_answer: int = 0) -> Self:
        """An absentee's row may stop before the first answer. Any other short row is a fault."""
        width = max((place for place, name in enumerate(self.header, 1) if name), default=0)

        def whole(batch: Batch) -> Batch:
            if (given := batch.cells_given) is None:
                return batch
            is_cut, problem = given > first_answer, f"the row has {{}} cells where the header has {width}"
            faults.add(
                "ragged_rows", self.name, batch.rows[is_cut], None, problem, repeat(None), given[is_cut]
            )
            return batch.where(~is_cut)

        return replace(self, batches=(batch for batch in map(whole, self.batches) if len(batch.rows)))

    def for_columns(
        self, faults: Faults, used: Iterable[int], labelled: Iterable[int] = (), blanked: Iterable[int] = ()
    ) -> Self:
        """Reports the faults of the columns used. Where asked, codes become labels or blanks."""
        for place in sorted(self.uncalculated.keys() & set(used)):
            rows, problem = self.uncalculated[place], "the formula has no value"
            faults.add("uncalculated_cells", self.name, rows, self.header[place], problem)
        texts = {place: dict(self.labels[place]) for place in labelled if place in self.labels}
        for place in set(blanked) & self.missing.keys():
            texts[place] = texts.get(place, {}) | dict.fromkeys(self.missing[place], "")
        return self.recoded(texts)

    def recoded(self, texts: Mapping[int, Mapping[str, str]]) -> Self:
        """Replaces cells. `texts` maps old text to new, by column."""

        def recode(batch: Batch) -> Batch:
            columns = list(batch.columns)
            for place, new in texts.items():
                old, codes = encode(columns[place])
                columns[place] = pa.array([new.get(text, text) for text in old], pa.string()).take(codes)
            return Batch(batch.rows, columns)

        return replace(self, batches=map(recode, self.batches)) if texts else self


def check_width(file: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise Refusal(f"{file} has {columns:,} columns. The limit is {MAX_COLUMNS:,}.")


def batch_rows(columns: int) -> int:
    return max(1, BATCH_CELLS // max(1, columns))


def may_contain(column: Text, *parts: str) -> bool:
    """Searches the column's raw bytes, so that a slow search that would find nothing can be skipped."""
    content = bytes(column.buffers()[2] or b"")
    return any(part.encode() in content for part in parts)


def encode(column: Text) -> tuple[list[str], NDArray[Any]]:
    """Gives a column's distinct texts and each cell's index among them, so Python sees each text once."""
    _, offsets, content = column.buffers()
    ends = np.frombuffer(offsets, np.int32, len(column) + 1, 4 * column.offset)
    if len(column) and (np.diff(ends) == 1).all():  # one byte each, as most answers are: no need to hash
        cells = np.frombuffer(content, np.uint8, len(column), ends[0])
        lowest, highest = int(cells.min()), int(cells.max())
        if all((cells == each).any() for each in range(lowest, highest)):
            return [chr(each) for each in range(lowest, highest + 1)], cells - np.uint8(lowest)
    encoded = column.dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
