"""Files and folders that leave the warehouse. They appear whole or not at all, for their owner alone."""

import fcntl
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from uuid import uuid4

from warehouse.errors import Refusal
from warehouse.files import PARTIAL, flush
from warehouse.store import PRIVATE, Warehouse

HIDDEN = ".cogpath-"
CLEAN_UP = 'read -r _; command -p rm -rf -- "$0"'  # its input ends when this process does, in any way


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
    """Makes a hidden folder that goes when this process ends. After a power cut, the next one removes it."""
    parent = destination.resolve().parent
    parent.mkdir(parents=True, exist_ok=True)
    for left in parent.glob(f"{HIDDEN}*{PARTIAL}"):
        with suppress(OSError), _claimed(left, is_ours=False):
            if any(left.iterdir()):  # an empty one may be about to be claimed
                shutil.rmtree(left)
    folder = parent / f"{HIDDEN}{uuid4().hex}{PARTIAL}"
    with subprocess.Popen(["/bin/sh", "-c", CLEAN_UP, folder], stdin=subprocess.PIPE, start_new_session=True):
        folder.mkdir(PRIVATE)
        with _claimed(folder, is_ours=True):
            yield folder


@contextmanager
def _claimed(folder: Path, is_ours: bool) -> Iterator[None]:
    """Locks a folder while it is in use. Where that fails, as on NFS, only its maker may go on."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        with suppress(OSError) if is_ours else nullcontext():
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if is_ours else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)
