"""Brings a warehouse of format 1, which cogpath 0.1.0 wrote, up to today's.

Every folder is written anew under `upgrade/`, beside the old ones. Replacing the snapshot is the one step
that ends format 1: a kill before it leaves the old warehouse whole, and after it the next command finishes
the moves.
"""

import io
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from warehouse import schema
from warehouse.errors import Fault, Refusal
from warehouse.files import checksum, flush, remove, replace_bytes
from warehouse.folders import Folder
from warehouse.manifests import Manifest
from warehouse.schema import Table
from warehouse.snapshot import Erasure, Event, ProductEntry, RunEntry, Snapshot, read_versioned
from warehouse.version import FORMAT

STAGE = "upgrade"
FITS = {"fit-diagnostic.npz": "diagnostic.npz", "fit-2PL.npz": "ability.npz"}
ARRAYS = {"cohort_sizes": "students", "cohort_shares": "shares", "entries": "qmatrix", "steps": "iterations"}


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
            _copy(root / entry.location, Folder(stage / "new" / entry.location, entry.labels))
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


def _copy(old: Path, new: Folder) -> None:
    """A damaged file is carried over as it is, with the checksum that shows it up."""
    try:
        manifest = Manifest.read(old)
    except Refusal:
        return  # the folder stays where it is
    new.path.mkdir(parents=True)
    shutil.copymode(old, new.path)
    files = {}
    for name, stated in manifest.files.items():
        if (old / name).exists() and manifest.vouches_for(old / name):
            files[FITS.get(name, name)] = checksum(_convert(old / name, new))
        else:
            files[name] = stated
            with suppress(FileNotFoundError):
                new.attach(name, (old / name).read_bytes())
    replace(manifest, files=files, rewriting={}).write(new.path)


def _convert(file: Path, new: Folder) -> Path:
    stem, *part, _ = file.name.split(".")
    table = next((table for table in schema.tables() if table.name == stem), None)
    if file.name in FITS:
        new.attach(FITS[file.name], _fit(file))
    elif table:
        new.write(table, _rows(file, table, new), ".".join(part))
    else:
        new.attach(file.name, file.read_bytes())
    return new.path / FITS.get(file.name, file.name)


def _rows(file: Path, table: Table, folder: Folder) -> Any:
    """What format 1 never stored is null."""
    import polars as pl

    rows = pl.read_parquet(file.read_bytes()).drop(*folder.labels)
    absent = [column.name for column in table.columns if column.name not in rows.columns]
    return rows.with_columns(pl.repeat(None, rows.height).alias(name) for name in absent)


def _fit(file: Path) -> bytes:
    """Format 1 named a fit's arrays after the fields of its class."""
    import numpy as np

    arrays = {ARRAYS.get(name, name): value for name, value in np.load(io.BytesIO(file.read_bytes())).items()}
    buffer = io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, layout=1, **arrays)
    return buffer.getvalue()
