"""Reads a stored run: through the declarations of the steps that made it, or table by table as rows."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, make_dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from tasks.runtime.inputs import Inputs
from tasks.study import Study
from tasks.study.reports import ReportSettings
from warehouse import schema
from warehouse.errors import Refusal
from warehouse.folders import Folder, Scratch
from warehouse.manifests import CALIBRATION, Manifest
from warehouse.migration import older_runs
from warehouse.readers.names import fold, listing
from warehouse.rewording import ROOT
from warehouse.schema import Table
from warehouse.schema.design import ATTRIBUTES
from warehouse.schema.levels import LEVELS
from warehouse.schema.runs import FINDINGS

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class StoredRun:
    folder: Folder

    @property
    def year(self) -> int:
        return int(self.folder.labels["year"])

    @property
    def run_id(self) -> str:
        return str(self.folder.labels["run_id"])

    @cached_property
    def manifest(self) -> Manifest:
        return Manifest.read(self.folder.path)

    @cached_property
    def study(self) -> Study:
        """The settings that the run was made with. The input files that they name are not available."""
        return Study.model_validate(self.manifest.settings)

    @property
    def calibration_id(self) -> str:
        return self.manifest.inputs.get(CALIBRATION, self.run_id)

    def derive(self, function: Callable[..., T]) -> T:
        return Inputs(self.folder, self.study, {}).derive(function)


K = TypeVar("K")
M = TypeVar("M")


@dataclass(frozen=True)
class StoredRow:
    """The base of every table's row type."""

    if TYPE_CHECKING:  # the schema has the columns, where a type checker cannot see them

        def __getattr__(self, column: str) -> Any: ...


@cache
def row_type(table: Table) -> type[StoredRow]:
    return make_dataclass(
        table.name, [column.name for column in table.columns], bases=(StoredRow,), frozen=True
    )


@dataclass(frozen=True)
class Tables:
    """`tables[LEVELS]`, or `tables.levels` in a template, is that table's rows, read once."""

    folder: Folder | Scratch
    _read: dict[str, list[StoredRow]] = field(default_factory=dict)

    def __getitem__(self, table: Table | str) -> list[StoredRow]:
        if isinstance(table, str):
            table = {each.name: each for each in schema.tables()}[table]
        if table.name not in self._read:
            self._read[table.name] = self._rows(table)
        return self._read[table.name]

    def _rows(self, table: Table) -> list[StoredRow]:
        """A table that was not written, because its analysis did not apply, has no rows."""
        if not self.folder.has(table):
            return []
        frame = older_runs.read_table(self.folder, table).select(column.name for column in table.columns)
        make = row_type(table)
        return [make(*values) for values in frame.iter_rows()]


def by(column: str, rows: Iterable[M]) -> dict[Any, M]:
    return {getattr(row, column): row for row in rows}


def grouped(members: Iterable[M], key: Callable[[M], K]) -> dict[K, list[M]]:
    groups = defaultdict(list)
    for member in members:
        groups[key(member)].append(member)
    return dict(groups)


DROPPED = ("skills.dropped", "skills.attribute_untaken")  # their subject is the attribute


def reworded(wording: ReportSettings, run: Folder) -> ReportSettings:
    """Matches new wording to a stored run. As in an ingest, words for an unknown attribute are refused."""
    tables = Tables(run)
    attributes = [row.attribute for row in tables[ATTRIBUTES]]
    dropped = [row.subject for row in tables[FINDINGS] if row.code in DROPPED]
    for name in wording.languages[ROOT].attributes:
        if attributes and fold(name) not in map(fold, attributes + dropped):
            raise Refusal(
                f"The study file describes {name}, but the attributes are {listing(attributes, 20)}."
            )
    return wording.for_run(attributes, len(tables[LEVELS]))
