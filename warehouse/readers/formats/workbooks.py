"""Excel and OpenDocument workbooks, with each cell as the user saw it.

Calamine reads the cells. It cannot tell a sheet's extent before allocating it, nor which formulas have no
value, nor a cell's number format, so the sheet's XML is scanned for those first.
"""

import io
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, lru_cache, partial, reduce
from itertools import chain, islice
from typing import IO, Any
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

import numpy as np
from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from warehouse.errors import Refusal
from warehouse.readers.formats.sheets import CellRange, Sheet, named
from warehouse.readers.formats.sources import Source
from warehouse.readers.names import fold

EXCEL_DIGITS = 15  # significant digits that Excel keeps
SMALL_SHEET = 5_000_000  # cells, or 160 MB: calamine takes 32 bytes for each in the rectangle, empty or not
CHUNK_BYTES = 2**22
ROW = re.compile(rb'[^>]*?\br="(\d+)"')
COLUMN = re.compile(rb'<c [^>]*?\br="([A-Z]+)')
MERGED = re.compile(rb'<mergeCell ref="([A-Z]+)(\d+):([A-Z]+)(\d+)"')
FORMULA = re.compile(rb"<c\b([^>]*)>\s*<f\b(?:[^>]*/>|[^<]*</f>)\s*(?:<v>([^<]*))?")
TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


@dataclass
class _Markup:
    """What the scan of one sheet's XML found. Rows and columns count from 0."""

    height: int = 0
    width: int = 0
    area: int = 0  # cells up to the last filled one of each row
    merged: list[CellRange] = field(default_factory=list)
    uncalculated: list[tuple[int, int]] = field(default_factory=list)
    padded: dict[tuple[int, int], int] = field(default_factory=dict)  # digits shown, by cell

    def extend(self, row: int, column: int, rows: int = 1) -> None:
        """Records the last filled cell of a row, or of several identical rows."""
        self.height, self.width = max(self.height, row + rows), max(self.width, column + 1)
        self.area += rows * (column + 1)


def read_sheets(source: Source, name: str | None) -> list[Sheet]:
    """Reads the sheet of that name, or else every worksheet."""
    content = source.read()
    markups = dict(_scan(content, name)) if content.startswith(b"PK") else {}
    for sheet, found in markups.items():
        if found.height * found.width > max(SMALL_SHEET, 4 * found.area):
            raise Refusal(
                f"{source.name}, sheet {sheet} has a stray cell: it reaches to row {found.height:,} and "
                f"column {found.width:,}, far beyond its table. Delete that cell (Ctrl+End leads there), or "
                "copy the table to a new workbook."
            )
    with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
        about = {each.name: each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet}
        return [
            _sheet(book, each, markups.get(each), about[each].visible != SheetVisibleEnum.Visible)
            for each in named(source, [*about], name)
        ]


def _sheet(book: CalamineWorkbook, name: str, markup: _Markup | None, is_hidden: bool) -> Sheet:
    sheet = book.get_sheet_by_name(name, load_merged_cells=markup is None)
    markup = markup or _Markup(merged=sheet.merged_cell_ranges)  # .xls and .xlsb have no XML
    bottom, right = sheet.end or (-1, -1)
    cells, shown = np.full((bottom + 1, right + 1), "", object), lru_cache(2**12, typed=True)(_shown)
    rows: Any = sheet.iter_rows(preserve_errors=True) if cells.size else ()
    for place, row in enumerate(rows):
        texts = ["#ERROR!" if type(each) is CellError else shown(each) for each in row]
        cells[place, right + 1 - len(row) :] = texts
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


def _scan(content: bytes, name: str | None) -> Iterator[tuple[str, _Markup]]:
    with ZipFile(io.BytesIO(content)) as book:
        parts = {part.lower(): part for part in book.namelist()}  # in any letter case, by ECMA-376 part 2
        try:
            if "content.xml" in parts:
                yield from _scan_ods(book.open("content.xml"))
            elif "xl/workbook.xml" in parts:
                yield from _scan_xlsx(book, parts, name)
        except KeyError as error:
            raise BadZipFile(error) from None


def _scan_xlsx(book: ZipFile, parts: Mapping[str, str], name: str | None) -> Iterator[tuple[str, _Markup]]:
    about, links, styles = (
        ElementTree.fromstring(book.read(parts[each]) if each in parts else "<absent/>")
        for each in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels", "xl/styles.xml")
    )
    targets = {link.attrib["Id"]: re.sub("^/?(xl/)?", "xl/", link.attrib["Target"].lower()) for link in links}
    awaits_excel = any(each.get("fullCalcOnLoad") in ("1", "true") for each in about.iterfind("{*}calcPr"))
    codes = {each.get("numFmtId"): each.get("formatCode", "") for each in styles.iterfind("{*}numFmts/*")}
    formats = [codes.get(each.get("numFmtId"), "") for each in styles.iterfind("{*}cellXfs/*")]
    paddings = {  # the cells of each style whose format, such as 00000, shows leading zeros
        re.compile(rb'<c (?![^>]*t="s)[^>]*\bs="%d"[^>]*><v>\d' % style): len(code)
        for style, code in enumerate(formats)
        if re.fullmatch("00+", code)
    }
    for sheet in about.iterfind("{*}sheets/{*}sheet"):
        if name is None or fold(sheet.attrib["name"]) == fold(name):
            link = next(value for key, value in sheet.items() if key.endswith("}id"))
            yield sheet.attrib["name"], _scan_sheet(book.open(parts[targets[link]]), paddings, awaits_excel)


