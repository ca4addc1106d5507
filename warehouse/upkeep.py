"""Checking stored files against their manifests, and deleting held runs and old versions."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from warehouse import catalog
from warehouse.errors import Damage, Refusal
from warehouse.files import remove
from warehouse.folders import Labels
from warehouse.integrity import damaged_files
from warehouse.manifests import Manifest
from warehouse.snapshot import RunEntry, Snapshot, exam_key
from warehouse.store import Warehouse, mark_in_transit


def damage(warehouse: Warehouse) -> list[str]:
    """Gives one line for each stored file that is missing, changed or not accounted for."""
    return list(damaged_files(*warehouse.folders()).values())


def unlisted(warehouse: Warehouse, exam: str | None = None) -> dict[Path, str]:
    """Gives each folder that the snapshot does not name, with a line about it."""
    lines = {}
    for folder in warehouse.unlisted():
        labels: Labels = {}
        with suppress(Damage):
            labels = Manifest.read(folder).labels
        if exam is None or exam_key(exam) == exam_key(str(labels.get("exam", ""))):
            cohort = "".join(f"{labels[key]} " for key in ("exam", "year") if key in labels).strip()
            lines[folder] = f"{folder} ({cohort or 'damaged'}) is not in the snapshot."
    return lines


def prunable(snapshot: Snapshot, keep: int, exam: str | None = None) -> list[RunEntry]:
    """Lists the rejected runs, and each cohort's replaced ones but the `keep` that were last current."""
    became_current = ("publish", "approve", "rollback")
    recency = {
        each.run_id: place for place, each in enumerate(snapshot.events) if each.action in became_current
    }
    runs = [run for run in snapshot.runs_of(exam) if not run.is_current]
    replaced: dict[tuple[str, int], list[RunEntry]] = {}
    for run in sorted((run for run in runs if run.status == "published"), key=lambda r: -recency[r.run_id]):
        replaced.setdefault((run.exam, run.year), []).append(run)
    old = [run for cohort in replaced.values() for run in cohort[keep:]]
    return [run for run in runs if run.status == "rejected" or run in old]


def prune(warehouse: Warehouse, runs: Sequence[RunEntry], unlisted_folders: Sequence[Path] = ()) -> None:
    """Deletes these runs, the products that used them, these unlisted folders, and the cache."""
    with warehouse.lock():
        snapshot = warehouse.snapshot()
        if any(run not in snapshot.runs or run.is_current for run in runs):
            raise Refusal("The warehouse changed meanwhile, so nothing was pruned. Run the command again.")
        for run in runs:
            snapshot = snapshot.without(run).logging("prune", run)
        for folder in unlisted_folders:
            mark_in_transit(folder)
        _shrink(warehouse, snapshot)
        for cached in warehouse.cache.glob("[!.]*"):
            remove(cached)


def discard(warehouse: Warehouse, run_id: str, by: str | None = None, reason: str | None = None) -> RunEntry:
    """Deletes a held run. Its event stays, so that no later ingest of its files is published unasked."""
    with warehouse.lock():
        snapshot = warehouse.snapshot()
        run = snapshot.find(run_id)
        if run.status != "held":
            raise Refusal(f"Run {run.run_id} is not held. `cogpath rollback` undoes a published run.")
        _shrink(warehouse, snapshot.without(run).logging("discard", run, by, reason))
    return run


def _shrink(warehouse: Warehouse, snapshot: Snapshot) -> None:
    for location in warehouse.snapshot().locations() - snapshot.locations():
        mark_in_transit(warehouse.root / location)
    catalog.commit(warehouse, snapshot)
    warehouse.remove_orphans()
