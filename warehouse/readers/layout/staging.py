"""Response files into a table with one row per student and sitting, and their cells into a coder."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from warehouse.errors import Refusal
from warehouse.readers.faults import Faults, FileFault
from warehouse.readers.formats.grids import Grid
from warehouse.readers.formats.opening import check_size, open_grids
from warehouse.readers.layout.account import TableLayout
from warehouse.readers.layout.blocks import (
    Block,
    by_booklet,
    one_row_per_student,
    split_strings,
    with_declared_codes,
)
from warehouse.readers.layout.coding import Coder
from warehouse.readers.layout.columns import (
    Columns,
    NoItems,
    Place,
    expected_headings,
    find_columns,
)
from warehouse.readers.layout.pivot import Pivot, check_questions
from warehouse.readers.layout.samples import sampled
from warehouse.readers.layout.survey import students_files
from warehouse.readers.scoring.marker import Paper
from warehouse.readers.settings import MAX_ANSWERS, MAX_FILE_BYTES, MAX_STUDENTS

ROW = pl.Schema({"place": pl.UInt32, "file": pl.UInt32, "row": pl.UInt32, "student_id": pl.String})


class Staging:
    """All is in memory, so no copy of the students is left on a disk."""

    def __init__(self, paper: Paper) -> None:
        self.paper, self.key, self.settings = paper, paper.key, paper.settings
        self.faults = Faults()
        self.coder = Coder(paper)
        self.tables: dict[str, TableLayout] = {}
        self.unused: dict[str, None] = {}  # columns, sheets and items that are not read
        self.like_items: dict[str, None] = {}
        self.id_heading = "student_id"

    def load(self, path: Path, skipped: Collection[Path] = ()) -> pl.DataFrame:
        """The columns are those of `ROW`, and a text for each role of `Columns.people`."""
        files, expected = students_files(path, skipped), expected_headings(self.paper.items, self.settings)
        for file in files:
            check_size(file, MAX_FILE_BYTES)
        named = [
            *(f"group_{n}" for n in range(len(self.settings.groups))),
            *["sitting"] * bool(self.settings.sitting),
        ]
        named += ["weight"] * bool(self.settings.weight)
        frames = [pl.DataFrame(schema={**ROW, **dict.fromkeys(named, pl.String)})]
        for file in files:
            name = file.relative_to(path).as_posix() if path.is_dir() else file.name
            for grid in open_grids(file, self.settings, expected, self.faults):
                frames += map(
                    self._added, self._blocks(grid, name + grid.part, path.is_dir() or bool(grid.part))
                )
        return pl.concat(frames, how="diagonal", rechunk=False)

    def note(self, rule: str, column: str | None, problem: str, rows: pl.DataFrame, *cells: str) -> None:
        """`cells` name the value at fault, and then whatever `problem` has braces for."""
        files = list(self.tables)
        faults = (
            FileFault(rule, files[file], row, column, problem.format(*more[1:]), *islice(more, 1))
            for file, row, *more in rows.select("file", "row", *cells).sort("file", "row").iter_rows()
        )
        self.faults.add(faults, rows.height)

    def _blocks(self, unread: Grid, name: str, is_one_of_several: bool) -> Iterator[Block]:
        grid, samples = sampled(unread, self.settings.codes)
        columns = find_columns(grid, samples, self.paper)
        self._describe(grid, name, columns)
        first_answer = min(min(span.all) for span in columns.spans) if columns.item is None else 0
        grid = grid.without_short_rows(self.faults, first_answer)
        grid = grid.for_columns(self.faults, columns.used, columns.labels, columns.about)
        grid = with_declared_codes(grid, columns, self.paper)
        blocks = one_row_per_student(grid, name, columns, is_one_of_several)
        if columns.item is not None:
            check_questions(grid, samples, columns.item)
            blocks = self._pivoted(grid, name, columns)
        has_strings = columns.item is None and columns.answer is not None
        found = dict.fromkeys(columns.items)
        for students in blocks:
            for block in by_booklet(students, self.key, self.faults):
                block = split_strings(block, self.key, self.faults) if has_strings else block
                found |= self.key.items if has_strings else dict.fromkeys(block.cells)
                yield block
        self.tables[name] = replace(self.tables[name], items=list(found))

    def _describe(self, grid: Grid, name: str, columns: Columns) -> None:
        def heading(place: Place | None) -> str | None:
            return grid.header[place] if isinstance(place, int) else place

        answer, mark = columns.answer[:2] if columns.answer else (None, None)
        ids = [heading(each) or "" for each in columns.ids]
        named = heading(columns.item), heading(answer), heading(mark), heading(columns.people.get("booklet"))
        self.tables[name] = TableLayout([], ids, *named, grid.encoding, grid.delimiter)
        self.id_heading = " and ".join(ids) or "the first column"
        self.unused |= dict.fromkeys([*columns.unused, *(f"sheet {each}" for each in grid.unread_sheets)])
        self.like_items |= dict.fromkeys(columns.like_items)

    def _pivoted(self, grid: Grid, name: str, columns: Columns) -> Iterator[Block]:
        pivot = Pivot(grid, name, columns, self.paper, self.faults)
        if pivot.others and not pivot.people:
            raise NoItems(name, self.paper.items, list(pivot.others))
        self.unused |= dict.fromkeys(pivot.others)
        self.like_items |= dict.fromkeys(pivot.others)
        return pivot.blocks()

    def _added(self, block: Block) -> pl.DataFrame:
        places = np.arange(self.coder.count, self.coder.count + len(block.rows), dtype=np.uint32)
        self.coder.add(block)
        if self.coder.count > MAX_STUDENTS or self.coder.count * len(self.paper.items) > MAX_ANSWERS:
            raise Refusal(
                f"The responses pass the limit of {MAX_STUDENTS:,} students, or that of {MAX_ANSWERS:,} "
                "students times items. Split the cohort, for example by region."
            )
        file = np.full(len(places), len(self.tables) - 1, np.uint32)
        people = {role: pl.Series(column, dtype=pl.String) for role, column in block.people.items()}
        return pl.DataFrame({"place": places, "file": file, "row": block.rows.astype(np.uint32), **people})
