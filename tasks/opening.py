"""Naming a run after its inputs, and giving it a folder to work in."""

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


@contextmanager
def open_run(warehouse: Path, exam: str, year: int, responses: Path, study: Study) -> Iterator[Run]:
    """A run with an empty draft, which is gone after the block unless it was stored."""
    check_cohort(exam, year)
    inputs = input_checksums(responses, study)
    entry = RunEntry(exam, year, fingerprint(exam, year, inputs, study.settings()))
    store = Warehouse.create(warehouse)
    with store.draft() as draft:
        yield Run(
            store, exam, year, entry.run_id, study, responses.absolute(), inputs, Folder(draft, entry.labels)
        )


def check_cohort(exam: str, year: int) -> None:
    if not (0 < len(exam) <= LONGEST_NAME and exam.isprintable() and exam == exam.strip()):
        raise Refusal(
            f"An exam's name is 1 to {LONGEST_NAME} printable characters, with no space at either end."
        )
    if not 0 < year <= LAST_YEAR:
        raise Refusal(f"{year} is not a year. Give one such as 2024.")


def input_checksums(responses: Path, study: Study) -> dict[str, str]:
    files = {"responses": responses, **study.files()}
    for role, path in files.items():
        if not path.is_file():
            raise Refusal(f"There is no file at {path}, which was given as `{role}`.")
    return {role: checksum(path) for role, path in files.items()}
