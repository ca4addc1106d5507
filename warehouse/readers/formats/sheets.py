"""The sheets of a workbook or the tables of a web page, and which of them are meant."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from html.parser import HTMLParser
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from warehouse.errors import Refusal
from warehouse.readers.formats.grids import Batch, Grid, batch_rows
from warehouse.readers.formats.headers import HEAD_ROWS, find_header, recognised
from warehouse.readers.formats.sources import Source
from warehouse.readers.names import ITEM_HEADINGS, fold, listing, tidy
from warehouse.readers.settings import MAX_COLUMNS

CellRange = tuple[tuple[int, int], tuple[int, int]]  # the first and last cell, as row and column from 0
# Set by judgement.
FEWEST_ITEM_HEADINGS = 5  # a sheet with so many expected headings has items among them
MOST_KEY_ROWS = 3  # a sheet with the items and no more rows is a key, and is not asked about
MAX_PAGE_CELLS = 20_000_000  # a web page is held in memory as Python objects


@dataclass(frozen=True)
class Sheet:
    name: str
    cells: NDArray[Any]  # (rows, columns) of text, from A1
    merged: Sequence[CellRange] = ()
    uncalculated: Sequence[tuple[int, int]] = ()  # the cells of formulas that have no value
    is_hidden: bool = False


def named(source: Source, names: Sequence[str], name: str | None) -> list[str]:
    """Gives the sheet that the study file names, or else all of them."""
    chosen = [each for each in names if name is None or fold(each) == fold(name)]
    if name and not chosen:
        raise Refusal(f"{source.name} has no sheet named {name}. It has {listing(names)}.")
    return chosen


def of_table(source: Source, sheets: Sequence[Sheet], expected: Collection[str]) -> list[Grid]:
    """Chooses the one sheet that has a small table's expected headings."""
    grids = {name: grid for name, (grid, _) in _grids(source, sheets, expected).items()}
    scores = {name: recognised(grid.header, expected) for name, grid in grids.items()}
    best = [name for name, score in scores.items() if 2 * score > max(scores.values())] or [*scores]
    if len(best) > 1:
        raise Refusal(
            f"{source.name} has several sheets that could be meant: {listing(best)}. "
            "Save the right one as a file of its own."
        )
    return [grids[best[0]]]


def of_cohort(source: Source, sheets: Sequence[Sheet], expected: Collection[str]) -> list[Grid]:
    """Chooses the sheet with the most answers, and every other that has its items and its first column."""
    grids = _grids(source, sheets, expected)
    main, _ = max(grids.values(), key=lambda each: _fullness(each[0], each[1], expected))
    kept = [
        name
        for name, (grid, rows) in grids.items()
        if grid is main or _is_like(grid, rows, main, name, expected)
    ]
    unread = tuple(sheet.name for sheet in sheets if sheet.name not in kept and (sheet.cells != "").any())
    chosen = {name: replace(grids[name][0], unread_sheets=unread) for name in kept}
    if len(chosen) == 1:
        return [*chosen.values()]
    return [
        replace(grid, sheet=tidy(name), name=f"{grid.name}, sheet {name}", part=f"{grid.part}, sheet {name}")
        for name, grid in chosen.items()
    ]


def _fullness(grid: Grid, rows: int, expected: Collection[str]) -> tuple[int, int]:
    known = recognised(grid.header, expected)
    return known * rows if known >= FEWEST_ITEM_HEADINGS else 0, bool(known) * len(grid.header) * rows


def _is_like(grid: Grid, rows: int, main: Grid, name: str, expected: Collection[str]) -> bool:
    """Says whether a sheet holds more of the cohort, as a list of names or a key does not."""
    headings, (first, *_) = [[fold(each) for each in one.header if each] for one in (main, grid)]
    has_items = (
        2 * recognised(grid.header, headings) > len(set(headings))
        or recognised(grid.header, expected) >= FEWEST_ITEM_HEADINGS
    )
    if not has_items or grid.find(headings[0]) is not None:
        return has_items and rows > 0
    if rows > MOST_KEY_ROWS and (first not in expected or first in ITEM_HEADINGS):
        raise Refusal(
            f"{grid.name}: the sheet {name} has the items, but not the column {headings[0]}. "
            "If it holds students, give it that column. If not, hide it, or set `sheet` in the study file."
        )
    return rows > MOST_KEY_ROWS


def _grids(source: Source, sheets: Sequence[Sheet], expected: Collection[str]) -> dict[str, tuple[Grid, int]]:
    """Gives each visible sheet as a grid, with its number of rows."""
    filled = [sheet for sheet in sheets if any(map(tidy, sheet.cells[:HEAD_ROWS].flat))]
    if not filled:
        raise Refusal(f"{source.name} is empty.")
    seen = [sheet for sheet in filled if not sheet.is_hidden] or filled
    return {sheet.name: _grid(source, sheet, expected) for sheet in seen}


