"""Opens an exported calibration: a ZIP of the part of a stored run that scores and reports."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile, ZipFile

from tasks.runtime.stored import StoredRun
from warehouse.errors import Damage, Refusal
from warehouse.folders import Folder
from warehouse.integrity import damaged_files
from warehouse.manifests import CALIBRATION, Manifest
from warehouse.snapshot import RunEntry

MOST_BYTES = 200 * 2**20  # unpacked


@contextmanager
def opened_calibration(file: Path) -> Iterator[tuple[StoredRun, RunEntry]]:
    """As a stored run with no students."""
    with TemporaryDirectory() as scratch:
        manifest = _unpack(file, Path(scratch))
        labels = manifest.labels
        entry = RunEntry(
            str(labels["exam"]),
            int(labels["year"]),
            str(labels["run_id"]),
            is_current=True,
            wording=manifest.settings["reports"],
        )
        yield StoredRun(Folder(Path(scratch), labels)), entry


def _unpack(file: Path, folder: Path) -> Manifest:
    problem = Refusal(f"{file} is damaged, or is not a calibration. `cogpath export calibration` writes one.")
    try:
        with ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) <= MOST_BYTES:
                archive.extractall(folder)
        manifest = Manifest.read(folder)
    except (BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, TypeError, Damage):
        raise problem from None
    except Refusal:
        raise Refusal(f"A later release wrote {file}. Upgrade cogpath to use it.") from None
    if damaged_files(folder) or CALIBRATION not in manifest.inputs or "reports" not in manifest.settings:
        raise problem
    return manifest
