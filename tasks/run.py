"""The handle that every task takes."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from warehouse import catalog
from warehouse.errors import Fault
from warehouse.fingerprints import fingerprint
from warehouse.folders import Folder, Rows
from warehouse.schema import Table
from warehouse.schema.runs import FINDINGS
from warehouse.snapshot import RunEntry
from warehouse.store import Warehouse

if TYPE_CHECKING:
    import duckdb
    import polars as pl

    from tasks.study import Study


class Noteworthy(Protocol):
    @property
    def severity(self) -> str: ...
    @property
    def subject(self) -> str: ...
    @property
    def message(self) -> str: ...


@dataclass(frozen=True)
class Run:
    """One cohort's run in the making. Tasks share nothing but its folder, so each can run on any worker."""

    warehouse: Warehouse
    exam: str
    year: int
    id: str
    study: "Study"
    responses: Path
    inputs: Mapping[str, str]  # the checksum of each input file, by its role
    folder: Folder

    @property
    def entry(self) -> RunEntry:
        return RunEntry(self.exam, self.year, self.id)

    def write(self, table: Table, rows: Rows, part: str = "") -> None:
        self.folder.write(table, rows, part)

    def read(self, table: Table) -> "pl.DataFrame":
        return self.folder.read(table)

    def note(self, step: str, findings: Iterable[Noteworthy]) -> None:
        """Records a step's findings, in place of any that the same step gave before."""
        rows = [
            {"severity": each.severity, "subject": each.subject, "message": each.message, "step": step}
            for each in findings
        ]
        self.write(FINDINGS, rows, part=step)

    def connect(self) -> "duckdb.DuckDBPyConnection":
        """The public views, over what this run has written so far."""
        return catalog.connect_draft(self.folder)

    def cached(self, key: object, compute: Callable[[], bytes]) -> bytes:
        """What `compute` gave for this key in any earlier attempt or run. It must hold no student data."""
        return self.warehouse.cached(fingerprint(key), compute)

    def checkpoint(self, *_: object) -> None:
        """The `progress` callback for long computations: raises once the run has been cancelled."""
        if not self.warehouse.is_wanted(self.folder.path):
            raise Abandoned(f"Run {self.id} was cancelled.")


class Abandoned(Fault):
    """The flow that wanted this work has ended."""
