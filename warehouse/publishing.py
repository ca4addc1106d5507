"""Every change to which runs are current. Each ends in one replacement of the snapshot."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from warehouse import catalog, schema
from warehouse.erasure import apply_erasures
from warehouse.errors import Refusal
from warehouse.files import flush, remove
from warehouse.fingerprints import fingerprint
from warehouse.folders import Folder
from warehouse.manifests import Manifest
from warehouse.snapshot import ComparisonEntry, RunEntry, Snapshot
from warehouse.store import Warehouse

# Given two or more runs of one exam in order of year, writes their comparison into the last argument.
Linker = Callable[[Warehouse, Sequence[Folder], Folder], None]
Change = Callable[[Snapshot], Snapshot]


@dataclass(frozen=True)
class Publisher:
    warehouse: Warehouse
    link: Linker

    def publish(self, run: RunEntry, draft: Path | None = None, *, hold: bool = False) -> None:
        """Stores a sealed draft, or takes the run as already stored, and makes it current unless held."""

        def change(snapshot: Snapshot) -> Snapshot:
            stored = snapshot.accepted_run(run.run_id)
            if stored and (hold or stored.is_current or stored.status == "held"):
                return snapshot
            if not (stored or draft):
                raise Refusal(f"Run {run.run_id} was pruned meanwhile. Ingest the file again.")
            if hold:
                return snapshot.with_run(replace(run, status="held")).logging("hold", run)
            return snapshot.promoting(stored or run).logging("publish", run)

        self._commit(run.exam, change, {run.location: draft} if draft else {})

    def approve(self, run_id: str, by: str, reason: str) -> RunEntry:
        """Makes a held run current, or an earlier run current again, and records who decided and why."""
        if not (by.strip() and reason.strip()):
            raise Refusal("An approval needs a name and a reason.")

        def change(snapshot: Snapshot) -> Snapshot:
            run = snapshot.find(run_id)
            if run.is_current:
                raise Refusal(f"Run {run.run_id} is already current.")
            self._check_amendment(snapshot, run)
            approved = replace(run, approved_by=by, approval_reason=reason)
            return snapshot.promoting(approved).logging("approve", run, by, reason)

        return self._commit(self.warehouse.snapshot().find(run_id).exam, change, {}).find(run_id)

    def roll_back(self, exam: str, year: int, to: str | None = None, reason: str | None = None) -> RunEntry:
        """Restores the run that the current one replaced, or the run named."""
        target = _rollback_target(self.warehouse.snapshot(), exam, year, to)

        def change(snapshot: Snapshot) -> Snapshot:
            run = replace(snapshot.find(target.run_id), is_current=True)
            return snapshot.with_run(run).logging("rollback", run, reason=reason)

        return self._commit(exam, change, {}).find(target.run_id)

    def withdraw(self, exam: str, year: int, reason: str | None = None) -> None:
        """Leaves a cohort with no current run, as when a file was ingested under the wrong year."""

        def change(snapshot: Snapshot) -> Snapshot:
            run = replace(snapshot.require_current(exam, year), is_current=False)
            return snapshot.with_run(run).logging("withdraw", run, reason=reason)

        self._commit(exam, change, {})

    def _check_amendment(self, snapshot: Snapshot, run: RunEntry) -> None:
        amended = Manifest.read(self.warehouse.folder(run).path).inputs.get("amends")
        current = snapshot.current_run(run.exam, run.year)
        if run.status == "held" and amended not in (None, current and current.run_id):
            raise Refusal(
                f"Run {run.run_id} amends {amended}, which is no longer current, so approving it would undo "
                "later changes. Run `cogpath amend` again."
            )

    def _commit(self, exam: str, change: Change, drafts: dict[str, Path]) -> Snapshot:
        """Links outside the lock, and starts over if the exam's runs changed meanwhile."""
        while True:
            runs = change(self.warehouse.snapshot()).current_runs(exam)
            with self._comparison(runs, drafts) as (comparison, linked), self.warehouse.lock():
                before = self.warehouse.snapshot()
                after = change(before)
                is_at_hand = comparison is None or linked or comparison.location in before.locations()
                if is_at_hand and _ids(after.current_runs(exam)) == _ids(runs):
                    after = after.with_comparison(exam, comparison)
                    _install(self.warehouse, before, after, drafts | linked)
                    return after

    @contextmanager
    def _comparison(
        self, runs: Sequence[RunEntry], drafts: dict[str, Path]
    ) -> Iterator[tuple[ComparisonEntry | None, dict[str, Path]]]:
        """The comparison of these runs, and its draft unless it is stored already."""
        if len(runs) < 2:
            yield None, {}
            return
        entry = ComparisonEntry(runs[0].exam, fingerprint(_ids(runs)), _ids(runs), is_current=True)
        if entry.location in self.warehouse.snapshot().locations():
            yield entry, {}
            return
        folders = [Folder(drafts.get(r.location, self.warehouse.root / r.location), r.labels) for r in runs]
        with self.warehouse.draft() as draft:
            self.link(self.warehouse, folders, Folder(draft, entry.labels))
            Manifest(entry.labels, {str(run.year): run.run_id for run in runs}).seal(draft)
            yield entry, {entry.location: draft}


def reject(warehouse: Warehouse, run: RunEntry, draft: Folder, manifest: Manifest, why: str) -> None:
    """Keeps the record of a rejected run and the tables that explain it, but none of its students."""
    entry = replace(run, status="rejected", rejection=why)
    with warehouse.draft() as record:
        for table in schema.tables():
            for file in draft.files(table) if table.kept_when_rejected else ():
                shutil.copy(file, record)
                flush(record / file.name)
        manifest.seal(record)
        with warehouse.lock():
            before = warehouse.snapshot()
            if not before.accepted_run(run.run_id):
                after = before.with_run(entry).logging("reject", entry)
                _install(warehouse, before, after, {entry.location: record})


def _install(warehouse: Warehouse, before: Snapshot, after: Snapshot, drafts: dict[str, Path]) -> None:
    """Moves in the drafts that are new to the snapshot, and then replaces it. Hold the lock."""
    if after == before:
        catalog.refresh(warehouse)
        return
    arriving = {place: drafts[place] for place in after.locations() - before.locations()}
    try:
        for location, draft in arriving.items():
            apply_erasures(draft, after.erasures)
            remove(warehouse.root / location)  # left by a process that was killed before its snapshot
            flush(draft.rename(warehouse.root / location).parent)
        catalog.commit(warehouse, after)
    finally:
        for location in arriving.keys() - warehouse.snapshot().locations():  # undone, ready for a retry
            if not arriving[location].exists():
                (warehouse.root / location).rename(arriving[location])


def _rollback_target(snapshot: Snapshot, exam: str, year: int, to: str | None) -> RunEntry:
    if to is None:
        to = snapshot.require_current(exam, year).replaced
    if to is None:
        raise Refusal(
            f"{exam} {year} has no earlier run to go back to. `cogpath runs` lists its runs; "
            "--to names one, and --withdraw leaves the year with none."
        )
    run = snapshot.find(to)
    if (run.exam, run.year) != (exam, year):
        raise Refusal(f"Run {run.run_id} is of {run.exam} {run.year}, not of {exam} {year}.")
    if run.status == "held":
        raise Refusal(f"Run {run.run_id} is held. Only `cogpath approve` publishes it.")
    return run


def _ids(runs: Sequence[RunEntry]) -> list[str]:
    return [run.run_id for run in runs]
