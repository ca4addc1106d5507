"""A warehouse's folder: where things are, its lock, its snapshot, drafts and its cache."""

import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from uuid import uuid4

from filelock import FileLock, Timeout

from warehouse import migration, schema
from warehouse.errors import Refusal
from warehouse.files import PARTIAL, remove, replace_bytes
from warehouse.fingerprints import LENGTH
from warehouse.folders import Folder
from warehouse.manifests import MANIFEST
from warehouse.snapshot import ProductEntry, RunEntry, Snapshot

PRIVATE = 0o700
STORED_NAME = re.compile(r"[0-9a-f]{16}(-rejected)?")
DRAFT_NAME = re.compile(r"[0-9a-f]{32}")
# Marks a folder on its way into or out of the snapshot. Without it, one that the snapshot does not name is
# someone's work, such as a run that is newer than a restored snapshot.
IN_TRANSIT = ".in-transit"


@dataclass(frozen=True)
class Warehouse:
    root: Path  # absolute

    @classmethod
    def exists(cls, path: Path | str) -> bool:
        return cls(_resolve(path)).snapshot_file.is_file()

    @classmethod
    def open(cls, path: Path | str) -> Self:
        warehouse = cls(_resolve(path))
        if not warehouse.snapshot_file.is_file():
            raise Refusal(
                f"There is no warehouse at {warehouse.root}. "
                "Name one with --warehouse, or start one with `cogpath ingest` or `cogpath demo`."
            )
        warehouse._bring_up_to_date()
        return warehouse

    @classmethod
    def create(cls, path: Path | str) -> Self:
        """Opens the warehouse, first making an empty one that only its owner can read if there is none."""
        warehouse = cls(_resolve(path))
        if not warehouse.snapshot_file.exists():
            warehouse._start()
        warehouse._bring_up_to_date()
        warehouse._make_folders()
        return warehouse

    def _make_folders(self) -> None:
        for name in (*_stored_folders(), "drafts", "cache"):
            (self.root / name).mkdir(PRIVATE, exist_ok=True)

    def _bring_up_to_date(self) -> None:
        """Migrates an older format, and refuses a newer one."""
        if migration.is_due(self.root):
            with migration.explained(self.root), self.lock():
                self._make_folders()  # a later format may have new kinds of product
                migration.migrate(self.root)

    def _start(self) -> None:
        self.root.mkdir(PRIVATE, parents=True, exist_ok=True)
        if not any(self.root.iterdir()):
            self.root.chmod(PRIVATE)
        with self.lock():
            if self.snapshot_file.exists():
                return
            if any(self.root.glob("runs/*")):  # an empty snapshot would disown them
                raise Refusal(
                    f"{self.root} has a runs folder but no {self.snapshot_file.name}. "
                    "Restore that file from a backup, or choose another folder for the warehouse."
                )
            self.save(Snapshot())

    @property
    def snapshot_file(self) -> Path:
        return self.root / "snapshot.json"

    @property
    def catalog_file(self) -> Path:
        return self.root / "warehouse.duckdb"

    @property
    def cache(self) -> Path:
        """Finished work that a later run may reuse. It names no student, and is safe to delete."""
        return self.root / "cache"

    def snapshot(self) -> Snapshot:
        return Snapshot.read(self.snapshot_file)

    def save(self, snapshot: Snapshot) -> None:
        """Replaces the snapshot, which is the one step that changes what readers see. Hold the lock."""
        replace_bytes(self.snapshot_file, snapshot.to_json().encode())

    def lock(self) -> FileLock:
        """Gives the lock for changing the snapshot or the catalog. The system frees it if its holder dies."""
        return FileLock(self.root / ".lock", is_singleton=True)

    def folder(self, entry: RunEntry | ProductEntry) -> Folder:
        return Folder(self.root / entry.location, entry.labels)

    def folders(self) -> list[Path]:
        """Lists the folder of every run and product that the snapshot names."""
        return [self.root / location for location in sorted(self.snapshot().locations())]

    def reports(self, owner_id: str) -> Path:
        """Gives the folder for the rendered reports of a run or a product. They can always be made again."""
        folder = self.root / "reports" / owner_id
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def cached(self, key: str, compute: Callable[[], bytes]) -> bytes:
        """Reads a cached result, or computes and caches it. A user who may not use the cache does without."""
        path = self.cache / f"{key}.json"
        with suppress(FileNotFoundError, PermissionError):
            return path.read_bytes()
        content = compute()
        with suppress(OSError):
            self.cache.mkdir(PRIVATE, exist_ok=True)
            replace_bytes(path, content)
        return content

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """Yields an empty folder, which is removed afterwards unless it has been moved into the store."""
        path = self.root / "drafts" / uuid4().hex
        claim = _claim(path)
        with self.lock():
            self.sweep()
            claim.acquire()
        try:
            path.mkdir()
            yield path
        finally:
            self._discard(path)
            claim.release()

    def is_wanted(self, draft: Path) -> bool:
        return _lock_file(draft).exists()

    def abandon(self, draft: Path) -> None:
        """Tells whoever works on the draft, on any machine, to stop."""
        _lock_file(draft).unlink(missing_ok=True)

    def unlisted(self) -> list[Path]:
        """Lists the sealed runs and products that the snapshot does not name, and that are not in transit."""
        paths = self._outside_snapshot()
        return [path for path in paths if (path / MANIFEST).exists() and not (path / IN_TRANSIT).exists()]

    def remove_orphans(self) -> None:
        """Removes the reports of deleted runs, and all that killed processes left."""
        with self.lock():
            self.sweep()
            for path in set(self._outside_snapshot()) - set(self.unlisted()):
                remove(path)
            for partial in self.root.glob(f"*s/{'?' * LENGTH}/.*{PARTIAL}"):
                partial.unlink(missing_ok=True)

    def _outside_snapshot(self) -> list[Path]:
        paths = sorted(path for name in _stored_folders() for path in (self.root / name).glob("*"))
        owners = {Path(location).name for location in self.snapshot().locations()}
        return [path for path in paths if STORED_NAME.fullmatch(path.name) and path.name not in owners]

    def settle(self) -> None:
        """Each folder in transit stays if the snapshot names it, and goes if not. Hold the lock."""
        for marker in [
            each for name in _stored_folders() for each in self.root.glob(f"{name}/*/{IN_TRANSIT}")
        ]:
            if marker.parent.relative_to(self.root).as_posix() in self.snapshot().locations():
                marker.unlink()
            else:
                gone = self.root / "drafts" / uuid4().hex  # in one step, so that no half of it stays here
                gone.parent.mkdir(PRIVATE, exist_ok=True)
                remove(marker.parent.rename(gone))

    def _discard(self, draft: Path) -> None:
        self.abandon(draft)
        shutil.rmtree(draft, ignore_errors=True)

    def sweep(self) -> None:
        """Removes what killed processes left behind."""
        drafts = self.root / "drafts"
        with self.lock():
            for name in {path.stem for path in drafts.glob("*") if DRAFT_NAME.fullmatch(path.stem)}:
                with suppress(Timeout), _claim(drafts / name).acquire(blocking=False):
                    self._discard(drafts / name)
            for file in (self.snapshot_file, self.catalog_file):
                for partial in self.root.glob(f".{file.name}.*{PARTIAL}*"):
                    partial.unlink()
            self.settle()


def mark_in_transit(folder: Path) -> None:
    with suppress(FileNotFoundError):  # a restored snapshot may name a run that was pruned since
        (folder / IN_TRANSIT).touch()


def _stored_folders() -> list[str]:
    return [*(f"{scope}s" for scope in (schema.RUN, *schema.product_kinds())), "reports"]


def _resolve(path: Path | str) -> Path:
    root = Path(path).expanduser().resolve()
    if set(str(root)) & set("?\\"):
        raise Refusal(f"DuckDB cannot work in {root}, whose path has a ? or a \\. Choose another folder.")
    return root


def _claim(draft: Path) -> FileLock:
    return FileLock(_lock_file(draft), thread_local=False)


def _lock_file(draft: Path) -> Path:
    return draft.with_suffix(".lock")
