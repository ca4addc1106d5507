"""Q-matrices and raters' sheets: a column for each attribute, or the names of each item's attributes."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from warehouse.errors import Refusal
from warehouse.readers.faults import FileFault
from warehouse.readers.names import ITEM_HEADINGS, fold, naturally, number, respell
from warehouse.readers.settings import MAX_ATTRIBUTES, MAX_ITEMS
from warehouse.readers.tables.text_tables import TextTable, read_table, refuse

STEP_HEADINGS = ("step", "category", "cat", "步骤")
TRANSPOSED = "A Q-matrix has one row per item and one column per attribute: is this one transposed?"
TICKS = dict.fromkeys(("x", "✓", "✔", "√", "yes", "y", "是"), 1.0) | dict.fromkeys(("no", "n", "否"), 0.0)
SKILL_HEADING = re.compile(r"skill|attribute|knowledge|concept|^kcs?\b|知识点|属性|技能")
SEPARATORS = (r"[;；|\n]|~~", r"[,，、]")  # where the first is used, a comma is part of a name
BETWEEN_CODES = r"[\s+/&]+"


@dataclass(frozen=True, eq=False)
class QMatrixTable:
    items: tuple[str, ...]  # of each row
    steps: tuple[int, ...]  # of each row, from 1
    attributes: tuple[str, ...]
    entries: NDArray[np.bool_]  # (rows, attributes)
    ignored: tuple[str, ...]  # columns of remarks
    table: TextTable


def read_qmatrix(path: Path, encoding: str | None = None) -> QMatrixTable:
    return as_qmatrix(read_table(path, (*ITEM_HEADINGS, "step"), encoding))


def as_qmatrix(table: TextTable) -> QMatrixTable:
    """Takes 0s and 1s, ticks with blanks between them, or the names of each item's attributes."""
    names = table.find(*ITEM_HEADINGS) or 0
    step = _step_column(table)
    others = [
        place
        for place, heading in enumerate(table.header)
        if place not in (names, step) and (heading or place > names)
    ]
    listed = _skill_columns(table, names, others)
    _check_shape(table, names)
    items = [row[names] for row in table.rows]
    rows = list(zip(respell(items, reversed(items)), _steps(table, names, step), strict=True))
    if listed:
        return _from_lists(table, rows, names, listed, others)
    return _from_matrix(table, rows, names, others)


def _from_matrix(
    table: TextTable, rows: Sequence[tuple[str, int]], names: int, others: Sequence[int]
) -> QMatrixTable:
    values = {place: [entry(row[place]) for row in table.rows] for place in others}
    has_zeros = any(0 in column for column in values.values())
    places = [place for place in values if not _is_remarks(table, place, values[place], has_zeros)]
    attributes = tuple(table.header[place] for place in places)
    _check_attributes(table, attributes)
    faults = [
        table.fault(index, place, "is neither 0 nor 1")
        for index, row in enumerate(table.rows)
        for place in places
        if values[place][index] not in (0, 1) and (row[place] or has_zeros)
    ]
    items, steps = zip(*rows, strict=True)
    repeats = name_faults(table, names, [str(step) for step in steps])
    refuse([*repeats, *faults], "Give each item one row, with 0 or 1 for each attribute.")
    entries = np.array([values[place] for place in places]).T == 1
    ignored = tuple(table.header[place] for place in others if place not in places)
    return QMatrixTable(items, steps, attributes, entries, ignored, table)


def _from_lists(
    table: TextTable, rows: Sequence[tuple[str, int]], names: int, listed: list[int], others: list[int]
) -> QMatrixTable:
    """An item may have several rows. Attributes are sorted, so that the order of the rows changes nothing."""
    nameless = [index for index, (item, _) in enumerate(rows) if not item]
    refuse(table.faults(nameless, names, "is not an item's name"), "Name the item in every row.")
    has_pairs = len(set(rows)) < len(rows)
    flags = (place for place in others if has_pairs and place not in listed and _is_binary(table, place))
    flag = next(flags, None)  # with a row for every item and attribute, it says which pairs hold
    required: dict[tuple[str, int], set[str]] = {row: set() for row in rows}
    spelling: dict[str, str] = {}
    for row, cells, skills in zip(rows, table.rows, _skills_by_row(table, listed, has_pairs), strict=True):
        spelling |= {fold(skill): min(skill, spelling.get(fold(skill), skill)) for skill in skills}
        if flag is None or entry(cells[flag]):
            required[row] |= set(map(fold, skills))
    order = sorted(spelling, key=naturally)
    attributes = tuple(spelling[name] for name in order)
    _check_attributes(table, attributes)
    items, steps = zip(*required, strict=True)
    entries = np.array([[name in skills for name in order] for skills in required.values()])
    ignored = tuple(table.header[place] for place in others if place not in (*listed, flag))
    return QMatrixTable(items, steps, attributes, entries, ignored, table)


def name_faults(table: TextTable, place: int, within: Sequence[str] | None = None) -> Iterator[FileFault]:
    """Reports the items that have no name, or an earlier row's name with the same value of `within`."""
    seen: dict[tuple[str, str], int] = {}
    for index, row in enumerate(table.rows):
        first = seen.setdefault((within[index] if within else "", fold(row[place])), index)
        if not row[place]:
            yield table.fault(index, place, "is not an item's name")
        elif first != index:
            yield table.fault(index, place, f"is also in row {table.numbers[first]}")


def _step_column(table: TextTable) -> int | None:
    """Finds the column of steps. One that holds a 0 is an attribute, and one of words is remarks."""
    place = table.find(*STEP_HEADINGS)
    numbers = set() if place is None else {number(row[place]) for row in table.rows}
    are_steps = 0 not in numbers and (numbers == {1} or {1, 2} <= numbers)
    return place if are_steps and len(table.header) > 2 else None


