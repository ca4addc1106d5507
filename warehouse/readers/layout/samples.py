"""Opening the tables of responses, each with a sample of its columns from which to tell what they hold."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from math import ceil
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from warehouse.readers.faults import Faults
from warehouse.readers.formats.grids import Batch, Grid, Text, encode
from warehouse.readers.formats.opening import check_size, open_grids
from warehouse.readers.formats.sources import response_files
from warehouse.readers.names import BLANKS, ITEM_HEADINGS, code
from warehouse.readers.scoring.answers import LARGEST_MARK, written_mark
from warehouse.readers.settings import MAX_FILE_BYTES, ResponseSettings

SAMPLE = 1_000  # rows, spread over the first batch; by judgement, enough to tell what a column holds
PEOPLE = ("student", "candidate", "examinee", "pupil", "person")
ID_WORDS = ("id", "number", "no", "no.", "code")
ID_HEADINGS = (
    *(who + gap + what for who in PEOPLE for what in ID_WORDS for gap in (" ", "")),
    *("准考证号", "考号", "学号", "考生号", "学生编号", "idstud", "id", *PEOPLE),
)
ANSWER_HEADINGS = ("answers", "responses", "answer", "response", "resp", "作答", "答案")
MARK_HEADINGS = ("score", "mark", "points", "得分", "correct")


@dataclass(frozen=True, eq=False)
class ColumnSample:
    """Some cells of one column."""

    cells: Text
    codes: Collection[str]  # that stand for no answer

    @cached_property
    def texts(self) -> list[str]:
        """The cells as answers are compared, and empty where there is no answer."""
        distinct, places = encode(self.cells)
        plain = ["" if each in BLANKS or each in self.codes else each for each in map(code, distinct)]
        return [plain[place] for place in places]

    @property
    def filled(self) -> list[str]:
        return [*filter(None, self.texts)]

    @cached_property
    def variety(self) -> int:
        return len(set(self.filled))

    @cached_property
    def marks(self) -> NDArray[np.float64]:
        """The cells as marks, and NaN where they are none."""
        known = {text: written_mark(text)[0] for text in set(self.texts)}
        marks = np.array([known[text] for text in self.texts], float)
        return np.where(abs(marks) <= LARGEST_MARK, marks, np.nan)

    @property
    def may_vary(self) -> bool:
        """Whether the cells differ, or are too few to show it, as with a few late scripts."""
        return self.variety > 1 or len(self.filled) < 5

    @property
    def holds_marks(self) -> bool:
        return bool(self.variety and 4 * np.isfinite(self.marks).sum() >= 3 * len(self.filled))

    @property
    def holds_options(self) -> bool:
        return 2 * sum(bool(re.fullmatch("[1a-h]", text)) for text in self.filled) > len(self.filled)


@dataclass(frozen=True, kw_only=True)
class ResponseTable(Grid):
    """One file or sheet of responses, with all its rows still to be read."""

    label: str  # its name within the folder of responses
    is_one_of_several: bool
    samples: Sequence[ColumnSample]
    settings: ResponseSettings


def open_tables(
    path: Path, skipped: Collection[Path], items: Sequence[str], settings: ResponseSettings, faults: Faults
) -> Iterator[ResponseTable]:
    """Opens each table of a file or a folder in turn. The `items` help to find its header."""
    named = (*settings.ids, settings.weight, settings.item_column, settings.answer_column, *settings.groups)
    expected = [*items, *ID_HEADINGS, *ITEM_HEADINGS, *ANSWER_HEADINGS, *MARK_HEADINGS, *filter(None, named)]
    files, codes = response_files(path, skipped), set(map(code, settings.codes))
    for file in files:
        check_size(file, MAX_FILE_BYTES)
    for file in files:
        for grid in open_grids(file, settings, expected, faults):
            first = next(grid.batches, None)
            yield ResponseTable(
                **vars(replace(grid, batches=chain([first] if first else [], grid.batches))),
                label=(file.relative_to(path).as_posix() if path.is_dir() else file.name) + grid.part,
                is_one_of_several=path.is_dir() or bool(grid.part),
                samples=[ColumnSample(cells, codes) for cells in _sampled(first, len(grid.header))],
                settings=settings,
            )


def with_rows(table: ResponseTable, batch: Batch) -> ResponseTable:
    """The table with these rows in place of its own."""
    codes = table.samples[0].codes
    samples = [ColumnSample(cells, codes) for cells in _sampled(batch, len(table.header))]
    return replace(table, batches=iter([batch]), samples=samples)


def _sampled(batch: Batch | None, width: int) -> list[Text]:
    if batch is None:
        return [pa.array([], pa.string())] * width
    places = np.arange(0, len(batch.rows), ceil(len(batch.rows) / SAMPLE))
    return [column.take(places) for column in batch.columns]
