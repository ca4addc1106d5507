"""What an ingest takes from an exported calibration: the paper, and the standard to publish on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import TypeAdapter

from cdm_engine import QMatrix, load_calibration
from tasks.runtime.portable import opened_calibration
from tasks.runtime.sources import Artifact
from tasks.runtime.steps import Outputs, step
from tasks.study import WholeStudy
from warehouse.readers.keys import Key
from warehouse.schema.comparisons import STANDARDS
from warehouse.schema.levels import LEVEL_CUTS

ANSWER_KEY = Artifact[Key]("key.json", Key.to_json, Key.from_json, is_kept=True)


@dataclass(frozen=True)
class Exported:
    """All but its models."""

    year: int
    run_id: str
    items: tuple[str, ...]
    key: str
    cuts: list[float]
    base_years: list[tuple[str | None, int]]

    @classmethod
    def read(cls, file: Path) -> Self:
        with opened_calibration(file) as (run, _):
            folder = run.folder
            years = (
                folder.read(STANDARDS).select("attribute", "base_year").rows()
                if folder.has(STANDARDS)
                else []
            )
            return cls(
                run.year,
                run.calibration_id,
                load_calibration(file).ability.items,
                folder.attachment(ANSWER_KEY.file()).decode(),
                folder.read(LEVEL_CUTS)["theta_from"].to_list(),
                years,
            )


_ADAPTER = TypeAdapter(Exported)
EXPORTED = Artifact[Exported]("exported.json", _ADAPTER.dump_json, _ADAPTER.validate_json)
EXPORTED_MODELS = Artifact[bytes]("exported.zip", bytes, bytes)


@step("Reading the calibration", EXPORTED, EXPORTED_MODELS, when=lambda study: study.calibration)
def stage_calibration(study: WholeStudy) -> Outputs:
    assert study.calibration
    yield EXPORTED, Exported.read(study.calibration)
    yield EXPORTED_MODELS, study.calibration.read_bytes()


def calibrated_qmatrix(file: Path | None) -> QMatrix | None:
    posterior = load_calibration(file).posterior if file else None
    return posterior.fit.qmatrix if posterior else None
