"""Excel and OpenDocument workbooks, with each cell as the user saw it."""

import io
from datetime import datetime
from functools import lru_cache
from typing import Any

import numpy as np
from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from warehouse.errors import Refusal
from warehouse.readers.formats.markup import Markup, read_markup
from warehouse.readers.formats.sheets import Sheet, named
from warehouse.readers.formats.sources import Source

FAILED = "#ERROR!"
EXCEL_DIGITS = 15
SMALL_SHEET = 5_000_000  # cells; calamine takes 32 bytes for each one in the rectangle, empty or not


def read_sheets(source: Source, name: str | None) -> list[Sheet]:
    content = source.read()
    markups = read_markup(content, name)
    for each, markup in markups.items():
        _check_extent(f"{source.name}, sheet {each}", markup)
    with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
        about = {each.name: each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet}
        return [
            _sheet(book, each, markups.get(each), about[each].visible != SheetVisibleEnum.Visible)
            for each in named(source, [*about], name)
        ]


def _check_extent(sheet: str, markup: Markup) -> None:
    if markup.height * markup.width > max(SMALL_SHEET, 4 * markup.area):
        raise Refusal(
            f"{sheet} has a stray cell: it reaches to row {markup.height:,} and column {markup.width:,}, far "
            "beyond its table. Delete that cell (Ctrl+End leads there), or copy the table to a new workbook."
        )


def _sheet(book: CalamineWorkbook, name: str, markup: Markup | None, is_hidden: bool) -> Sheet:
    """Only the binary formats have no markup."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=markup is None)
    markup = markup or Markup(merged=sheet.merged_cell_ranges)
    bottom, right = sheet.end or (-1, -1)
    cells, shown = np.full((bottom + 1, right + 1), "", object), lru_cache(2**12, typed=True)(_shown)
    rows: Any = sheet.iter_rows(preserve_errors=True) if cells.size else ()
    for place, row in enumerate(rows):
        cells[place, right + 1 - len(row) :] = [
            FAILED if type(each) is CellError else shown(each) for each in row
        ]
    for cell, digits in markup.padded.items():
        if cells[cell].isdigit():
            cells[cell] = cells[cell].zfill(digits)
    return Sheet(name, cells, markup.merged, markup.uncalculated, is_hidden)


def _shown(value: Any) -> str:
    """A number too long for Excel is written 1.1e+17, so that it cannot pass for an id."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return f"{value:.{EXCEL_DIGITS}g}"
    return value.isoformat(" ", "seconds") if isinstance(value, datetime) else str(value)
