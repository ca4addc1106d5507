"""A calibration as one file: a ZIP of the part of a stored run that scores and reports, with no student."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from tasks.intake.responses import ANSWER_KEY
from tasks.reports.results import POOR_FIT
from tasks.runtime.sources import Artifact, origins
from tasks.runtime.stored import CALIBRATION, StoredRun
from tasks.scoring.calibration import calibration
from warehouse.errors import Damage, Refusal
from warehouse.folders import Folder
from warehouse.integrity import damaged_files
from warehouse.manifests import Manifest
from warehouse.readers.keys import Key
from warehouse.schema import Table
from warehouse.schema.design import ATTRIBUTES
from warehouse.schema.diagnoses import ATTRIBUTE_MASTERY, SKILL_EVIDENCE
from warehouse.schema.inputs import ANSWER_CODES, INTAKE, ITEM_MARKS, ITEM_RESPONSES, ITEMS
from warehouse.schema.levels import LEVELS
from warehouse.schema.pathways import PATHWAY_ROUTES, PATHWAY_STATES
from warehouse.schema.runs import FINDINGS
from warehouse.snapshot import RunEntry

FOR_READING = (ITEMS, ITEM_MARKS, ITEM_RESPONSES, ANSWER_CODES, INTAKE)
FOR_REPORTS = (ATTRIBUTES, ATTRIBUTE_MASTERY, SKILL_EVIDENCE, LEVELS, PATHWAY_STATES, PATHWAY_ROUTES)
MEANING = (  # the settings that say what an answer is worth; the others describe the board's own file
    "annulled",
    "blank",
    "booklet",
    "correct_from",
    "count_as_wrong",
    "double_marked",
    "max_score",
    "missing",
    "not_reached",
    "omitted",
    "options",
    "trailing_blanks",
)
MOST_BYTES = 200 * 2**20  # unpacked


def write_calibration(released: StoredRun, entry: RunEntry, key: Key, file: Path) -> None:
    with TemporaryDirectory() as scratch, ZipFile(file, "w", ZIP_DEFLATED) as archive:
        folder = Folder(Path(scratch), entry.labels)
        for source in {*origins(calibration), *FOR_READING, *FOR_REPORTS}:
            if isinstance(source, Table) and released.folder.has(source):
                folder.write(source, released.folder.read(source))
            elif isinstance(source, Artifact) and released.folder.has_attachment(source.file()):
                folder.attach(source.file(), released.folder.attachment(source.file()))
        folder.write(FINDINGS, released.folder.read(FINDINGS).filter(subject=POOR_FIT))
        folder.attach(ANSWER_KEY.file(), ANSWER_KEY.encode(key))
        _manifest(released, entry).seal(folder.path)
        for member in sorted(folder.path.iterdir()):
            archive.write(member, member.name)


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


def _manifest(released: StoredRun, entry: RunEntry) -> Manifest:
    stored = released.manifest
    responses: dict[str, Any] = {
        name: value for name, value in stored.settings["responses"].items() if name in MEANING
    }
    settings = stored.settings | {"responses": responses | {"groups": []}, "reports": entry.wording}
    inputs = {CALIBRATION: released.calibration_id} | {
        role: own for role, own in stored.inputs.items() if role == "key"
    }
    return replace(stored, inputs=inputs, settings=settings, flow_run_id=None)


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
