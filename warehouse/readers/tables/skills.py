"""A Q-matrix that names each item's attributes: in a list, in a row for each, or in several columns."""

import re
from collections import Counter
from collections.abc import Sequence

from warehouse.readers.names import fold, number
from warehouse.readers.tables.text_tables import TextTable, refuse

TICKS = dict.fromkeys(("x", "✓", "✔", "√", "yes", "y", "是"), 1.0) | dict.fromkeys(("no", "n", "否"), 0.0)
SKILL_HEADING = re.compile(r"skill|attribute|knowledge|concept|^kcs?\b|知识点|属性|技能")
SEPARATORS = (r"[;；|\n]|~~", r"[,，、]")  # where the first is used, a comma is part of a name
BETWEEN_CODES = r"[\s+/&]+"


def entry(cell: str) -> float | None:
    return TICKS.get(fold(cell), number(cell))


def skill_columns(table: TextTable, names: int, others: Sequence[int]) -> list[int]:
    """The columns that name attributes. None, if the table is a matrix."""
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
    uses = Counter(skill for skills in skills_by_row(table, worded, has_pairs) for skill in skills)
    return worded if max(uses.values(), default=0) > 1 else []  # or they are remarks


def flag_column(table: TextTable, listed: Sequence[int], others: Sequence[int]) -> int | None:
    """With a row for every item and attribute, the column that says whether it is required."""
    return next((place for place in others if place not in listed and _is_binary(table, place)), None)


def skills_by_row(table: TextTable, places: Sequence[int], has_pairs: bool) -> list[list[str]]:
    """Where an item has a row or a column for each attribute, a cell is one name."""
    text = " ".join(row[place] for row in table.rows for place in places)
    is_single = has_pairs or len(places) > 1
    separator = SEPARATORS[0] if is_single or re.search(SEPARATORS[0], text) else SEPARATORS[1]
    skills = [[name for place in places for name in _split(row[place], separator)] for row in table.rows]
    repeats = [index for index, names in enumerate(skills) if len(set(names)) < len(names)]
    refuse(
        [table.fault(index, places[0], "names an attribute twice") for index in repeats], "List each once."
    )
    return skills


def _split(cell: str, separator: str) -> list[str]:
    if re.fullmatch(r"\[.*\]|\{.*\}", cell):
        cell, separator = cell[1:-1], ","
    codes = re.split(f"{BETWEEN_CODES}|{'|'.join(SEPARATORS)}", cell)
    are_codes = all(re.fullmatch(r"[A-Za-z]*\d[\w.]*", each) for each in codes if each)
    names = (name.strip().strip("'\"") for name in (codes if are_codes else re.split(separator, cell)))
    return [name for name in names if name]


def _is_binary(table: TextTable, place: int) -> bool:
    """Mostly, since a matrix may have slips. Strings of 0s and 1s are not names either."""
    cells = [row[place] for row in table.rows if row[place]]
    binary = sum(entry(cell) in (0, 1) or bool(re.fullmatch(r"[01]{3,}", cell)) for cell in cells)
    return bool(cells) and binary >= 0.8 * len(cells)
