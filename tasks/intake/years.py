"""The exam's stored years: the gate checks them for a duplicate cohort, and one may be the standard."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from tasks.runtime.steps import Given
from tasks.runtime.stored import StoredRun
from tasks.study import Study
from warehouse.duplicates import CohortIdentity
from warehouse.folders import Folder
from warehouse.integrity import naming_damage
from warehouse.provenance import declares_anchors
from warehouse.snapshot import RunEntry, Snapshot
from warehouse.store import Warehouse


@dataclass(frozen=True)
class OtherYear:
    exam: str
    year: int
    has_the_same_file: bool
    answers_fingerprint: str


OTHER_YEARS = Given("other years")
OtherYears = Annotated[list[OtherYear], OTHER_YEARS]


def other_years(warehouse: Warehouse, exam: str, year: int, responses: str) -> list[OtherYear]:
    """The exam's other current years. `responses` is the checksum of this year's file."""
    others = [run for run in warehouse.snapshot().current_runs(exam) if run.year != year]
    origins = [CohortIdentity.of(warehouse.folder(run)) for run in others]
    return [
        OtherYear(run.exam, run.year, origin.file == responses, origin.answers)
        for run, origin in zip(others, origins, strict=True)
    ]


@dataclass(frozen=True)
class EarlierYear:
    calibration_id: str
    labels: dict[str, str | int]
    path: str

    @property
    def folder(self) -> Folder:
        return Folder(Path(self.path), self.labels)


EARLIER_YEARS = Given("earlier years")
EarlierYears = Annotated[list[EarlierYear], EARLIER_YEARS]


def earlier_years(warehouse: Warehouse, exam: str, year: int, study: Study, hold: bool) -> list[EarlierYear]:
    """The runs that anchors could link this year to, latest first. They are part of its run's id.

    Which of them shares anchors with it is known only once its answers are read.
    """
    if study.calibration:
        return []
    first = study.linking.base_year or 0
    by_year = _standing_runs(warehouse.snapshot(), exam, hold)
    years = sorted((each for each in by_year if first <= each < year), reverse=True)
    runs = [StoredRun(warehouse.folder(by_year[each])) for each in years]
    with naming_damage(*(run.folder.path for run in runs)):
        return [
            EarlierYear(run.calibration_id, dict(run.folder.labels), str(run.folder.path.absolute()))
            for run in runs
            if declares_anchors(study.settings()) or declares_anchors(run.manifest.settings)
        ]


def _standing_runs(snapshot: Snapshot, exam: str, hold: bool) -> dict[int, RunEntry]:
    """Each year's current run, or else its latest held one.

    Years that are held together share a standard. So for a run that is to be held, a correction that awaits
    approval takes the place of the run that it corrects.
    """
    runs = {run.run_id: run for run in snapshot.runs_of(exam) if run.is_current or run.status == "held"}
    arrivals = (event for event in snapshot.events if event.action != "erase")
    in_turn = [runs[event.run_id] for event in arrivals if event.run_id in runs]
    return {run.year: run for run in (*in_turn, *([] if hold else snapshot.current_runs(exam)))}
