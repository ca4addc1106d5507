"""Files and folders that leave the warehouse. They appear whole or not at all, for their owner alone."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from warehouse.errors import Refusal
from warehouse.files import PARTIAL, flush
from warehouse.store import Warehouse


def check_outside(warehouse: Warehouse, destination: Path) -> None:
    if destination.resolve().is_relative_to(warehouse.root):
        raise Refusal(
            f"{destination} is inside the warehouse, where it could replace a stored file or outlive an "
            "erasure. Choose a place outside it."
        )


@contextmanager
def writing(file: Path) -> Iterator[Path]:
    """Yields a path in a private folder. What is written there becomes `file` if the block succeeds."""
    if file.exists() and not file.is_file():
        raise Refusal(f"{file} is not an ordinary file. Name a file to write.")
    with _beside(file) as folder:
        yield (draft := folder / f"draft{file.suffix}")
        draft.chmod(0o600)
        flush(draft)
        draft.replace(file)


@contextmanager
def filling(folder: Path) -> Iterator[Path]:
    """Yields a private folder, which becomes `folder` if the block succeeds."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise Refusal(f"{folder} is in use. Name a new folder, so that old and new files cannot mix.")
    with _beside(folder) as draft:
        yield draft
        draft.replace(folder.resolve())


@contextmanager
def _beside(destination: Path) -> Iterator[Path]:
    parent = destination.resolve().parent
    parent.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(PARTIAL, ".cogpath-", parent))
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
