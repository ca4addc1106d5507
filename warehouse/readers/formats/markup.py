"""From a sheet's XML, what calamine cannot tell in time: its extent, merged cells, formulas and formats."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, reduce
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile, is_zipfile

from warehouse.readers.formats.sheets import CellRange
from warehouse.readers.names import fold

CHUNK_BYTES = 2**22
PLACE = rb'r="([A-Z]+)(\d+)"'
MERGED = re.compile(rb'<mergeCell ref="([A-Z]+)(\d+):([A-Z]+)(\d+)"')
FORMULA = re.compile(rb"<c ([^>]*)>\s*<f\b(?:[^>]*/>|[^<]*</f>)\s*(?:<v>([^<]*))?")
TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


@dataclass
class Markup:
    height: int = 0
    width: int = 0
    area: int = 0  # cells up to the last filled one of each row
    merged: list[CellRange] = field(default_factory=list)
    uncalculated: dict[int, list[int]] = field(default_factory=dict)  # row numbers, by column
    padded: dict[tuple[int, int], int] = field(default_factory=dict)  # digits shown, by cell

    def reach(self, row: int, column: int, rows: int = 1) -> None:
        """Takes in the last filled cell of a row, or of several alike."""
        self.height, self.width = max(self.height, row + rows), max(self.width, column + 1)
        self.area += rows * (column + 1)


def read_markup(content: bytes, sheet: str | None) -> dict[str, Markup]:
    """For the sheet named, or all. Empty for the binary formats, .xls and .xlsb."""
    if not content.startswith(b"PK") or not is_zipfile(io.BytesIO(content)):
        return {}
    with ZipFile(io.BytesIO(content)) as book:
        parts = {name.lower(): name for name in book.namelist()}  # in any letter case, by ECMA-376 part 2
        if "content.xml" in parts:
            return dict(_open_document(book))
        try:
            return dict(_office_open(book, parts, sheet)) if "xl/workbook.xml" in parts else {}
        except KeyError as error:
            raise BadZipFile(error) from None


def _office_open(book: ZipFile, parts: Mapping[str, str], name: str | None) -> Iterator[tuple[str, Markup]]:
    about, links, styles = (
        ElementTree.fromstring(book.read(parts[each]) if each in parts else "<absent/>")
        for each in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels", "xl/styles.xml")
    )
    targets = {
        link.attrib["Id"]: link.attrib["Target"].lower().removeprefix("/").removeprefix("xl/")
        for link in links
    }
    awaits_excel = any(each.get("fullCalcOnLoad") in ("1", "true") for each in about.iterfind("{*}calcPr"))
    paddings = _paddings(styles)
    for sheet in about.iterfind("{*}sheets/{*}sheet"):
        if name is None or fold(sheet.attrib["name"]) == fold(name):
            link = next(value for key, value in sheet.items() if key.endswith("}id"))
            chunks = _numbered(_chunks(book, parts[f"xl/{targets[link]}"]))
            yield sheet.attrib["name"], _survey(chunks, paddings, awaits_excel)


def _paddings(styles: ElementTree.Element) -> dict[bytes, int]:
    """The styles whose format, such as 00000, shows leading zeros; and how many digits."""
    codes = {each.get("numFmtId"): each.get("formatCode", "") for each in styles.iterfind("{*}numFmts/*")}
    formats = [codes.get(each.get("numFmtId"), "") for each in styles.iterfind("{*}cellXfs/*")]
    return {b"%d" % style: len(code) for style, code in enumerate(formats) if re.fullmatch("00+", code)}


def _chunks(book: ZipFile, name: str) -> Iterator[bytes]:
    """Whole rows of XML, without prefixes. Parsing them would take ten times as long as reading the cells."""
    with book.open(name) as file:
        rest = file.read(1000)
        prefix = match[1] if (match := re.search(rb"<(\w+:)worksheet", rest)) else None
        while rest:
            more = file.read(CHUNK_BYTES)
            text = rest + more
            end = text.rfind(b"row>") + 4 if more else len(text)
            chunk, rest = text[:end], text[end:] or file.read(1)
            yield chunk.replace(b"<" + prefix, b"<").replace(b"</" + prefix, b"</") if prefix else chunk


def _numbered(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """A row or a cell that does not say where it is follows the one before. Such cells get their place."""
    row, column = 0, -1

    def placed(tag: re.Match[bytes]) -> bytes:
        nonlocal row, column
        if tag[1] == b"row":
            row, column = int(own[1]) if (own := re.search(rb'\br="(\d+)"', tag[2])) else row + 1, -1
        elif cell := _cell(tag[2]):
            column = cell[1]
        else:
            column += 1
            return b'<c r="%b%d"%b' % (_letters(column), row, tag[2])
        return tag[0]

    for chunk in chunks:
        if chunk.count(b"<c ") + chunk.count(b"<c>") > chunk.count(b'<c r="'):
            chunk = re.sub(rb"<(row|c)\b([^>]*>)", placed, chunk)
        elif last := _cell(chunk[chunk.rfind(b"<c ") :]):
            row = last[0] + 1
        yield chunk


def _survey(chunks: Iterator[bytes], paddings: dict[bytes, int], awaits_excel: bool) -> Markup:
    """A program that writes formulas leaves them no value, or else a 0 and a request to recalculate."""
    markup, formulas = Markup(), defaultdict[bytes, list[bytes]](list)
    for chunk in chunks:
        for row in chunk.split(b"</row>"):
            end = max(row.rfind(b"</v>"), row.rfind(b"</is>"), 0)
            if cell := _cell(row[row.rfind(b"<c ", 0, end) : end]):
                markup.reach(*cell)
        markup.merged += [(_place(*each[:2]), _place(*each[2:])) for each in MERGED.findall(chunk)]
        for tag, value in FORMULA.findall(chunk) if b"<f" in chunk else ():
            if value or b't="str"' not in tag:  # which is how Excel stores the result ""
                formulas[value and (b"0" if re.fullmatch(rb"0(\.0*)?", value) else b"other")].append(tag)
        for style, digits in paddings.items():
            tags = re.findall(rb'<c ([^>]*\bs="%b"[^>]*)><v>\d' % style, chunk)
            markup.padded |= {cell: digits for tag in tags if b't="s' not in tag and (cell := _cell(tag))}
    zeros = formulas[b"0"] if awaits_excel and not formulas[b"other"] else []
    for number, column in filter(None, map(_cell, formulas[b""] + zeros)):
        markup.uncalculated.setdefault(column, []).append(number + 1)
    return markup


def _cell(tag: bytes) -> tuple[int, int] | None:
    return _place(*match.groups()) if (match := re.search(PLACE, tag)) else None


def _place(letters: bytes, digits: bytes) -> tuple[int, int]:
    return int(digits) - 1, _column(letters)


@cache
def _column(letters: bytes) -> int:
    return reduce(lambda total, letter: 26 * total + letter - ord("A") + 1, letters, 0) - 1


def _letters(column: int) -> bytes:
    return (_letters(column // 26 - 1) if column >= 26 else b"") + bytes([ord("A") + column % 26])


def _open_document(book: ZipFile) -> Iterator[tuple[str, Markup]]:
    markup, row = Markup(), 0
    for _, element in ElementTree.iterparse(book.open("content.xml")):
        if element.tag == f"{TABLE}table":
            yield element.get(f"{TABLE}name", ""), markup
            markup, row = Markup(), 0
        elif element.tag == f"{TABLE}table-row":
            _survey_row(markup, element, row)
            row += _count(element, "rows-repeated")
            element.clear()


def _survey_row(markup: Markup, cells: ElementTree.Element, row: int) -> None:
    column, last = 0, None
    for cell in cells:
        rows, columns = _count(cell, "rows-spanned"), _count(cell, "columns-spanned")
        if rows * columns > 1:
            markup.merged.append(((row, column), (row + rows - 1, column + columns - 1)))
        has_value = len(cell) or any(key.endswith("value") for key in cell.attrib)
        if f"{TABLE}formula" in cell.attrib and not has_value:
            markup.uncalculated.setdefault(column, []).append(row + 1)
        column += _count(cell, "columns-repeated")
        last = column - 1 if has_value else last
    if last is not None:
        markup.reach(row, last, _count(cells, "rows-repeated"))


def _count(element: ElementTree.Element, what: str) -> int:
    return int(element.get(f"{TABLE}number-{what}", 1))
