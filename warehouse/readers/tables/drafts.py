"""A draft Q-matrix: a cell may be left open, as nothing or `?`, or locked, as `1!` or `0!`."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from warehouse.readers.names import ITEM_HEADINGS, REMARK_HEADINGS, fold, number
from warehouse.readers.tables.qmatrix import STEP_HEADINGS, QMatrixTable, as_qmatrix, entry
from warehouse.readers.tables.text_tables import TextTable, read_table

OPEN, LOCK = "?", "!"


@dataclass(frozen=True, eq=False)
class DraftTable:
    sheet: QMatrixTable  # with 0 in the open cells
    is_open: NDArray[np.bool_]  # (rows, attributes)
    is_locked: NDArray[np.bool_]


def read_draft(path: Path, encoding: str | None = None) -> DraftTable:
    """Reads a draft. Among ticks a blank is a 0, as it is in any Q-matrix, and not an open cell."""
    table = read_table(path, (*ITEM_HEADINGS, "step"), encoding)
    cells = np.array([[fold(cell) for cell in row] for row in table.rows], str).reshape(-1, len(table.header))
    values = np.strings.strip(np.strings.rstrip(cells, LOCK))
    is_attribute = np.array(
        [_may_be_attribute(table, place, column) for place, column in enumerate(values.T)]
    )
    stated = set(values[:, is_attribute].flat) - {"", OPEN}
    has_only_ticks = bool(stated) and all(entry(cell) and number(cell) is None for cell in stated)
    is_blank = (cells == "") & is_attribute
    is_open = (cells == OPEN) & is_attribute | is_blank & (not has_only_ticks)
    is_locked = (cells != values) & is_attribute
    plain = np.where(
        is_open | is_blank, "0", np.where(is_locked, values, np.reshape(table.rows, cells.shape))
    )
    sheet = as_qmatrix(replace(table, rows=tuple(map(tuple, plain.tolist()))))
    if not set(sheet.attributes) <= set(np.array(table.header)[is_attribute]):  # lists of names, not a matrix
        return DraftTable(sheet, *np.zeros((2, *sheet.entries.shape), bool))
    places = [table.header.index(name) for name in sheet.attributes]
    return DraftTable(sheet, is_open[:, places], is_locked[:, places])


def _may_be_attribute(table: TextTable, place: int, column: NDArray[np.str_]) -> bool:
    """An attribute's column has some 0s or 1s, or nothing but open cells."""
    heading, stated = fold(table.header[place]), {entry(cell) for cell in column if cell not in ("", OPEN)}
    if place == (table.find(*ITEM_HEADINGS) or 0) or not heading:
        return False
    if heading in REMARK_HEADINGS:
        return bool(stated) and stated <= {0, 1}
    return 0 in stated if heading in STEP_HEADINGS else not stated or bool(stated & {0, 1})
