"""Reads an exported calibration: a ZIP file of the part of a stored run that scores and reports.

An ingest takes from it the paper, the rules of marking, and the standard to publish on.
"""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, Self
from zipfile import BadZipFile, ZipFile

import polars as pl
from pydantic import TypeAdapter

from cdm_engine import QMatrix, load_calibration
from tasks.intake.scores import passages_of
from tasks.runtime.steps import Artifact, Outputs, WholeStudy, step
from tasks.runtime.stored import StoredRun
from tasks.study import Study
from tasks.study.sections import LevelSettings
from warehouse.errors import Damage, Refusal
from warehouse.folders import Folder
from warehouse.integrity import damaged_files
from warehouse.manifests import CALIBRATION, Manifest
from warehouse.readers.layout.scripts import of_items
from warehouse.readers.tables.keys import KEY_FILE, Key
from warehouse.schema.comparisons import STANDARDS
from warehouse.schema.inputs import INTAKE, ITEM_MARKS, ITEMS
from warehouse.schema.levels import LEVEL_CUTS
from warehouse.snapshot import RunEntry

MOST_BYTES = 200 * 2**20  # unpacked; a guard against a ZIP bomb, set by judgement


@contextmanager
def opened_calibration(file: Path) -> Iterator[tuple[StoredRun, RunEntry]]:
    """Opens the file as a stored run that has no students."""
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


ANSWER_KEY = Artifact[Key](KEY_FILE, Key.to_json, Key.from_json, is_kept=True)
MARKING = ("annulled", "correct_from", "max_score", "min_score", "count_as_wrong")
MATCHING = ("ordered", "case_sensitive")
BLANKS = ("blank", "trailing_blanks", "electives", "lost_pages")


@dataclass(frozen=True)
class ExportedPaper:
    """What an exported calibration says of its paper and its levels. Its models are a separate artifact."""

    year: int
    run_id: str
    items: tuple[str, ...]  # all that count towards the total
    ranges: dict[str, tuple[float, float]]  # of their marks
    is_given_whole: bool  # with neither booklets nor electives
    key: str
    cuts: list[float]
    boundaries: list[float]
    base_years: list[tuple[str | None, int]]

    @classmethod
    def of(cls, run: StoredRun) -> Self:
        folder = run.folder
        ranges = folder.read(ITEM_MARKS).group_by("item").agg(low=pl.min("mark"), high=pl.max("mark"))
        return cls(
            run.year,
            run.calibration_id,
            tuple(folder.read(ITEMS).sort("position")["item"]),
            {item: (low, high) for item, low, high in ranges.sort("item").rows()},
            folder.read(INTAKE)["design"].item() == "single_form" and not run.study.responses.electives,
            folder.attachment(ANSWER_KEY.file()).decode(),
            folder.read(LEVEL_CUTS)["theta_from"].to_list(),
            folder.read(LEVEL_CUTS)["score_from"].drop_nulls().to_list(),
            folder.read(STANDARDS).select("attribute", "base_year").rows() if folder.has(STANDARDS) else [],
        )


class CalibrationFile(NamedTuple):
    exported: ExportedPaper
    study: Study  # the board's
    qmatrix: QMatrix | None
    passages: dict[str, str]
    content: bytes


_ADAPTER = TypeAdapter(ExportedPaper)
EXPORTED = Artifact[ExportedPaper]("exported.json", _ADAPTER.dump_json, _ADAPTER.validate_json)
EXPORTED_MODELS = Artifact[bytes]("exported.zip", bytes, bytes)


@step("Reading the calibration", EXPORTED, EXPORTED_MODELS, when=lambda study: study.calibration)
def stage_calibration(study: WholeStudy) -> Outputs:
    assert study.calibration
    given = _read(study.calibration)
    yield EXPORTED, given.exported
    yield EXPORTED_MODELS, given.content


def marked_as_calibrated(study: Study) -> Study:
    """The study with the calibration's marking rules and level names, wherever it states none itself."""
    if not study.calibration:
        return study
    given = _read(study.calibration)
    board, taken = given.study, given.exported.items
    stated = study.responses.model_dump(exclude_defaults=True)
    rules = {
        name: getattr(board.responses, name) for name in (*MARKING, *MATCHING, *BLANKS) if name not in stated
    }
    rules |= {name: of_items(rules[name], taken) for name in ("correct_from", "max_score") if name in rules}
    rules["items"] = (*study.responses.items, *rules.get("annulled", ()))  # nothing else may name them
    named = board.levels.model_copy(update={"cuts": (), "boundaries": (), "count": board.levels.n_levels})
    levels = named if study.levels == LevelSettings() else study.levels  # the cuts come with the standard
    return study.model_copy(update={"responses": study.responses.model_copy(update=rules), "levels": levels})


def calibrated_qmatrix(file: Path | None) -> QMatrix | None:
    return _read(file).qmatrix if file else None


def calibrated_passages(file: Path | None) -> dict[str, str]:
    return _read(file).passages if file else {}


def _read(file: Path) -> CalibrationFile:
    """Several steps need the file, so it is unpacked once, and again only if it changes."""
    return _unpacked(file.absolute(), file.stat().st_ctime_ns)


@lru_cache(1)
def _unpacked(file: Path, _changed_at: int) -> CalibrationFile:
    with opened_calibration(file) as (run, _):
        content = file.read_bytes()
        posterior = load_calibration(BytesIO(content)).posterior
        qmatrix = posterior.fit.qmatrix.stated if posterior else None
        passages = passages_of(run.folder.read(ITEMS))
        return CalibrationFile(ExportedPaper.of(run), run.study, qmatrix, passages, content)
