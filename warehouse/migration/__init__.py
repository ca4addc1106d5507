"""Brings a warehouse of format 1, which cogpath 0.1.0 wrote, up to today's.

Every folder is written anew under `upgrade/`, beside the old ones. Replacing the snapshot is the one step
that ends format 1: a kill before it leaves the old warehouse whole, and after it the next command finishes
the moves.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from warehouse.errors import Fault, Refusal
from warehouse.files import checksum, flush, remove, replace_bytes
from warehouse.folders import Folder
from warehouse.manifests import Manifest
from warehouse.migration.contents import convert
from warehouse.snapshot import Erasure, Event, ProductEntry, RunEntry, Snapshot, read_versioned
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
            "It needs an account that may write there, and room for a second copy of the runs."
        ) from None


def migrate(root: Path) -> None:
    """Hold the lock."""
    stage, old = root / STAGE, read_versioned(root / "snapshot.json")
    if old["format"] < FORMAT:
        remove(stage)
        stage.mkdir()
        shutil.copymode(root, stage)
        snapshot = _snapshot(root, old)
        for entry in snapshot.entries:
            _copy(
                root / entry.location, Folder(stage / "new" / entry.location, entry.labels), entry.is_current
            )
        for folder in (*stage.glob("new/*"), *stage.glob("new"), stage, root):
            flush(folder)
        replace_bytes(root / "snapshot.json", snapshot.to_json().encode())
    for new in sorted(stage.glob("new/*/*")):
        place = root / new.relative_to(stage / "new")
        remove(place)
        flush(new.rename(place).parent)
    for outdated in (*root.glob("cache/*.fit"), stage):
        remove(outdated)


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
