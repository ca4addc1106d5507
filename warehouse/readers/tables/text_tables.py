"""Small tables, read whole: Q-matrices, keys, hierarchies, anchors, passages and raters' sheets."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from warehouse.errors import Refusal
from warehouse.readers.faults import Faults, FileFault
from warehouse.readers.formats.opening import open_table
from warehouse.readers.formats.text import DECORATION
from warehouse.readers.names import find, fold, listing, number, tidy

SHOWN = 30  # faults; by judgement, about a screenful
TOTALS = {"total", "totals", "sum", "合计", "总计", "总分"}


@dataclass(frozen=True)
class TextTable:
    """A table of trimmed text, without its titles, totals, blank rows and blank unnamed columns."""

    path: Path
    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    numbers: tuple[int, ...]  # of the rows, as a spreadsheet shows them
    encoding: str | None

    def find(self, *names: str) -> int | None:
        """Gives the place of the first of these columns that the table has, in any letter case."""
        return find(self.header, names)

    def column(self, *names: str) -> list[str]:
        """Gives the cells of the first of these columns that the table has."""
        place = self.find(*names)
        if place is None:
            raise Refusal(
                f"{self.path.name} needs a column named `{names[0]}`. It has {listing(self.header)}."
            )
        return [row[place] for row in self.rows]

    def fault(self, index: int, place: int, problem: str) -> FileFault:
        """Describes a fault in the cell `rows[index][place]`."""
        value = self.rows[index][place]
        return FileFault("cells", self.path.name, self.numbers[index], self.header[place], problem, value)

    def faults(self, indexes: Iterable[int], place: int, problem: str) -> list[FileFault]:
        return [self.fault(index, place, problem) for index in indexes]


def read_table(path: Path, expected: Iterable[str] = (), encoding: str | None = None) -> TextTable:
    """Reads any format that responses may have. The `expected` headings help to find the header."""
    faults = Faults()
    grid = open_table(path, encoding, expected, faults)
    grid = grid.without_short_rows(faults).for_columns(faults, range(len(grid.header)))
    refuse(faults.listed, "Open the workbook in Excel and save it, so that its formulas are calculated.")
    rows = {
        int(row): cells
        for batch in grid.batches
        for row, *raw in zip(batch.rows, *(column.to_pylist() for column in batch.columns), strict=True)
        if not all(map(DECORATION.fullmatch, cells := [tidy(cell) for cell in raw]))
    }
    refuse(faults.listed, "Give every row one cell for each heading, and remove any notes under the table.")
    numbers = sorted(rows)
    if numbers and _are_totals(rows[numbers[-1]], [rows[row] for row in numbers[:-1]]):
        numbers.pop()
    kept = [place for place, name in enumerate(grid.header) if name or any(r[place] for r in rows.values())]
    return TextTable(
        path,
        tuple(grid.header[place] for place in kept),
        tuple(tuple(rows[row][place] for place in kept) for row in numbers),
        tuple(numbers),
        grid.encoding,
    )


def _are_totals(last: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    """A row of totals is labelled so, and each of its other cells is the sum of those above."""
    label, *sums = [place for place, cell in enumerate(last) if cell]
    added = [round(sum(number(row[place]) or 0 for row in rows), 6) for place in sums]
    return fold(last[label]) in TOTALS and bool(sums) and added == [number(last[place]) for place in sums]


def refuse(faults: Sequence[FileFault], advice: str) -> None:
    """Reports the faults of a small table all at once, if there are any. It holds no student data."""
    if faults:
        more = [f"There are {len(faults) - SHOWN:,} more."] if len(faults) > SHOWN else []
        raise Refusal("\n".join([*map(str, faults[:SHOWN]), *more, advice]))
