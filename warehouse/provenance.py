"""What a run was made from. Decisions attach to that, since a run's id also depends on its standard."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

from warehouse.folders import Folder
from warehouse.manifests import AMENDS, APPEALS, CALIBRATION, CALIBRATION_FILE, STANDARD, Manifest
from warehouse.schema.hierarchy import HIERARCHY_EDGES
from warehouse.schema.inputs import ITEMS, QMATRIX
from warehouse.schema.levels import LEVEL_CUTS
from warehouse.snapshot import Provenance, exam_key

ANCHORS, LINK = "anchors", "link to an earlier year"


def provenance_of(run: Folder) -> Provenance:
    """Reads what a sealed run was made from."""
    manifest = Manifest.read(run.path)
    inputs = manifest.inputs
    return Provenance(
        files={
            role: own for role, own in inputs.items() if role not in (AMENDS, APPEALS, CALIBRATION, STANDARD)
        },
        settings=" ".join(_digests(manifest.settings)),
        parts=list(_parts(run, manifest)),
        calibration=inputs.get(CALIBRATION, str(run.labels["run_id"])),
        standard=None if CALIBRATION_FILE in inputs else inputs.get(STANDARD),
    )


def lacking(run: Provenance, current: Provenance | None) -> list[str]:
    """Lists the parts of the current run's results that would vanish if this run replaced it."""
    own = set(map(exam_key, run.parts))
    return [part for part in current.parts if exam_key(part) not in own] if current else []


def brings_back(new: Provenance, old: Provenance, standing: Provenance | None) -> bool:
    """Says whether `new` has what a person turned down by choosing `standing` over `old`.

    What was turned down is the responses of `old`, if `standing` has others; or else every file of `old` that
    `standing` lacks. If their files are the same, it is every setting in which the two differ.
    """
    if files := old.files.items() - (standing.files.items() if standing else ()):
        return ({each for each in files if each[0] == "responses"} or files) <= new.files.items()
    settings = set(old.settings.split()) - set(standing.settings.split() if standing else ())
    return bool(settings) and new.files == old.files and settings <= set(new.settings.split())


def declares_anchors(settings: Mapping[str, Any]) -> bool:
    linking = settings.get("linking", {})
    return bool(settings.get("anchors") or linking.get("anchors") or linking.get("same"))


def _digests(value: Any, path: str = "") -> Iterator[str]:
    if isinstance(value, Mapping) and value:
        for name, each in value.items():
            yield from _digests(each, f"{path}.{name}")
    else:
        yield hashlib.sha256(json.dumps([path, value], sort_keys=True).encode()).hexdigest()[:8]


def _parts(run: Folder, manifest: Manifest) -> Iterator[str]:
    responses, groups = (manifest.settings.get(section, {}) for section in ("responses", "groups"))
    design = [
        name for name in (groups.get("zone"), groups.get("half"), *groups.get("replicates", ())) if name
    ]
    has = {
        "Q-matrix": run.has(QMATRIX),
        "hierarchy": run.has(HIERARCHY_EDGES),
        "passages": run.read_or_empty(ITEMS)["passage"].count(),
        "weights": responses.get("weight"),
        "survey design": design,
        "grade boundaries": run.has(LEVEL_CUTS) and run.read(LEVEL_CUTS)["score_from"].count(),
        ANCHORS: declares_anchors(manifest.settings),
        LINK: STANDARD in manifest.inputs,
    }
    yield from (part for part, is_there in has.items() if is_there)
    yield from (f"groups by {column}" for column in responses.get("groups", ()) if column not in design)
