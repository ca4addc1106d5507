"""Naming a run after its inputs, and giving it a folder to work in."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tasks.run import Run
from tasks.study import Study
from warehouse.errors import Refusal
from warehouse.files import checksum
from warehouse.fingerprints import fingerprint
from warehouse.folders import Folder
from warehouse.snapshot import RunEntry
from warehouse.store import Warehouse

LONGEST_NAME = 100
LAST_YEAR = 9999

_open: dict[Path, Warehouse] = {}  # by draft


@contextmanager
def open_run(warehouse: Path, exam: str, year: int, responses: Path, study: Study) -> Iterator[Run]:
    """A run with an empty draft, which is gone after the block unless it was stored."""
    run_id, inputs = name_run(exam, year, responses, study)
    store = Warehouse.create(warehouse)
    with store.draft() as draft:
        folder = Folder(draft, RunEntry(exam, year, run_id).labels)
        _open[draft] = store
        try:
            yield Run(store, exam, year, run_id, study, responses.absolute(), inputs, folder)
        finally:
            del _open[draft]


def abandon_open_runs() -> None:
    """Stops every run that this process has open, at its next step or the engine's next iteration."""
    for draft, store in _open.copy().items():
        store.abandon(draft)


def name_run(exam: str, year: int, responses: Path, study: Study) -> tuple[str, dict[str, str]]:
    """The id of the run that these inputs make, and their checksums."""
    _check_cohort(exam, year)
    inputs = _checksums(responses, study)
    return fingerprint(exam, year, inputs, study.settings()), inputs


def confirm_inputs(run: Run) -> None:
    """A run must not carry the name of files other than those that it read."""
    if _checksums(run.responses, run.study) != run.inputs:
        raise Refusal("An input file changed during the ingest, so nothing was published. Ingest it again.")


def _check_cohort(exam: str, year: int) -> None:
    if not (0 < len(exam) <= LONGEST_NAME and exam.isprintable() and exam == exam.strip()):
        raise Refusal(
            f"An exam's name is 1 to {LONGEST_NAME} printable characters, with no space at either end."
        )
    if not 0 < year <= LAST_YEAR:
        raise Refusal(f"{year} is not a year. Give one such as 2024.")


def _checksums(responses: Path, study: Study) -> dict[str, str]:
    files = {"responses": responses, **study.files()}
    if responses.is_dir():
        del files["responses"]
    for role, path in files.items():
        if not path.is_file():
            raise Refusal(f"There is no file at {path}, which was given as `{role}`.")
    checksums = {role: checksum(path) for role, path in files.items()}
    return {"responses": _folder_checksum(responses), **checksums} if responses.is_dir() else checksums


def _folder_checksum(folder: Path) -> str:
    from warehouse.readers.sources import response_files

    listing = [(file.name, checksum(file)) for file in response_files(folder)]
    return hashlib.sha256(json.dumps(listing).encode()).hexdigest()
