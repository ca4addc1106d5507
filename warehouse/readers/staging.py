"""Response files into DuckDB: a table `rows`, with a row per student and sitting and a mark per item."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from warehouse.catalog import OFFLINE
from warehouse.errors import Refusal
from warehouse.readers.columns import NoItems, expected_headings, find_columns
from warehouse.readers.faults import Faults
from warehouse.readers.formats import check_size, open_grid
from warehouse.readers.grids import Grid, Text, may_contain
from warehouse.readers.keys import Key
from warehouse.readers.layouts import Block, by_booklet, one_row_per_student, split_strings
from warehouse.readers.limits import MAX_ANSWERS, MAX_FILE_BYTES, MAX_STUDENTS
from warehouse.readers.marks import Marker
from warehouse.readers.pivot import Pivot
from warehouse.readers.scoring import Marks, Scorer
from warehouse.readers.settings import ResponseSettings
from warehouse.readers.sources import response_files

SPACES = " \t\r\n\xa0\u3000\u200b\ufeff"


class Staging:
    """The database is in memory and never spills, so no copy of the students is left on a disk."""

    def __init__(self, items: Sequence[str], key: Key, marker: Marker, settings: ResponseSettings) -> None:
        self.items, self.key, self.settings = items, key, settings
        self.groups = [f"group_{place}" for place in range(len(settings.groups))]
        self.faults = Faults()
        self.scorer = Scorer(items, key, marker, self.faults)
        self.found: dict[str, set[str]] = {}  # the items in each file
        self.unused: dict[str, None] = {}  # columns and items that are not read
        self.encodings: dict[str, str] = {}
        self.id_heading = "student_id"
        self.count = 0
        self.db = duckdb.connect(config=OFFLINE | {"temp_directory": "", "preserve_insertion_order": False})
        labels = ", ".join(
            f"{name} text" for name in ("student_id", "weight", "booklet", "sitting", *self.groups)
        )
        self.db.execute("set enable_progress_bar = false")
        self.db.execute(f"create table rows (file integer, row uinteger, marks text, {labels})")

    def load(self, path: Path) -> None:
        files = response_files(path)
        for file in files:
            check_size(file, MAX_FILE_BYTES)
        self.db.begin()  # or DuckDB compresses the table again and again
        for file in files:
            name = file.relative_to(path).as_posix() if path.is_dir() else file.name
            self.found[name] = set()
            grid = open_grid(file, self.settings, expected_headings(self.items, self.settings), self.faults)
            if grid.encoding:
                self.encodings[name] = grid.encoding
            for block in self._blocks(grid, name):
                self.found[name] |= block.cells.keys()
                self._insert(block, self.scorer.score(block))
        self.db.commit()

    def _blocks(self, grid: Grid, name: str) -> Iterator[Block]:
        columns = find_columns(grid, self.items, self.key, self.settings)
        self.id_heading = grid.header[columns.people["student_id"]] or "the first column"
        self.unused |= dict.fromkeys(columns.unused)
        self.found[name] |= columns.items.keys()
        blocks = one_row_per_student(grid, name, columns)
        if columns.item is not None:
            pivot = Pivot(name, columns, self.items, self.faults)
            pivot.add(grid)
            if pivot.others and not pivot.people:
                raise NoItems(name, self.items, list(pivot.others))
            self.unused |= pivot.others
            blocks = pivot.blocks()
        longest = max(map(len, self.key.booklets.values()))
        for block in (part for whole in blocks for part in by_booklet(whole, self.key, self.faults)):
            if columns.item is None and columns.answer is not None:
                order = list(self.key.booklets.get(block.booklet, ()))
                self.found[name] |= {item for form in self.key.booklets.values() for item in form}
                block = split_strings(block, order, longest, self.faults)
            yield block

    def _insert(self, block: Block, marks: Marks) -> None:
        self.count += len(marks)
        if self.count > MAX_STUDENTS or self.count * len(self.items) > MAX_ANSWERS:
            raise Refusal(
                f"The responses pass the limit of {MAX_STUDENTS:,} students, or that of {MAX_ANSWERS:,} "
                "students times items. Split the cohort, for example by region."
            )
        people = {role: _labels(column) for role, column in block.people.items()}
        files = np.full(len(marks), len(self.found) - 1, np.int32)
        self.db.register(
            "block", pa.table({"file": files, "row": block.rows, "marks": _strings(marks), **people})
        )
        self.db.execute("insert into rows by name from block")

    def one(self, query: str, *parameters: object) -> Any:
        """The single value that a query gives."""
        return self.db.execute(query, parameters).fetchall()[0][0]

    def matrices(self, query: str, width: int) -> Iterator[tuple[Marks, Any]]:
        """A query's first column, of texts this wide, as arrays of characters; its second, as numbers."""
        for batch in self.db.sql(query).to_arrow_reader(max(1, 2**21 // width)):
            content = batch.column(0).cast(pa.binary(width)).buffers()[1]
            matrix = np.frombuffer(content, np.uint8, len(batch) * width).reshape(-1, width)
            yield matrix, batch.column(1).to_numpy().astype(float)


def _strings(marks: Marks) -> Any:
    offsets = np.arange(len(marks) + 1, dtype=np.int64) * marks.shape[1]
    return pa.LargeStringArray.from_buffers(len(marks), pa.py_buffer(offsets), pa.py_buffer(marks.ravel()))


def _labels(column: Text) -> Any:
    """Trimmed, and null if empty. A spreadsheet or a data frame may have turned the label 12 into 12.0."""
    labels = pc.utf8_trim(column, SPACES)
    if may_contain(labels, ".0", ",0"):
        labels = pc.replace_substring_regex(labels, r"^(\d+)[.,]00?$", r"\1")
    return pc.if_else(pc.equal(labels, ""), None, labels)