def _steps(table: TextTable, names: int, place: int | None) -> tuple[int, ...]:
    if place is None:
        return (1,) * len(table.rows)
    steps = [(fold(row[names]), number(row[place] or "1") or 0) for row in table.rows]
    stated = set(steps)
    gaps = [at for at, (item, n) in enumerate(steps) if n != 1 and (n < 1 or (item, n - 1) not in stated)]
    faults = table.faults(gaps, place, "is not the item's next step")
    refuse(faults, "Number the steps of each item 1, 2, 3 and so on.")
    return tuple(int(step) for _, step in steps)


def _is_remarks(table: TextTable, place: int, values: Sequence[float | None], has_zeros: bool) -> bool:
    """Remarks have no 0 or 1, or number the rows. Among ticks, an empty column is an attribute."""
    is_empty = not any(row[place] for row in table.rows)
    is_serial = len(values) > 2 and list(values) == list(range(1, len(values) + 1))
    return has_zeros if is_empty else is_serial or not any(value in (0, 1) for value in values)


def _check_shape(table: TextTable, names: int) -> None:
    file = table.path.name
    if not table.rows:
        raise Refusal(f"{file} lists no items.")
    if (count := len({row[names] for row in table.rows})) > MAX_ITEMS:
        raise Refusal(f"{file} has {count:,} items. The limit is {MAX_ITEMS:,}.")
    if len(table.rows) > 2 and all(number(row[names]) in (0, 1) for row in table.rows):
        raise Refusal(
            f"{file} does not name its items. Add a first column, `item`: order is never relied on."
        )


def _check_attributes(table: TextTable, attributes: Sequence[str]) -> None:
    file, folded = table.path.name, [fold(name) for name in attributes]
    if not attributes:
        raise Refusal(f"{file} has no attributes. It needs a column of 0s and 1s for each.")
    if len(attributes) > MAX_ATTRIBUTES:
        hint = f" {TRANSPOSED}" if len(attributes) > len(table.rows) else ""
        raise Refusal(f"{file} has {len(attributes):,} attributes. The limit is {MAX_ATTRIBUTES}.{hint}")
    if "" in folded or (set(folded) <= {"0", "1"} and table.find(*ITEM_HEADINGS) is None):
        raise Refusal(f"{file} needs a header row that names every attribute.")
    if repeated := [name for name in attributes if folded.count(fold(name)) > 1]:
        raise Refusal(
            f"{file} has more than one column named {repeated[0]}. Give each attribute its own name."
        )


def entry(cell: str) -> float | None:
    return TICKS.get(fold(cell), number(cell))


def _skill_columns(table: TextTable, names: int, others: Sequence[int]) -> list[int]:
    """Finds the columns whose cells name attributes. A matrix has none."""
    matrix = [place for place in others if _is_binary(table, place)]
    worded = [place for place in others if place not in matrix and any(row[place] for row in table.rows)]
    headed = [place for place in worded if SKILL_HEADING.search(fold(table.header[place]))]
    has_pairs = len({row[names] for row in table.rows}) < len(table.rows)
    if headed and len(matrix) <= 1:  # beside `skill_1` and `skill_2`, or `skill_id` and its `skill_name`
        stems = {place: re.sub(r"[\d\s]+$", "", fold(table.header[place])) for place in others}
        alike = [place for place in others if stems[place] == stems[headed[0]] or not table.header[place]]
        is_spoilt_matrix = len(alike) > 1 and any(entry(row[p]) == 0 for row in table.rows for p in alike)
        return [] if is_spoilt_matrix else alike
    if matrix or not worded or any(table.header[place] for place in worded[1:]):
        return []
    uses = Counter(skill for skills in _skills_by_row(table, worded, has_pairs) for skill in skills)
    return worded if max(uses.values(), default=0) > 1 else []  # or they are remarks


def _skills_by_row(table: TextTable, places: Sequence[int], has_pairs: bool) -> list[list[str]]:
    """Lists each row's attributes. With a row or a column for each, a comma is part of a name."""
    text = " ".join(row[place] for row in table.rows for place in places)
    is_single = has_pairs or len(places) > 1
    separator = SEPARATORS[0] if is_single or re.search(SEPARATORS[0], text) else SEPARATORS[1]
    skills = [[name for place in places for name in _split(row[place], separator)] for row in table.rows]
    repeats = [index for index, names in enumerate(skills) if len(set(names)) < len(names)]
    refuse(table.faults(repeats, places[0], "names an attribute twice"), "List each once.")
    return skills


def _split(cell: str, separator: str) -> list[str]:
    if re.fullmatch(r"\[.*\]|\{.*\}", cell):
        cell, separator = cell[1:-1], ","
    codes = re.split(f"{BETWEEN_CODES}|{'|'.join(SEPARATORS)}", cell)
    are_codes = all(re.fullmatch(r"[A-Za-z]*\d[\w.]*", each) for each in codes if each)
    names = (name.strip().strip("'\"") for name in (codes if are_codes else re.split(separator, cell)))
    return [name for name in names if name]


def _is_binary(table: TextTable, place: int) -> bool:
    """Says whether most cells are 0, 1 or strings of them. A fifth may be errors, by judgement."""
    cells = [row[place] for row in table.rows if row[place]]
    binary = sum(entry(cell) in (0, 1) or bool(re.fullmatch(r"[01]{3,}", cell)) for cell in cells)
    return bool(cells) and binary >= 0.8 * len(cells)
