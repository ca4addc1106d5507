"""Brings the warehouse of an earlier release up to today's format, one format at a time.

Format 1 (cogpath 0.1.0) to 2: every folder is written anew under `upgrade/`, beside the old ones. Replacing
the snapshot is the one step that ends format 1: a kill before it leaves the old warehouse whole, and after it
the next command finishes the moves.

Format 2 (0.2.0) to 3: the snapshot gains each stored run's provenance. No folder changes.
"""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from warehouse.errors import Damage, Fault, Refusal
from warehouse.files import checksum, flush, remove, replace_bytes
from warehouse.folders import Folder
from warehouse.integrity import naming_damage
from warehouse.manifests import Manifest
from warehouse.migration.contents import convert
from warehouse.provenance import provenance_of
from warehouse.snapshot import Erasure, Event, ProductEntry, Provenance, RunEntry, Snapshot, read_versioned
from warehouse.version import FORMAT

STAGE = "upgrade"


def is_due(root: Path) -> bool:
    return read_versioned(root / "snapshot.json")["format"] < FORMAT or (root / STAGE).exists()


@contextmanager
def explained(root: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Fault(
            f"{root} needs a one-time upgrade to format {FORMAT}, which failed: {error.strerror or error}. "
            "It needs an account that may write there, and from format 1 room for a second copy of the runs."
        ) from None


def migrate(root: Path) -> None:
    """Hold the lock."""
    file = root / "snapshot.json"
    if (old := read_versioned(file))["format"] == 1:
        snapshot = _snapshot(root, old)
        _stage_folders(root, snapshot)
        replace_bytes(file, json.dumps(asdict(snapshot) | {"format": 2}).encode())
    _move_staged(root)
    if (old := read_versioned(file))["format"] == 2:
        snapshot = Snapshot.of(old | {"provenance": {}})
        replace_bytes(
            file, replace(snapshot, provenance=dict(_provenance(root, snapshot))).to_json().encode()
        )


def _stage_folders(root: Path, snapshot: Snapshot) -> None:
    remove(stage := root / STAGE)
    stage.mkdir()
    shutil.copymode(root, stage)
    for entry in snapshot.entries:
        _copy(root / entry.location, Folder(stage / "new" / entry.location, entry.labels), entry.is_current)
    for folder in (*stage.glob("new/*"), *stage.glob("new"), stage, root):
        flush(folder)


def _move_staged(root: Path) -> None:
    stage = root / STAGE
    for new in sorted(stage.glob("new/*/*")):
        place = root / new.relative_to(stage / "new")
        remove(place)
        flush(new.rename(place).parent)
    for outdated in (*root.glob("cache/*.fit"), stage):
        remove(outdated)


def _provenance(root: Path, snapshot: Snapshot) -> Iterator[tuple[str, Provenance]]:
    """A run that is too damaged to say goes without."""
    for run in (run for run in snapshot.runs if run.status != "rejected"):
        with suppress(Damage), naming_damage(root / run.location):
            yield run.run_id, provenance_of(Folder(root / run.location, run.labels))


def _snapshot(root: Path, old: dict[str, Any]) -> Snapshot:
    runs = [RunEntry(**entry) for entry in old["runs"]]
    return Snapshot(
        [replace(run, wording=_wording(root / run.location)) for run in runs],
        [
            ProductEntry(
                "comparison", each["exam"], each["comparison_id"], each["run_ids"], each["is_current"]
            )
            for each in old["comparisons"]
        ],
        [Event(**entry) for entry in old["events"]],
        [Erasure(**entry) for entry in old["erasures"]],
    )


def _wording(folder: Path) -> dict[str, Any]:
    with suppress(Refusal):
        return dict(Manifest.read(folder).settings["reports"])
    return {}


def _copy(old: Path, new: Folder, is_current: bool) -> None:
    """Damage to a replaced version is carried over as it is, with the checksum that shows it up."""
    try:
        manifest = Manifest.read(old)
    except Refusal:
        if is_current:
            raise
        return  # the folder stays where it is
    new.path.mkdir(parents=True)
    shutil.copymode(old, new.path)
    intact = [
        old / name for name in manifest.files if (old / name).exists() and manifest.vouches_for(old / name)
    ]
    damaged = sorted(manifest.files.keys() - {file.name for file in intact})
    if damaged and is_current:
        raise Refusal(f"{old / damaged[0]} is missing or damaged. Restore it from a backup before upgrading.")
    convert(intact, new)
    files = {file.name: checksum(file) for file in sorted(new.path.iterdir())}
    for name in damaged:
        files[name] = manifest.files[name]
        with suppress(FileNotFoundError):
            new.attach(name, (old / name).read_bytes())
    replace(manifest, files=files, rewriting={}).write(new.path)
