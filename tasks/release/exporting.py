"""Exports a calibration: the part of a stored run that scores and reports, with no student."""

import json
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from tasks.analysis.scoring import calibration
from tasks.intake.calibration import ANSWER_KEY
from tasks.reports.contents.results import POOR_FIT
from tasks.runtime.steps import Artifact, origins
from tasks.runtime.stored import StoredRun
from tasks.study.sections import GroupSettings
from warehouse.folders import Folder
from warehouse.manifests import CALIBRATION, Manifest
from warehouse.readers.scoring.booklets import BOOKLETS_FILE, lacking_items
from warehouse.readers.settings import LAYOUT
from warehouse.readers.tables.keys import Key
from warehouse.schema import Table
from warehouse.schema.comparisons import STANDARDS
from warehouse.schema.design import ATTRIBUTES
from warehouse.schema.diagnoses import ATTRIBUTE_MASTERY, SKILL_EVIDENCE
from warehouse.schema.inputs import ANSWER_CODES, INTAKE, ITEM_MARKS, ITEM_RESPONSES, ITEMS
from warehouse.schema.levels import EQUATED_BOUNDARIES, LEVELS
from warehouse.schema.pathways import PATHWAY_ROUTES, PATHWAY_STATES
from warehouse.schema.runs import FINDINGS
from warehouse.snapshot import RunEntry

FOR_READING = (ITEMS, ITEM_MARKS, ITEM_RESPONSES, ANSWER_CODES, INTAKE)
FOR_REPORTS = (
    ATTRIBUTES,
    ATTRIBUTE_MASTERY,
    SKILL_EVIDENCE,
    LEVELS,
    EQUATED_BOUNDARIES,
    PATHWAY_STATES,
    PATHWAY_ROUTES,
    STANDARDS,
)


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
        lacking = lacking_items(released.folder, released.study.responses, key)
        folder.attach(BOOKLETS_FILE, json.dumps(lacking).encode())
        _manifest(released, entry).seal(folder.path)
        for member in sorted(folder.path.iterdir()):
            archive.write(member, member.name)


def _manifest(released: StoredRun, entry: RunEntry) -> Manifest:
    stored = released.manifest
    responses: dict[str, Any] = {
        name: value for name, value in stored.settings["responses"].items() if name not in LAYOUT
    }
    settings = stored.settings | {"responses": responses | {"groups": []}, "reports": entry.wording}
    settings["groups"] = GroupSettings().model_dump(mode="json")
    settings["expectations"] = []  # they may name schools
    inputs = {CALIBRATION: released.calibration_id} | {
        role: own for role, own in stored.inputs.items() if role == "key"
    }
    return replace(stored, inputs=inputs, settings=settings, flow_run_id=None)
