"""The sheets of a workbook, and which of them are meant."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from warehouse.errors import Refusal
from warehouse.readers.formats.grids import Batch, Grid, batch_rows
from warehouse.readers.formats.headers import HEAD_ROWS, find_header, recognised
from warehouse.readers.formats.sources import Source
from warehouse.readers.names import ITEM_HEADINGS, fold, listing, tidy

CellRange = tuple[tuple[int, int], tuple[int, int]]  # the first and last cell, as row and column from 0
A_PAPER = 5  # so many expected headings must include items
A_KEY = 3  # rows, at most, of a sheet that has the items and is not about students


@dataclass(frozen=True)
class Sheet:
    name: str
    cells: NDArray[Any]  # (rows, columns) of text, from A1
    merged: Sequence[CellRange] = ()
    uncalculated: Mapping[int, Sequence[int]] = field(default_factory=dict)  # row numbers, by column
    is_hidden: bool = False


def named(source: Source, names: Sequence[str], name: str | None) -> list[str]:
    """The sheet that the study file names, or else all."""
    chosen = [each for each in names if name is None or fold(each) == fold(name)]
    if name and not chosen:
        raise Refusal(f"{source.name} has no sheet named {name}. It has {listing(names)}.")
    return chosen


def of_table(source: Source, sheets: Sequence[Sheet], expected: Collection[str]) -> list[Grid]:
    """The one sheet that has the expected headings."""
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
    """The fullest sheet of answers, and every other that is like it."""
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
        replace(grid, sheet=tidy(name), part=f"{grid.part}, sheet {name}") for name, grid in chosen.items()
    ]


def _fullness(grid: Grid, rows: int, expected: Collection[str]) -> tuple[int, int]:
    known = recognised(grid.header, expected)
    return known * rows if known >= A_PAPER else 0, bool(known) * len(grid.header) * rows


def _is_like(grid: Grid, rows: int, main: Grid, name: str, expected: Collection[str]) -> bool:
    """A list of names lacks the items. A key or a sheet of statistics lacks the students."""
    headings, (first, *_) = [[fold(each) for each in one.header if each] for one in (main, grid)]
    has_items = (
        2 * recognised(grid.header, headings) > len(set(headings))
        or recognised(grid.header, expected) >= A_PAPER
    )
    if not has_items or grid.find(headings[0]) is not None:
        return has_items and rows > 0
    if rows > A_KEY and (first not in expected or first in ITEM_HEADINGS):
        raise Refusal(
            f"{grid.name}: the sheet {name} has the items, but not the column {headings[0]}. "
            "If it holds students, give it that column. If not, hide it, or set `sheet` in the study file."
        )
    return rows > A_KEY


def _grids(source: Source, sheets: Sequence[Sheet], expected: Collection[str]) -> dict[str, tuple[Grid, int]]:
    """Each sheet that the user sees, with its number of rows."""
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
    is_used[[place for place in sheet.uncalculated if place < len(is_used)]] = True
    places = np.flatnonzero(is_used).tolist()
    header = find_header(source.name, sheet.cells[:HEAD_ROWS, places].tolist(), expected)
    rows = np.flatnonzero(is_filled.any(axis=1))
    rows = rows[rows >= header.end]

    def batches() -> Iterator[Batch]:
        for some in np.array_split(rows, len(rows) // batch_rows(len(places)) + 1):
            columns = [pa.array(sheet.cells[some, place], pa.string()) for place in places]
            yield Batch(some + 1, columns).without(header.rows)

    uncalculated = {
        new: sheet.uncalculated[old] for new, old in enumerate(places) if old in sheet.uncalculated
    }
    grid = Grid(source.path, header.names, batches(), None, header.subheadings, part=source.part)
    return replace(grid, uncalculated=uncalculated), len(rows)
