"""Watching warehouses for `cogpath serve`, so that the UI also shows what was decided by a command."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter

from tasks.release.restating import TAG, ended_in, flow_runs, restate
from tasks.release.standing import HELD
from warehouse.errors import Refusal
from warehouse.store import Warehouse


@dataclass
class Restater:
    """Restates the service's warehouse, and any other that has had a held run, when something has changed."""

    warehouse: Path
    _seen: dict[Path, tuple[int, int]] = field(default_factory=dict)  # snapshot's time, flow runs ended

    def look(self) -> None:
        held = FlowRunFilter.model_validate({"state": {"name": {"any_": [HELD]}}})
        with get_client(sync_client=True) as client:
            tags = (tag for run in flow_runs(client, held) for tag in run.tags if tag.startswith(TAG))
            for root in {self.warehouse, *self._seen, *(Path(tag.removeprefix(TAG)) for tag in tags)}:
                with suppress(Refusal, OSError):  # it has been moved, or is another account's
                    store = Warehouse(root)
                    changed_at = store.snapshot_file.stat().st_mtime_ns
                    now = changed_at, client.count_flow_runs(flow_run_filter=ended_in(store))
                    if now != self._seen.get(root):
                        restate(store)
                        self._seen[root] = now
