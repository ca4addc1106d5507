"""A run in the making: its draft in the warehouse, and the work done there."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Lock

from cdm_engine.estimation.optimiser import Progress
from tasks.runtime.pace import current_pace
from tasks.runtime.work import Work
from tasks.study import Study
from warehouse.errors import Fault
from warehouse.folders import Folder
from warehouse.snapshot import RunEntry
from warehouse.store import Warehouse

_stoppable: set["Run"] = set()  # the open runs of this process that have not begun to publish
_deciding = Lock()


@dataclass(frozen=True, eq=False)
class Run:
    warehouse: Warehouse
    entry: RunEntry
    study: Study
    responses: Path
    checksums: dict[str, str]  # of each input file, by its role
    folder: Folder
    work: Work

    @property
    def id(self) -> str:
        return self.entry.run_id

    def checkpoint(self) -> None:
        _require_wanted(self.warehouse, self.folder)

    def abandon(self) -> None:
        """Stops the run at its next step or at the engine's next iteration, unless it is committed."""
        with _deciding:
            if self in _stoppable:
                self.warehouse.abandon(self.folder.path)

    def commit(self) -> None:
        """Marks the start of publishing, after which the run cannot be abandoned."""
        with _deciding:
            self.checkpoint()
            _stoppable.discard(self)


class Abandoned(Fault):
    """Raised in a step whose run was cancelled or paused, or whose flow has ended."""


@contextmanager
def stoppable(run: Run) -> Iterator[Run]:
    """During the block, the run can be abandoned until it is committed."""
    _stoppable.add(run)
    try:
        yield run
    finally:
        _stoppable.discard(run)


def abandon_open_runs() -> None:
    for run in _stoppable.copy():
        run.abandon()


def report_progress(warehouse: Warehouse, draft: Folder, progress: Progress | None = None) -> None:
    _require_wanted(warehouse, draft)
    if pace := current_pace.get():
        pace.tick(progress)


def _require_wanted(warehouse: Warehouse, draft: Folder) -> None:
    if not warehouse.is_wanted(draft.path):
        raise Abandoned(f"Run {draft.labels['run_id']} was stopped. Nothing was published.")
