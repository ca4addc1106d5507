"""Naming a run after its inputs."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

from tasks.intake.earlier import EarlierYear, earlier_years
from tasks.reports.contents.results import reworded
from tasks.study import Study
from warehouse.errors import Refusal
from warehouse.files import checksum
from warehouse.fingerprints import fingerprint
from warehouse.manifests import CALIBRATION_FILE
from warehouse.snapshot import RunEntry
from warehouse.store import Warehouse

LONGEST_NAME = 100
LAST_YEAR = 9999


class Named(NamedTuple):
    entry: RunEntry
    checksums: dict[str, str]
    earlier: list[EarlierYear]


def name_run(
    exam: str, year: int, responses: Path, study: Study, warehouse: Path, hold: bool = False
) -> Named:
    """The run that these inputs make, after the years now stored. Its wording is no part of its id.

    Its exam is spelt as the warehouse, if there is one yet, already spells it.
    """
    _check_cohort(exam, year)
    earlier = []
    if Warehouse.exists(warehouse):
        store = Warehouse.open(warehouse)
        exam = store.snapshot().spelling(exam)
        earlier = earlier_years(store, exam, year, study, hold)
    inputs = checksums(responses, study)
    run_id = fingerprint(exam, year, inputs, study.unworded(), *(each.calibration_id for each in earlier))
    return Named(RunEntry(exam, year, run_id, wording=_wording(study, warehouse, run_id)), inputs, earlier)


def _wording(study: Study, warehouse: Path, run_id: str) -> dict[str, Any]:
    """A stored run is not analysed again, so new words are checked against it here."""
    wording = study.wording.model_dump(mode="json")
    store = Warehouse.open(warehouse) if Warehouse.exists(warehouse) else None
    if store and (stored := store.snapshot().accepted_run(run_id)) and stored.wording != wording:
        return reworded(study.wording, store.folder(stored)).model_dump(mode="json")
    return wording


def check_name(exam: str) -> None:
    if not (0 < len(exam) <= LONGEST_NAME and exam.isprintable() and exam == exam.strip()):
        raise Refusal(
            f"An exam's name is 1 to {LONGEST_NAME} printable characters, with no space at either end."
        )


def _check_cohort(exam: str, year: int) -> None:
    check_name(exam)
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
        found[CALIBRATION_FILE] = found.pop("calibration")
    return {"responses": _folder_checksum(responses), **found} if responses.is_dir() else found


def _folder_checksum(folder: Path) -> str:
    from warehouse.readers.formats.sources import response_files

    listing = [(file.name, checksum(file)) for file in response_files(folder)]
    return hashlib.sha256(json.dumps(listing).encode()).hexdigest()
