"""Response files into DuckDB's table `rows`, one per student and sitting, and their cells into a coder."""

import string
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from warehouse.catalog import OFFLINE
from warehouse.errors import Refusal
from warehouse.readers.coding import Coder
from warehouse.readers.columns import Columns, NoItems, expected_headings, find_columns, sampled
from warehouse.readers.faults import LISTED_PER_COLUMN, Faults, FileFault
from warehouse.readers.formats import check_settings, check_size, open_grids
from warehouse.readers.grids import Grid, Text, encode, may_contain
from warehouse.readers.layouts import Block, by_booklet, one_row_per_student, split_strings
from warehouse.readers.limits import MAX_ANSWERS, MAX_FILE_BYTES, MAX_STUDENTS
from warehouse.readers.names import tidy
from warehouse.readers.paper import Paper
from warehouse.readers.pivot import Pivot
from warehouse.readers.survey import students_files


class Staging:
    """The database is in memory and never spills, so no copy of the students is left on a disk."""

    def __init__(self, paper: Paper) -> None:
        self.paper, self.items, self.key, self.settings = paper, paper.items, paper.key, paper.settings
        self.groups = [f"group_{place}" for place in range(len(paper.settings.groups))]
        self.faults = Faults()
        self.coder = Coder(paper)
        self.found: dict[str, set[str]] = {}  # the items in each file
        self.unused: dict[str, None] = {}  # columns and items that are not read
        self.encodings: dict[str, str] = {}
        self.id_heading = "student_id"
        self.like_items: dict[str, None] = {}
        self.db = duckdb.connect(config=OFFLINE | {"temp_directory": "", "preserve_insertion_order": False})
        labels = ", ".join(
            f"{name} text" for name in ("student_id", "weight", "booklet", "sitting", *self.groups)
        )
        self.db.execute("set enable_progress_bar = false")
        self.db.execute(f"""
            create table rows (
                place uinteger, file integer, row uinteger, {labels}
            )
        """)

    def load(self, path: Path, skipped: Collection[Path] = ()) -> None:
        files = students_files(path, skipped)
        check_settings(files, self.settings)
        for file in files:
            check_size(file, MAX_FILE_BYTES)
        self.db.begin()  # or DuckDB compresses the table again and again
        for file in files:
            name = file.relative_to(path).as_posix() if path.is_dir() else file.name
            for grid in open_grids(
                file, self.settings, expected_headings(self.items, self.settings), self.faults
            ):
                self._load(grid, name + grid.part)
        self.db.commit()

    def _load(self, grid: Grid, name: str) -> None:
        grid, sample = sampled(grid)
        columns = find_columns(grid, sample, self.paper)
        grid = grid.for_columns(self.faults, columns.used, columns.labels, list(columns.people.values()))
        self.like_items |= dict.fromkeys(columns.like_items)
        self.encodings |= {name: grid.encoding} if grid.encoding else {}
        self.id_heading = grid.header[columns.people["student_id"]] or "the first column"
        self.unused |= dict.fromkeys(columns.unused)
        self.found[name] = set(columns.items)
        has_strings = columns.item is None and columns.answer is not None
        for students in self._students(grid, name, columns):
            for block in by_booklet(students, self.key, self.faults):
                block = split_strings(block, self.key, self.faults) if has_strings else block
                self.found[name] |= self.key.items.keys() if has_strings else block.cells.keys()
                self._insert(block)

    def _students(self, grid: Grid, name: str, columns: Columns) -> Iterator[Block]:
        if columns.item is None or columns.answer is None:
            return one_row_per_student(grid, name, columns)
        pivot = Pivot(name, columns.people, self.paper, self.faults)
        for batch in grid.batches:
            pivot.add(batch, columns.item, columns.answer)
        if pivot.others and not pivot.people:
            raise NoItems(name, self.items, list(pivot.others))
        pivot.check_names()
        self.unused |= dict.fromkeys(pivot.others)
        self.like_items |= dict.fromkeys(pivot.others)
        return pivot.blocks()

    def _insert(self, block: Block) -> None:
        places = np.arange(len(block.rows)) + self.coder.count
        self.coder.add(block)
        if self.coder.count > MAX_STUDENTS or self.coder.count * len(self.items) > MAX_ANSWERS:
            raise Refusal(
                f"The responses pass the limit of {MAX_STUDENTS:,} students, or that of {MAX_ANSWERS:,} "
                "students times items. Split the cohort, for example by region."
            )
        columns = {
            "place": places,
            "file": np.full(len(places), len(self.found) - 1, np.int32),
            "row": block.rows,
        }
        people = {role: _labels(column) for role, column in block.people.items()}
        self.db.register("block", pa.table(columns | people))
        self.db.execute("insert into rows by name from block")

    def note(self, rule: str, column: str | None, problem: str, query: str) -> None:
        """`query` gives the file, row and value of each fault, and whatever `problem` has braces for."""
        first = f"select count(*) over (), * from ({query}) order by file, row limit {LISTED_PER_COLUMN}"
        files, found = list(self.found), self.db.execute(first).fetchall()
        faults = (
            FileFault(rule, files[file], row, column, problem.format(*more), value)
            for _, file, row, value, *more in found
        )
        self.faults.add(faults, found[0][0] if found else 0)

    def one(self, query: str, *parameters: object) -> Any:
        """The single value that a query gives."""
        return self.db.execute(query, parameters).fetchall()[0][0]


def _labels(column: Text) -> Any:
    """Trimmed, and null if empty. A spreadsheet or a data frame may have turned the label 12 into 12.0."""
    if not pc.all(pc.string_is_ascii(column), min_count=0).as_py():
        texts, codes = encode(column)
        column = pa.array([tidy(text) for text in texts]).take(codes)
    labels = pc.ascii_trim(column, string.whitespace + "\0")
    if may_contain(labels, ".0", ",0"):
        labels = pc.replace_substring_regex(labels, r"^(\d+)[.,]00?$", r"\1")
    if may_contain(labels, '="'):  # how an export keeps Excel from dropping leading zeros
        labels = pc.replace_substring_regex(labels, r'^="(.*)"$', r"\1")
    return pc.if_else(pc.equal(labels, ""), None, labels)
