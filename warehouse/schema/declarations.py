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

Scope = Literal["run", "comparison"]


@dataclass(frozen=True)
class Column:
    name: str
    type: SqlType
    description: str
    bounds: tuple[float | None, float | None] | None = None  # inclusive
    values: tuple[str, ...] | None = None  # the only values allowed
    nullable: bool = False


EXAM = Column("exam", TEXT, "The exam's name.")
YEAR = Column("year", INTEGER, "The year in which the cohort sat it.")
RUN_ID = Column("run_id", TEXT, "The run: a fingerprint of its inputs, its settings and cogpath's version.")
COMPARISON_ID = Column("comparison_id", TEXT, "The comparison: a fingerprint of the runs that it used.")

STUDENT_ID = Column("student_id", TEXT, "The student's id, exactly as in the response file.")
PATTERN = Column("pattern", INTEGER, "Numbers the distinct rows of answers within a run.", bounds=(0, None))
ITEM = Column("item", TEXT, "The item's name.")
ATTRIBUTE = Column("attribute", TEXT, "The attribute's name.")
STATE = Column("state", TEXT, "Mastered attributes as 0s and 1s, in the Q-matrix's column order.")


@dataclass(frozen=True)
class Relation:
    """Something to select from. `columns` leaves out those that say which run or comparison a row is of."""

    name: str
    grain: str  # "One row per ..."
    columns: tuple[Column, ...]
    scope: Scope = "run"

    @property
    def all_columns(self) -> tuple[Column, ...]:
        if self.scope == "run":
            return (EXAM, YEAR, RUN_ID, *self.columns)
        return (EXAM, *self.columns, COMPARISON_ID)


@dataclass(frozen=True, kw_only=True)
class Table(Relation):
    """Stored as Parquet in the folder of each run, or of each comparison."""

    key: tuple[str, ...] = ()  # columns that are unique together within one folder
    required: bool = False  # nothing is published without rows in it
    open_ended: bool = False  # may hold further columns, named by the user
    kept_when_rejected: bool = False  # explains a rejection, and holds no student data


@dataclass(frozen=True, kw_only=True)
class View(Relation):
    """Derived when read. `sql` selects `all_columns`, in any order, from unqualified tables and views."""

    sql: str
    open_ended: bool = False  # the query's further columns follow the declared ones
