"""The earlier years on whose standard a run may be published. They are part of its id."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from tasks.runtime.sources import Given
from tasks.runtime.stored import StoredRun
from tasks.study import Study
from warehouse.folders import Folder
from warehouse.integrity import naming_damage
from warehouse.store import Warehouse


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


def earlier_years(warehouse: Warehouse, exam: str, year: int, study: Study) -> list[EarlierYear]:
    """The current runs that anchors could link it to, latest first. Only its answers can say which do."""
    if study.calibration:
        return []
    first = study.linking.base_year or 0
    entries = [run for run in warehouse.snapshot().current_runs(exam) if first <= run.year < year]
    runs = [StoredRun(warehouse.folder(entry)) for entry in reversed(entries)]
    with naming_damage(*(run.folder.path for run in runs)):
        return [
            EarlierYear(run.calibration_id, dict(run.folder.labels), str(run.folder.path.absolute()))
            for run in runs
            if declares_anchors(study.settings()) or declares_anchors(run.manifest.settings)
        ]


def declares_anchors(settings: Mapping[str, Any]) -> bool:
    return bool(settings["anchors"] or settings["linking"]["anchors"] or settings["linking"]["same"])
