"""A stored table as rows. Their type is derived from the table's declaration, so it has no other columns."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, make_dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from warehouse import schema
from warehouse.folders import Folder, Scratch
from warehouse.schema import Table

Key = TypeVar("Key")
Member = TypeVar("Member")


@dataclass(frozen=True)
class Row:
    """The base of every table's row type."""

    if TYPE_CHECKING:  # the schema has the columns, where a type checker cannot see them

        def __getattr__(self, column: str) -> Any: ...


@cache
def row_type(table: Table) -> type[Row]:
    return make_dataclass(table.name, [column.name for column in table.columns], bases=(Row,), frozen=True)


@dataclass(frozen=True)
class Tables:
    """`tables[LEVELS]`, or `tables.levels` in a template, is that table's rows, read once."""

    folder: Folder | Scratch
    _read: dict[str, list[Row]] = field(default_factory=dict)

    def __getitem__(self, table: Table | str) -> list[Row]:
        if isinstance(table, str):
            table = {each.name: each for each in schema.tables()}[table]
        if table.name not in self._read:
            self._read[table.name] = self._rows(table)
        return self._read[table.name]

    def _rows(self, table: Table) -> list[Row]:
        """An analysis that did not apply wrote nothing, and a report has nothing to show of it."""
        if not self.folder.has(table):
            return []
        frame = self.folder.read(table).select(column.name for column in table.columns)
        make = row_type(table)
        return [make(*values) for values in frame.iter_rows()]


def by(column: str, rows: Iterable[Member]) -> dict[Any, Member]:
    return {getattr(row, column): row for row in rows}


def grouped(members: Iterable[Member], key: Callable[[Member], Key]) -> dict[Key, list[Member]]:
    groups = defaultdict(list)
    for member in members:
        groups[key(member)].append(member)
    return dict(groups)
