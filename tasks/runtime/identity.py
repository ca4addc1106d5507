"""Naming a run after its inputs."""

import hashlib
import json
from pathlib import Path
from typing import NamedTuple

from tasks.linking.earlier import EarlierYear, earlier_years
from tasks.study import Study
from warehouse.errors import Refusal
from warehouse.files import checksum
from warehouse.fingerprints import fingerprint
from warehouse.snapshot import RunEntry
from warehouse.store import Warehouse

LONGEST_NAME = 100
LAST_YEAR = 9999


class Named(NamedTuple):
    entry: RunEntry
    checksums: dict[str, str]
    earlier: list[EarlierYear]


def name_run(exam: str, year: int, responses: Path, study: Study, warehouse: Path) -> Named:
    """The run that these inputs make, after the years now stored. Its reports' wording is no part of its id.

    Its exam is spelt as the warehouse, if there is one yet, already spells it.
    """
    _check_cohort(exam, year)
    earlier = []
    if Warehouse.exists(warehouse):
        store = Warehouse.open(warehouse)
        exam = store.snapshot().spelling(exam)
        earlier = earlier_years(store, exam, year, study)
    inputs = checksums(responses, study)
    run_id = fingerprint(exam, year, inputs, study.settings(), *(each.calibration_id for each in earlier))
    return Named(RunEntry(exam, year, run_id, wording=study.reports.model_dump(mode="json")), inputs, earlier)


def _check_cohort(exam: str, year: int) -> None:
    if not (0 < len(exam) <= LONGEST_NAME and exam.isprintable() and exam == exam.strip()):
        raise Refusal(
            f"An exam's name is 1 to {LONGEST_NAME} printable characters, with no space at either end."
        )
    if not 0 < year <= LAST_YEAR:
        raise Refusal(f"{year} is not a year. Give one such as 2024.")


def checksums(responses: Path, study: Study) -> dict[str, str]:
    files = {"responses": responses, **study.files()}
    if responses.is_dir():
        del files["responses"]
    for role, path in files.items():
        if not path.is_file():
            raise Refusal(f"There is no file at {path}, which was given as `{role}`.")
    found = {role: checksum(path) for role, path in files.items()}
    if study.calibration:  # a manifest's `calibration` is the run whose fits an amendment kept
        found["calibration_file"] = found.pop("calibration")
    return {"responses": _folder_checksum(responses), **found} if responses.is_dir() else found


def _folder_checksum(folder: Path) -> str:
    from warehouse.readers.sources import response_files

    listing = [(file.name, checksum(file)) for file in response_files(folder)]
    return hashlib.sha256(json.dumps(listing).encode()).hexdigest()
