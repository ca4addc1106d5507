"""Names a run after its inputs, and opens a draft for it. A file of several sittings makes a run for each."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from tasks.intake.calibration import marked_as_calibrated
from tasks.intake.contents import TABLES
from tasks.intake.responses import stated_paper
from tasks.intake.years import EARLIER_YEARS, OTHER_YEARS, EarlierYear, earlier_years, other_years
from tasks.runtime.inputs import Inputs
from tasks.runtime.run import Run, report_progress, stoppable
from tasks.runtime.steps import PROGRESS, RESPONSES, SUPPRESSED, YEAR
from tasks.runtime.stored import reworded
from tasks.runtime.work import Work
from tasks.study import Study
from warehouse.disclosure import suppressed_so_far
from warehouse.errors import Refusal
from warehouse.files import checksum
from warehouse.fingerprints import fingerprint, source_fingerprint
from warehouse.folders import Folder, Scratch
from warehouse.manifests import CALIBRATION_FILE
from warehouse.readers.formats.sources import response_files
from warehouse.readers.layout.reading import read_sittings
from warehouse.readers.names import listing
from warehouse.sittings import at_sitting
from warehouse.snapshot import RunEntry
from warehouse.store import Warehouse

LONGEST_NAME = 100  # characters; an arbitrary bound that catches a pasted text
YEARS = range(1900, 2200)  # by judgement: wide, but it catches 24 and most slips of a finger


class RunIdentity(NamedTuple):
    entry: RunEntry
    checksums: dict[str, str]
    earlier: list[EarlierYear]


def name_run(
    exam: str, year: int, responses: Path, study: Study, warehouse: Path, hold: bool = False
) -> RunIdentity:
    """The identity of the run that these inputs would make, given the years now stored.

    The wording is no part of its id. The exam's name is spelt as the warehouse already spells it.
    """
    _check_cohort(exam, year)
    earlier = []
    if Warehouse.exists(warehouse):
        store = Warehouse.open(warehouse)
        exam = store.snapshot().spelling(exam)
        earlier = earlier_years(store, exam, year, study, hold)
    inputs = checksums(responses, study)
    standards = [each.calibration_id for each in earlier]
    run_id = fingerprint(source_fingerprint(), exam, year, inputs, study.unworded(), standards)
    return RunIdentity(
        RunEntry(exam, year, run_id, wording=_wording(study, warehouse, run_id)), inputs, earlier
    )


def _wording(study: Study, warehouse: Path, run_id: str) -> dict[str, Any]:
    """The run's wording. A stored run is not analysed again, so new words are checked against it here."""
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
    if year not in YEARS:
        raise Refusal(f"{year} is not a year. Give all four digits, as in 2024.")


def _remembered_checksum(path: Path) -> str:
    """A command names its run more than once. The file is read again only if the system saw it change."""
    seen = path.stat()
    return _checksum_at(path.absolute(), (seen.st_ino, seen.st_size, seen.st_mtime_ns, seen.st_ctime_ns))


@lru_cache
def _checksum_at(path: Path, version: object) -> str:
    return checksum(path)


def checksums(
    responses: Path, study: Study, digest: Callable[[Path], str] = _remembered_checksum
) -> dict[str, str]:
    files = {"responses": responses, **study.files()}
    if responses.is_dir():
        del files["responses"]
    for role, path in files.items():
        if not path.is_file():
            raise Refusal(f"There is no file at {path}, which was given as `{role}`.")
    found = {role: digest(path) for role, path in files.items()}
    if study.calibration:  # a manifest's `calibration` is the run whose fits an amendment kept
        found[CALIBRATION_FILE] = found.pop("calibration")
    return {"responses": _folder_checksum(responses, digest), **found} if responses.is_dir() else found


def _folder_checksum(folder: Path, digest: Callable[[Path], str]) -> str:
    listing = [(file.name, digest(file)) for file in response_files(folder)]
    return hashlib.sha256(json.dumps(listing).encode()).hexdigest()


@contextmanager
def open_run(
    warehouse: Path, exam: str, year: int, responses: Path, study: Study, hold: bool = False
) -> Iterator[Run]:
    """Opens a run with an empty draft, which is deleted after the block unless it was stored."""
    entry, checksums, earlier = name_run(exam, year, responses, study, warehouse, hold)
    store = Warehouse.create(warehouse)
    with store.draft() as draft:
        folder = Folder(draft, entry.labels)
        given = {
            RESPONSES: responses.absolute(),
            YEAR: year,
            OTHER_YEARS: other_years(store, entry.exam, year, checksums["responses"]),
            EARLIER_YEARS: earlier,
            SUPPRESSED: suppressed_so_far(store, entry.exam, year),
            PROGRESS: partial(report_progress, store, folder),
        }
        work = Work(Inputs(folder, study, given), store.cache, partial(store.abandon, draft))
        with stoppable(Run(store, entry, study, responses.absolute(), checksums, folder, work)) as run:
            yield run


def cohorts_in(responses: Path, exam: str, study: Study) -> dict[str, Study]:
    """The study of each cohort in the file, by exam name: one, or one per sitting, earliest first."""
    if study.calibration or study.has_all_sittings:
        checksums(responses, study)  # refuses a file that is missing
    if not (study := marked_as_calibrated(study).for_exam(exam)).has_all_sittings:
        return {exam: study}
    work = Work(Inputs(Scratch(), study, {RESPONSES: responses.absolute(), PROGRESS: lambda *_: None}))
    work.in_turn(TABLES)
    students = read_sittings(responses, work.inputs.derive(stated_paper), study.files().values())
    if len(students) < 2:
        raise Refusal(
            f'`sitting = "all"` needs two or more sittings in {study.responses.sitting_column}, '
            f"and there are {len(students)}. Set `sitting` to a label."
        )
    require_common_students({f"sitting {label}": ids for label, ids in students.items()})
    return {(name := at_sitting(exam, label)): study.for_exam(name) for label in students}


def require_common_students(students: Mapping[str, pl.Series]) -> None:
    """Refuses sittings unless, at each gap between them, some student sat on both sides."""
    names, ids = list(students), list(students.values())
    for gap in range(1, len(ids)):
        if not pl.concat(ids[:gap]).is_in(pl.concat(ids[gap:]).implode()).any():
            raise Refusal(
                f"No student of {listing(names[:gap])} is in {listing(names[gap:])}. Ids must be written the "
                "same way at every sitting. If these are different cohorts, follow one of them with --year, "
                "or compare them with `cogpath compare`. Nothing was stored."
            )
