"""The header of a table, which may be a block of several rows under any titles.

`Part one` over `1` and `2` names the columns `1` and `2`. `Q1` over `Answer` and `Mark` is one item, as is
`Q1` over the question's text. `Q1` over `a` and `b` gives `Q1a` and `Q1b`, if the Q-matrix or key has those.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import median

from warehouse.errors import Refusal
from warehouse.readers.formats.grids import check_width
from warehouse.readers.names import fold, number, tidy

HEAD_ROWS = 100  # the header is among these; docs/reference.md#formats promises this and `TALLEST`
TALLEST = 5  # rows in a header
MOST = 0.8  # of a row's or a column's cells; by judgement, to allow for a few exceptions

Row = Sequence[str]


@dataclass(frozen=True)
class Header:
    rows: Sequence[Row]  # as they are written
    end: int  # the number of its last row
    names: tuple[str, ...]
    subheadings: tuple[str, ...]  # what tells apart the columns of one name


def find_header(file: str, head: Sequence[Row], expected: Collection[str]) -> Header:
    """Finds the row with the most `expected` names, given folded, and the rows that belong with it."""
    width = max(map(len, head), default=0)
    check_width(file, width)
    rows = [[*map(tidy, row), *[""] * (width - len(row))] for row in head]
    if not any(map(any, rows)):
        raise Refusal(f"{file} is empty.")
    start = _main_row(rows, expected)
    end = start + 1
    while end < min(len(rows), start + TALLEST) and _continues(rows[end - 1], rows[end], rows[end + 1 :]):
        end += 1
    while start and end - start < TALLEST and _begins(rows[start - 1], rows[start:end], rows[end:], expected):
        start -= 1
    width = max(map(len, head[start:end]))
    block = [row[:width] for row in rows[start:end]]
    return Header(block, end, *_names(block, expected))


def recognised(row: Row, expected: Collection[str]) -> int:
    """Counts the `expected` names, given folded, that the row has."""
    return sum(name in expected for name in {fold(cell) for cell in set(row)})


def shape(cell: str) -> str:
    """Reduces a cell to its runs of letters and digits: `S0012` and `T7` are both `a9`."""
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", cell))


def _main_row(rows: Sequence[Row], expected: Collection[str]) -> int:
    """Picks the header's main row. A title is too narrow to be it, even when merged across the table."""
    filled = [1 if _is_title(row) else sum(map(bool, row)) for row in rows]
    wide, widest = min(median(filter(None, filled)), 4) / 2, max(filled)
    scores = [
        (count >= wide, recognised(row, expected), 2 * count > widest)
        for row, count in zip(rows, filled, strict=True)
    ]
    return scores.index(max(scores))


def _is_title(row: Row) -> bool:
    return len(set(row) - {""}) == 1


def _begins(row: Row, block: Sequence[Row], body: Sequence[Row], expected: Collection[str]) -> bool:
    """Says whether the row above is merged into the header, or names columns that are nameless or alike."""
    if not any(row) or (_is_title(row) and not recognised(row, expected)):
        return False
    stacks = list(zip(*block, strict=True))
    alike = Counter(stacks)
    return any(
        cell and (cell == stack[0] or (alike[stack] > 1 if any(stack) else any(each[place] for each in body)))
        for place, (cell, stack) in enumerate(zip(row, stacks, strict=True))
    )


def _continues(above: Row, row: Row, body: Sequence[Row]) -> bool:
    """Says whether the row under the header belongs to it. A student's row must never be taken for one."""
    others = (each for each in body if each not in (above, row))
    columns = [[*filter(None, column)] for column in zip(*others, strict=True)]
    cells = [_Cell(*each) for each in zip(row, above, ["", *above], columns, strict=False) if each[3]]
    if any(cell.is_id for cell in cells):
        return False
    is_merged_down = any(cell.is_word and cell.text == cell.above for cell in cells)
    return is_merged_down or _divides_spans(cells) or _describes_items(cells)


