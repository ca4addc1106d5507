"""Every change to which runs are current. Each ends in one replacement of the snapshot."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

from warehouse import catalog, schema
from warehouse.decisions import Promotion, rollback_target
from warehouse.erasure import apply_erasures
from warehouse.errors import Fault, Refusal
from warehouse.files import flush
from warehouse.fingerprints import fingerprint
from warehouse.folders import Folder
from warehouse.integrity import naming_damage, require_whole
from warehouse.manifests import Manifest
from warehouse.provenance import provenance_of
from warehouse.snapshot import ProductEntry, RunEntry, Snapshot
from warehouse.store import Warehouse, mark_in_transit

Change = Callable[[Snapshot], Snapshot]


@dataclass(frozen=True)
class Product:
    """Tables derived from an exam's current runs, which change in the same step as those do."""

    kind: str  # the `scope` of its tables
    sources: Callable[[Snapshot, str], list[RunEntry]]  # for an exam; none if it has no such product
    write: Callable[[Warehouse, Sequence[Folder], Folder], None]  # from those runs, into the last argument


@dataclass(frozen=True)
class Publisher:
    warehouse: Warehouse
    products: Sequence[Product]
    changed: Callable[[Warehouse, Snapshot], None] = lambda *_: None  # is then given the snapshot before

    def publish(self, run: RunEntry, draft: Path | None = None, *, hold: bool = False) -> None:
        """Stores a sealed draft, or takes the run as already stored, and makes it current.

        It is held instead if `hold` is given, or if it would undo a decision: `hold_reason` then says which.
        """
        change = partial(self._ingested, run=run, draft=draft, hold=hold)
        self._commit(run.exam, change, {run.location: draft} if draft else {})

    def is_settled(self, run: RunEntry, hold: bool = False) -> bool:
        """Says whether the run is stored, and ingesting it again would change nothing."""
        snapshot = self.warehouse.snapshot()
        return (
            bool(snapshot.accepted_run(run.run_id)) and self._ingested(snapshot, run, None, hold) == snapshot
        )

    def approve(self, run_id: str, by: str, reason: str) -> RunEntry:
        """Makes a held run current, or an earlier run current again, and records who decided and why."""
        if not (by.strip() and reason.strip()):
            raise Refusal("An approval needs a name and a reason.")
        run = self.warehouse.snapshot().find(run_id)
        require_whole(self.warehouse.folder(run).path)
        after = self._commit(run.exam, lambda now: self.promotion(now, run.run_id).approved(by, reason), {})
        return after.find(run.run_id)

    def roll_back(
        self, exam: str, year: int, to: str | None = None, reason: str | None = None, by: str | None = None
    ) -> RunEntry:
        """Undoes the cohort's last change that still stands, or restores the run named."""
        target = rollback_target(self.warehouse.snapshot(), exam, year, to)
        require_whole(self.warehouse.folder(target).path)

        def change(snapshot: Snapshot) -> Snapshot:
            if rollback_target(snapshot, exam, year, to).run_id != target.run_id:
                raise Refusal(f"{exam} {year} changed meanwhile, so nothing was rolled back.")
            return self.promotion(snapshot, target.run_id).restored(reason, by)

        return self._commit(exam, change, {}).find(target.run_id)

    def withdraw(self, exam: str, year: int, reason: str | None = None, by: str | None = None) -> None:
        """Leaves a cohort with no current run, as when a file was ingested under the wrong year."""

        def change(snapshot: Snapshot) -> Snapshot:
            run = replace(snapshot.require_current(exam, year), is_current=False)
            return snapshot.with_run(run).logging("withdraw", run, by, reason)

        self._commit(exam, change, {})

    def follow(self, name: str, runs: Sequence[RunEntry]) -> None:
        """Follows students through these runs' cohorts under this name. With no runs, it stops doing so."""
        self._commit(name, lambda snapshot: snapshot.following(name, runs), {})

    def promotion(self, snapshot: Snapshot, run_id: str) -> Promotion:
        run = snapshot.find(run_id)
        return Promotion(self.warehouse, snapshot, run, self.warehouse.folder(run))

    def _ingested(self, snapshot: Snapshot, run: RunEntry, draft: Path | None, hold: bool) -> Snapshot:
        if stored := snapshot.accepted_run(run.run_id):
            run, folder = replace(stored, wording=run.wording), self.warehouse.folder(stored)
            if not run.is_current:
                require_whole(folder.path)
        elif draft and draft.exists():
            folder = Folder(draft, run.labels)
            snapshot = replace(snapshot, provenance=snapshot.provenance | {run.run_id: provenance_of(folder)})
        else:
            raise Fault(f"Run {run.run_id} was pruned meanwhile. Ingest the file again.")
        return Promotion(self.warehouse, snapshot, run, folder).ingested(hold)

    def _commit(self, exam: str, change: Change, drafts: dict[str, Path]) -> Snapshot:
        """Derives the products outside the lock, and starts over if the exam's runs changed meanwhile."""
        while True:
            with ExitStack() as stack:
                planned, at_hand = change(self.warehouse.snapshot()), dict(drafts)
                due = (self._due(planned, name).items() for name in planned.drawing_on(exam))
                for product, entry in chain.from_iterable(due):
                    if entry.location not in planned.locations():
                        at_hand[entry.location] = draft = stack.enter_context(self.warehouse.draft())
                        runs = [planned.find(run_id) for run_id in entry.run_ids]
                        self._derive(product, runs, drafts, Folder(draft, entry.labels))
                with self.warehouse.lock():
                    before = self.warehouse.snapshot()
                    after = change(before)
                    for name in after.drawing_on(exam):
                        after = after.with_products(name, list(self._due(after, name).values()))
                    if not after.locations() <= before.locations() | at_hand.keys():
                        continue
                    _install(self.warehouse, before, after, at_hand)
            self.changed(self.warehouse, before)
            return after

    def _due(self, snapshot: Snapshot, exam: str) -> dict[Product, ProductEntry]:
        """Lists the products that the current runs call for. A stored one of the same runs is reused."""
        stored = {
            (each.kind, *each.run_ids): each.product_id for each in snapshot.products if each.exam == exam
        }
        due = {}
        for product in self.products:
            if ids := [run.run_id for run in product.sources(snapshot, exam)]:
                product_id = stored.get((product.kind, *ids)) or fingerprint(product.kind, exam, ids)
                due[product] = ProductEntry(product.kind, exam, product_id, ids, is_current=True)
        return due

    def _derive(
        self, product: Product, runs: list[RunEntry], drafts: dict[str, Path], folder: Folder
    ) -> None:
        sources = [Folder(drafts.get(r.location, self.warehouse.root / r.location), r.labels) for r in runs]
        with naming_damage(*(source.path for source in sources)):
            product.write(self.warehouse, sources, folder)
        inputs = {f"{run.year} {run.exam}": run.run_id for run in runs}
        Manifest(dict(folder.labels), inputs).seal(folder.path)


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
            mark_in_transit(draft)
            mark_in_transit(warehouse.root / location)  # the same results, unknown to this snapshot
        warehouse.settle()
        for location, draft in arriving.items():
            flush(draft.rename(warehouse.root / location).parent)
        catalog.commit(warehouse, after)
    finally:
        for location in arriving.keys() - warehouse.snapshot().locations():  # undone, ready for a retry
            if not arriving[location].exists():
                (warehouse.root / location).rename(arriving[location])
        warehouse.settle()
