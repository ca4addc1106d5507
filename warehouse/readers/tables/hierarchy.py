"""A hierarchy's file: a list of links, or an adjacency matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from warehouse.errors import Refusal
from warehouse.readers.names import fold, number
from warehouse.readers.tables.text_tables import TextTable, read_table, refuse

PREREQUISITE_HEADINGS = ("prerequisite", "from", "parent")
ATTRIBUTE_HEADINGS = ("attribute", "to", "child")


@dataclass(frozen=True)
class Links:
    attributes: tuple[str, ...]  # all that the file names
    edges: tuple[tuple[str, str], ...]  # prerequisite, attribute


def read_hierarchy(path: Path, known: Sequence[str] = (), encoding: str | None = None) -> Links:
    """A name that differs from a `known` attribute only in letter case takes its spelling."""
    table = read_table(path, (*PREREQUISITE_HEADINGS, *ATTRIBUTE_HEADINGS), encoding)
    is_list = None not in (table.find(*PREREQUISITE_HEADINGS), table.find(*ATTRIBUTE_HEADINGS))
    names, edges = _listed(table) if is_list else _tabulated(table)
    if not edges:
        raise Refusal(f"{path.name} gives no attribute a prerequisite. Without any, leave the hierarchy out.")
    spelling = {fold(name): name for name in (*reversed(names), *known)}
    return Links(
        tuple(dict.fromkeys(spelling[fold(name)] for name in names)),
        tuple((spelling[fold(first)], spelling[fold(then)]) for first, then in edges),
    )


def _listed(table: TextTable) -> tuple[list[str], list[tuple[str, str]]]:
    """A row with an empty cell names an attribute, and links nothing."""
    pairs = list(zip(table.column(*PREREQUISITE_HEADINGS), table.column(*ATTRIBUTE_HEADINGS), strict=True))
    return [name for pair in pairs for name in pair if name], [pair for pair in pairs if all(pair)]


def _tabulated(table: TextTable) -> tuple[list[str], list[tuple[str, str]]]:
    """Reads an adjacency matrix. One column names the rows, or else they follow the headings' order."""
    columns = dict(enumerate(zip(*table.rows, strict=True)))
    headings = set(map(fold, table.header))
    naming = (p for p, cells in columns.items() if len(headings & set(map(fold, cells))) == len(cells))
    names = next(naming, None)
    named = set(map(fold, columns[names])) if names is not None else headings
    places = [
        place
        for place, cells in columns.items()
        if place != names and (fold(table.header[place]) in named or {0, 1} & set(map(number, cells)))
    ]
    attributes = [table.header[place] for place in places]
    rows = attributes if names is None else columns[names]
    cells = {
        (index, place): number(row[place] or "0") for index, row in enumerate(table.rows) for place in places
    }
    is_square = len(rows) == len(table.rows) and sorted(map(fold, rows)) == sorted(set(map(fold, attributes)))
    if not is_square or len(places) != len(rows) or 0 not in cells.values():
        raise Refusal(
            f"{table.path.name} is not a hierarchy. It needs the columns `prerequisite` and `attribute`, "
            "or else one row and one column for each attribute, with 1 where the row is a prerequisite."
        )
    faults = [
        table.fault(*cell, "is neither 0 nor 1") for cell, value in cells.items() if value not in (0, 1)
    ]
    refuse(faults, "Put 1 where the row is a prerequisite of the column, and 0 elsewhere.")
    return attributes, [
        (rows[index], table.header[place]) for (index, place), value in cells.items() if value
    ]
