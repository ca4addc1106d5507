"""Every table and view, declared once. Each module of this package holds those of one subject."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from warehouse.schema.declarations import (
    ATTRIBUTE,
    BIGINT,
    BOOLEAN,
    COMPARISON_ID,
    DOUBLE,
    EXAM,
    INTEGER,
    ITEM,
    PATTERN,
    RUN_ID,
    STATE,
    STUDENT_ID,
    TEXT,
    TIMESTAMP,
    YEAR,
    Column,
    Relation,
    Scope,
    Table,
    View,
)

__all__ = [
    "ATTRIBUTE",
    "BIGINT",
    "BOOLEAN",
    "COMPARISON_ID",
    "DOUBLE",
    "EXAM",
    "INTEGER",
    "ITEM",
    "PATTERN",
    "RUN_ID",
    "STATE",
    "STUDENT_ID",
    "TEXT",
    "TIMESTAMP",
    "YEAR",
    "Column",
    "Relation",
    "Scope",
    "Table",
    "View",
    "relations",
    "tables",
    "views",
]


@cache
def relations() -> tuple[Relation, ...]:
    """All that the catalog offers, by subject and then in the order of declaration."""
    found: dict[str, Relation] = {}
    for module in iter_modules(__path__, f"{__name__}."):
        for value in vars(import_module(module.name)).values():
            if isinstance(value, Relation) and found.setdefault(value.name, value) is not value:
                raise ValueError(f"{value.name} is declared twice.")
    return tuple(found.values())


def tables(scope: Scope | None = None) -> list[Table]:
    return [each for each in relations() if isinstance(each, Table) and scope in (None, each.scope)]


def views() -> list[View]:
    return [each for each in relations() if isinstance(each, View)]
