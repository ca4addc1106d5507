"""Every table and view, declared once. Each module of this package holds those of one subject."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from warehouse.schema.declarations import (
    ATTRIBUTE,
    BIGINT,
    BOOLEAN,
    DOUBLE,
    EXAM,
    INTEGER,
    ITEM,
    ITEM_STEP,
    PATTERN,
    REASON,
    RUN,
    RUN_ID,
    STATE,
    STUDENT_ID,
    TEXT,
    TIMESTAMP,
    YEAR,
    AddedColumn,
    Column,
    Relation,
    Scope,
    Table,
    View,
    count,
    literal,
    product_id,
    with_interval,
    worded,
)

__all__ = [
    "ATTRIBUTE",
    "BIGINT",
    "BOOLEAN",
    "DOUBLE",
    "EXAM",
    "INTEGER",
    "ITEM",
    "ITEM_STEP",
    "PATTERN",
    "REASON",
    "RUN",
    "RUN_ID",
    "STATE",
    "STUDENT_ID",
    "TEXT",
    "TIMESTAMP",
    "YEAR",
    "AddedColumn",
    "Column",
    "Relation",
    "Scope",
    "Table",
    "View",
    "count",
    "literal",
    "product_id",
    "product_kinds",
    "relations",
    "tables",
    "views",
    "with_interval",
    "worded",
]


@cache
def relations() -> tuple[Relation, ...]:
    """Lists every table and view, by subject and then in the order of declaration."""
    found: dict[str, Relation] = {}
    for module in iter_modules(__path__, f"{__name__}."):
        for value in vars(import_module(module.name)).values():
            if isinstance(value, Relation) and found.setdefault(value.name, value) is not value:
                raise ValueError(f"{value.name} is declared twice.")
    return tuple(found.values())


def tables(scope: Scope | None = None) -> list[Table]:
    return [each for each in relations() if isinstance(each, Table) and scope in (None, each.scope)]


def product_kinds() -> list[Scope]:
    return sorted({each.scope for each in relations()} - {RUN})


def views() -> list[View]:
    return [each for each in relations() if isinstance(each, View)]
