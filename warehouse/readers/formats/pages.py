"""The tables of a web page, which platforms often save under the name of a workbook."""

from html.parser import HTMLParser

import numpy as np

from warehouse.errors import Refusal
from warehouse.readers.formats.sheets import Sheet, named
from warehouse.readers.formats.sources import Source
from warehouse.readers.settings import MAX_COLUMNS

MAX_PAGE_CELLS = 20_000_000


def read_tables(source: Source, encoding: str, name: str | None) -> list[Sheet]:
    """As sheets named 1, 2 and so on."""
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


class _Table:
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
        self.tables: list[_Table] = []
        self.open: list[_Table] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "table":
            self.tables.append(_Table())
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
