"""Checking stored files against their manifests, and deleting old versions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from warehouse import catalog
from warehouse.errors import Refusal
from warehouse.files import remove
from warehouse.manifests import MANIFEST, Manifest
from warehouse.snapshot import RunEntry, Snapshot
from warehouse.store import Warehouse


def damage(warehouse: Warehouse) -> list[str]:
    """One line for each stored file that is missing, changed or not accounted for."""
    folders = [warehouse.root / location for location in sorted(warehouse.snapshot().locations())]
    return [problem for folder in folders for problem in _folder_damage(folder)]


def _folder_damage(folder: Path) -> Iterator[str]:
    try:
        manifest = Manifest.read(folder)
    except Refusal as refusal:
        yield str(refusal)
        return
    present = {file.name for file in folder.glob("[!.]*")} - {MANIFEST}
    for name in sorted(present | manifest.files.keys()):
        if name not in present:
            yield f"{folder / name} is missing."
        elif name not in manifest.files:
            yield f"{folder / name} is not in the manifest."
        elif not manifest.vouches_for(folder / name):
            yield f"{folder / name} has changed."


def prunable(snapshot: Snapshot, keep: int, exam: str | None = None) -> list[RunEntry]:
    """Rejected runs, and each cohort's replaced ones except the `keep` that were current most recently."""
    became_current = ("publish", "approve", "rollback")
    recency = {
        each.run_id: place for place, each in enumerate(snapshot.events) if each.action in became_current
    }
    runs = [run for run in snapshot.runs if exam in (None, run.exam) and not run.is_current]
    replaced: dict[tuple[str, int], list[RunEntry]] = {}
    for run in sorted((run for run in runs if run.status == "published"), key=lambda r: -recency[r.run_id]):
        replaced.setdefault((run.exam, run.year), []).append(run)
    old = [run for cohort in replaced.values() for run in cohort[keep:]]
    return [run for run in runs if run.status == "rejected" or run in old]


def prune(warehouse: Warehouse, doomed: Sequence[RunEntry]) -> None:
    """Deletes these runs, the products that used them, and the cache."""
    with warehouse.lock():
        snapshot = warehouse.snapshot()
        if any(run not in snapshot.runs or run.is_current for run in doomed):
            raise Refusal("The warehouse changed meanwhile, so nothing was pruned. Run the command again.")
        for run in doomed:
            snapshot = _without(snapshot, run.run_id).logging("prune", run)
        catalog.commit(warehouse, snapshot)
        warehouse.remove_strays()
        for cached in warehouse.cache.glob("[!.]*"):
            remove(cached)


def _without(snapshot: Snapshot, run_id: str) -> Snapshot:
    runs = [replace(run, replaced=None) if run.replaced == run_id else run for run in snapshot.runs]
    return replace(
        snapshot,
        runs=[run for run in runs if run.run_id != run_id],
        products=[each for each in snapshot.products if run_id not in each.run_ids],
    )
