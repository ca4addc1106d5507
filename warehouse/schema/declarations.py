"""What a column, a stored table and a derived view are."""

from dataclasses import dataclass
from typing import Final, Literal

SqlType = Literal["VARCHAR", "BIGINT", "INTEGER", "DOUBLE", "BOOLEAN", "TIMESTAMP"]
TEXT: Final = "VARCHAR"
BIGINT: Final = "BIGINT"
INTEGER: Final = "INTEGER"
DOUBLE: Final = "DOUBLE"
BOOLEAN: Final = "BOOLEAN"
TIMESTAMP: Final = "TIMESTAMP"

Bounds = tuple[float | None, float | None]  # inclusive

RUN: Final = "run"
Scope = str  # RUN, or a kind of product derived from runs, such as "comparison"
CODED: Final = "_findings"  # ends the name of the column that a worded one is rendered from


@dataclass(frozen=True)
class Column:
    name: str
    type: SqlType
    description: str
    bounds: Bounds | None = None
    values: tuple[str, ...] | None = None  # the only values allowed
    nullable: bool = False
    personal: bool = False  # names a student: their rows are erased with them, and never cached


@dataclass(frozen=True)
class AddedColumn(Column):
    """A column that its table lacked in an earlier release. Those rows are read with the value `formerly`."""

    formerly: str | None = None


EXAM = Column("exam", TEXT, "The exam's name.")
YEAR = Column("year", INTEGER, "The year in which the cohort sat it.")
RUN_ID = Column("run_id", TEXT, "The run: a fingerprint of its inputs, its settings and cogpath's version.")

STUDENT_ID = Column("student_id", TEXT, "The student's id, exactly as in the response file.", personal=True)
PATTERN = Column("pattern", INTEGER, "Numbers the distinct rows of answers within a run.", bounds=(0, None))
ITEM = Column("item", TEXT, "The item's name.")
ITEM_STEP = Column("step", INTEGER, "The item's step, from 1. A right/wrong item has one.", bounds=(1, None))
ATTRIBUTE = Column("attribute", TEXT, "The attribute's name.")
STATE = Column("state", TEXT, "Mastered attributes as 0s and 1s, in the Q-matrix's column order.")


def product_id(kind: Scope) -> Column:
    return Column(f"{kind}_id", TEXT, f"The {kind}: a fingerprint of the runs that it used.")


def count(name: str, description: str) -> Column:
    return Column(name, BIGINT, description, bounds=(0, None))


def share(name: str, description: str, nullable: bool = False) -> Column:
    return Column(name, DOUBLE, description, bounds=(0, 1), nullable=nullable)


def statistic(name: str, description: str, low: float | None = 0, high: float | None = 1) -> Column:
    """Declares a number that may be null."""
    return Column(name, DOUBLE, description, bounds=(low, high), nullable=True)


def with_interval(name: str, description: str, bounds: Bounds | None = None) -> tuple[Column, ...]:
    """Declares an estimate that may be null, and the ends of its interval."""
    return (
        Column(name, DOUBLE, description, bounds, nullable=True),
        Column(f"{name}_low", DOUBLE, "The lower end of its 95% interval.", bounds, nullable=True),
        Column(f"{name}_high", DOUBLE, "The upper end.", bounds, nullable=True),
    )


def worded(name: str, description: str) -> tuple[Column, Column]:
    """Declares a column of English text, and one of the findings that it was rendered from."""
    source = f"`{name}` as a JSON list of codes and parameters; null in runs from 0.1.0."
    return Column(name, TEXT, description, nullable=True), Column(name + CODED, TEXT, source, nullable=True)


REASON = worded("reason", "Why a figure is null, or needs care.")


@dataclass(frozen=True)
class Relation:
    """A table or a view. `columns` leaves out those that say which run or product a row belongs to."""

    name: str
    grain: str  # "One row per ..."
    columns: tuple[Column, ...]
    scope: Scope = RUN

    @property
    def all_columns(self) -> tuple[Column, ...]:
        if self.scope == RUN:
            return (EXAM, YEAR, RUN_ID, *self.columns)
        return (EXAM, *self.columns, product_id(self.scope))


@dataclass(frozen=True, kw_only=True)
class Table(Relation):
    """A relation that is stored as Parquet in the folder of each run, or of each product."""

    key: tuple[str, ...] = ()  # columns that are unique together within one folder
    required: bool = False  # nothing is published without rows in it
    open_ended: bool = False  # may hold further columns, named by the user
    kept_when_rejected: bool = False  # explains a rejection, and holds no student data

    @property
    def personal(self) -> list[str]:
        return [column.name for column in self.columns if column.personal]

    @property
    def is_personal(self) -> bool:
        return bool(self.personal)

    @property
    def added(self) -> list[AddedColumn]:
        return [column for column in self.columns if isinstance(column, AddedColumn)]

    @property
    def worded(self) -> list[str]:
        return [column.name.removesuffix(CODED) for column in self.columns if column.name.endswith(CODED)]


@dataclass(frozen=True, kw_only=True)
class View(Relation):
    """A relation derived when read. `sql` selects `all_columns`, in any order, from unqualified names."""

    sql: str
    open_ended: bool = False  # the query's further columns follow the declared ones


def literal(value: object) -> str:
    return "null" if value is None else "'" + str(value).replace("'", "''") + "'"