@dataclass(frozen=True)
class _Cell:
    """One cell of a row that may belong to the header, with its neighbours."""

    text: str
    above: str
    above_left: str
    column: Row  # the filled cells below it

    @property
    def is_foreign(self) -> bool:
        return (
            bool(self.text) and number(self.text) is None and not recognised(self.column, [fold(self.text)])
        )

    @property
    def is_word(self) -> bool:
        return len(self.text) > 1 and self.is_foreign

    @property
    def heads_ids(self) -> bool:
        return len(set(self.column)) >= MOST * len(self.column)

    @property
    def heads_answers(self) -> bool:
        numbers = sum(number(each) is not None for each in self.column)
        return 2 * len(set(self.column)) <= len(self.column) or 2 * numbers >= len(self.column)

    @property
    def is_id(self) -> bool:
        own = shape(self.text)
        return "9" in own and self.heads_ids and 2 * [*map(shape, self.column)].count(own) > len(self.column)


def _divides_spans(cells: Sequence[_Cell]) -> bool:
    """Says whether the row has no id, and names the columns that share one heading in the row above."""
    filled = [cell for cell in cells if cell.text]
    under = [cell for cell in filled if cell.above in ("", cell.above_left)]
    are_names = 2 * len({cell.text for cell in under}) > len(under) or all(cell.is_foreign for cell in filled)
    lacks_id = any(cell.heads_ids and not cell.text for cell in cells)
    return lacks_id and 2 * len(under) >= max(4, len(filled)) and are_names


def _describes_items(cells: Sequence[_Cell]) -> bool:
    """Says whether the row has words that no student gave. An id and one repeated word is an absentee."""
    answers = [cell for cell in cells if cell.text and cell.heads_answers]
    words = Counter(cell.text for cell in answers if cell.is_word)
    if words.total() < max(3, MOST * len(answers)):
        return False
    ((word, count),) = words.most_common(1)
    has_id = any(cell.above and cell.text not in ("", word) for cell in cells)
    return not (has_id and count >= MOST * words.total())


def _names(block: Sequence[Row], expected: Collection[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Gives each column's name and subheading.

    Where a column has several headings, its name is the one that the fewest other columns share. A tie goes
    to the row with the most distinct headings.
    """
    stacks = [[*filter(None, dict.fromkeys(stack))] for stack in zip(*_spread(block), strict=True)]
    counts = Counter(cell for stack in stacks for cell in stack)
    variety = {cell: len(set(row)) for row in block for cell in row}
    names = tuple(
        min(
            _candidates(stack, counts, len(stacks), expected),
            key=lambda name: (counts[name], -variety.get(name, 0)),
        )
        for stack in stacks
    )
    repeated = {name for name, count in Counter(names).items() if count > 1}
    rests = (
        " ".join(cell for cell in stack if cell != name and name in repeated)
        for name, stack in zip(names, stacks, strict=True)
    )
    return names, tuple(rests)


def _spread(block: Sequence[Row]) -> list[Row]:
    """Repeats a merged heading, which a text file has in its first cell only, over recurring subheadings."""
    rows = [list(row) for row in block]
    for row, below in zip(rows, block[1:], strict=False):
        recurring = {cell for cell, count in Counter(below).items() if cell and count > 1}
        for place in range(1, len(row)):
            if not row[place] and below[place] in recurring and below[place - 1]:
                row[place] = row[place - 1]
    return [*rows]


def _candidates(stack: Row, counts: Counter[str], width: int, expected: Collection[str]) -> Row:
    """Lists a column's possible names: its headings joined, or else singly, preferring expected ones."""
    if len(stack) < 2:
        return stack or [""]
    upper, lower = stack[-2:]
    joined = (f"{upper} {lower}", f"{upper}{lower}", f"{upper}.{lower}", f"{upper}({lower})")
    is_number = number(upper + lower) is not None  # 1 over 2 is not item 12
    known = [name for name in joined if fold(name) in expected and not (is_number and name == upper + lower)]
    known = known or [cell for cell in stack if fold(cell) in expected and counts[cell] ** 2 <= width]
    return known or stack