def _scan_sheet(file: IO[bytes], paddings: Mapping[re.Pattern[bytes], int], awaits_excel: bool) -> _Markup:
    """A program that writes formulas leaves them no value, or else a 0 and a request to recalculate."""
    markup, formulas, row = _Markup(), defaultdict[str, list[tuple[int, int]]](list), -1
    for xml in islice(_rows(file), 1, None):
        row = int(stated[1]) - 1 if (stated := ROW.match(xml)) else row + 1
        if (end := max(xml.rfind(b"</v>"), xml.rfind(b"</is>"))) > 0:
            markup.extend(row, _column_at(xml, _cell_before(xml, end)))
        for cell in FORMULA.finditer(xml) if b"<f" in xml else ():
            if cell[2] or b't="str"' not in cell[1]:  # which is how Excel stores the result ""
                value = "none" if not cell[2] else "zero" if re.fullmatch(rb"0(\.0*)?", cell[2]) else "other"
                formulas[value] += [] if value == "other" else [(row, _column_at(xml, cell.start()))]
        for padded, digits in paddings.items():
            markup.padded |= {(row, _column_at(xml, cell.start())): digits for cell in padded.finditer(xml)}
        for left, top, right, bottom in MERGED.findall(xml) if b"</sheetData>" in xml else ():
            markup.merged.append(((int(top) - 1, _column(left)), (int(bottom) - 1, _column(right))))
    markup.uncalculated = formulas["none"] + formulas["zero"] * (awaits_excel and "other" not in formulas)
    return markup


def _rows(file: IO[bytes]) -> Iterator[bytes]:
    """Splits a sheet's XML at each row's tag. Parsing it would take ten times as long as reading it."""
    rest = file.read(1000)
    prefix = match[1] if (match := re.search(rb"<(\w+:)worksheet", rest)) else None
    for chunk in chain(iter(partial(file.read, CHUNK_BYTES), b""), [b""]):
        text = rest + chunk
        text = text.replace(b"<" + prefix, b"<").replace(b"</" + prefix, b"</") if prefix else text
        *rows, rest = text.split(b"<row")
        yield from rows
    yield rest


def _column_at(row: bytes, start: int) -> int:
    """Finds the column of the cell that starts there. One that does not state it follows the cell before."""
    unstated = 0
    while start >= 0 and not (stated := COLUMN.match(row, start)):
        start, unstated = _cell_before(row, start), unstated + 1
    return unstated + (_column(stated[1]) if start >= 0 and stated else -1)


def _cell_before(row: bytes, end: int) -> int:
    start = row.rfind(b"<c ", 0, end)
    return max(start, row.rfind(b"<c>", max(start, 0), end))


@cache
def _column(letters: bytes) -> int:
    return reduce(lambda total, letter: 26 * total + letter - ord("A") + 1, letters, 0) - 1


def _scan_ods(file: IO[bytes]) -> Iterator[tuple[str, _Markup]]:
    markup, row = _Markup(), 0
    for _, element in ElementTree.iterparse(file):
        if element.tag == f"{TABLE}table":
            yield element.get(f"{TABLE}name", ""), markup
            markup, row = _Markup(), 0
        elif element.tag == f"{TABLE}table-row":
            _scan_ods_row(markup, element, row)
            row += _count(element, "rows-repeated")
            element.clear()


def _scan_ods_row(markup: _Markup, cells: ElementTree.Element, row: int) -> None:
    column, last = 0, None
    for cell in cells:
        rows, columns = _count(cell, "rows-spanned"), _count(cell, "columns-spanned")
        if rows * columns > 1:
            markup.merged.append(((row, column), (row + rows - 1, column + columns - 1)))
        has_value = len(cell) or any(key.endswith("value") for key in cell.attrib)
        if f"{TABLE}formula" in cell.attrib and not has_value:
            markup.uncalculated.append((row, column))
        column += _count(cell, "columns-repeated")
        last = column - 1 if has_value else last
    if last is not None:
        markup.extend(row, last, _count(cells, "rows-repeated"))


def _count(element: ElementTree.Element, what: str) -> int:
    return int(element.get(f"{TABLE}number-{what}", 1))