def _grid(source: Source, sheet: Sheet, expected: Collection[str]) -> tuple[Grid, int]:
    for (top, left), (bottom, right) in sheet.merged:
        if top < sheet.cells.shape[0] and left < sheet.cells.shape[1]:
            sheet.cells[top : bottom + 1, left : right + 1] = sheet.cells[top, left]
    is_filled = sheet.cells != ""
    is_used = is_filled.any(axis=0)
    is_used[[column for _, column in sheet.uncalculated if column < len(is_used)]] = True
    places = np.flatnonzero(is_used).tolist()
    header = find_header(source.name, sheet.cells[:HEAD_ROWS, places].tolist(), expected)
    rows = np.flatnonzero(is_filled.any(axis=1))
    rows = rows[rows >= header.end]

    def batches() -> Iterator[Batch]:
        for some in np.array_split(rows, len(rows) // batch_rows(len(places)) + 1):
            columns = [pa.array(sheet.cells[some, place], pa.string()) for place in places]
            yield Batch(some + 1, columns).without(header.rows)

    uncalculated, new_places = defaultdict(list), {old: new for new, old in enumerate(places)}
    for row, column in (cell for cell in sheet.uncalculated if cell[1] in new_places):
        uncalculated[new_places[column]].append(row + 1)
    grid = Grid(source.name, header.names, batches(), None, header.subheadings, part=source.part)
    return replace(grid, uncalculated=uncalculated), len(rows)


def read_page(source: Source, encoding: str, name: str | None) -> list[Sheet]:
    """Reads a web page's tables as sheets named 1, 2 and so on."""
    page, text = _Page(source.name), source.read().decode(encoding)
    if text.startswith("MIME-Version") or "<Workbook" in text[:2000]:
        raise Refusal(
            f"{source.name} is not a workbook, but a web archive or Excel 2003's XML. "
            "Open it in Excel and save it as .xlsx."
        )
    page.feed(text)
    tables = {str(number): table for number, table in enumerate(page.tables, 1)}
    if not any(table.rows for table in page.tables):
        raise Refusal(f"{source.name} is a web page with no table in it. Export the file again.")
    return [tables[each].sheet(each) for each in named(source, [*tables], name)]


class _PageTable:
    def __init__(self) -> None:
        self.rows: list[list[list[str] | None]] = []  # a merged cell is one list of words in several places
        self.hanging: dict[int, tuple[list[str], int]] = {}  # by column: a cell, and the row after its last
        self.cell: list[str] | None = None
        self.width = 0

    def add_row(self) -> None:
        self.hanging = {place: each for place, each in self.hanging.items() if each[1] > len(self.rows)}
        places = range(max(self.hanging, default=-1) + 1)
        self.rows.append([self.hanging[place][0] if place in self.hanging else None for place in places])

    def add_cell(self, rows: int, columns: int) -> None:
        row, self.cell = self.rows[-1], []
        first = row.index(None) if self.hanging and None in row else len(row)
        row[first : first + columns] = [self.cell] * columns
        self.width = max(self.width, len(row))
        if rows > 1:
            self.hanging |= dict.fromkeys(
                range(first, first + columns), (self.cell, len(self.rows) - 1 + rows)
            )

    def sheet(self, name: str) -> Sheet:
        cells = np.full((len(self.rows), self.width), "", object)
        for place, row in enumerate(self.rows):
            cells[place, : len(row)] = [" ".join("".join(cell or ()).split()) for cell in row]
        return Sheet(name, cells)


class _Page(HTMLParser):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        self.tables: list[_PageTable] = []
        self.open: list[_PageTable] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "table":
            self.tables.append(_PageTable())
            self.open.append(self.tables[-1])
        elif tag == "br":
            self.handle_data(" ")
        elif self.open and tag in ("tr", "td", "th"):
            table = self.open[-1]
            if tag == "tr" or not table.rows:
                table.add_row()
            if tag != "tr":
                spans = {key: int(value) for key, value in attrs if value and value.isdecimal()}
                table.add_cell(spans.get("rowspan", 1), min(spans.get("colspan") or 1, MAX_COLUMNS))
            if table.width * len(table.rows) > MAX_PAGE_CELLS:
                raise Refusal(
                    f"{self.name} is a web page past the limit of {MAX_PAGE_CELLS:,} cells. Save it as CSV."
                )

    def handle_endtag(self, tag: str) -> None:
        if self.open and tag == "table":
            self.open.pop()
        elif self.open and tag in ("td", "th", "tr"):
            self.open[-1].cell = None

    def handle_data(self, data: str) -> None:
        if self.open and self.open[-1].cell is not None:
            self.open[-1].cell.append(data)
