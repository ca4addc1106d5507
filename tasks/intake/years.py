"""The exam's other years, which the gate must tell this one from."""

from dataclasses import dataclass
from typing import Annotated

from tasks.runtime.sources import Given
from warehouse.manifests import Manifest
from warehouse.schema.inputs import INTAKE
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
    """`responses` is the checksum of this year's file."""
    folders = {run.year: warehouse.folder(run) for run in warehouse.snapshot().current_runs(exam)}
    return [
        OtherYear(
            exam,
            other,
            Manifest.read(folder.path).inputs["responses"] == responses,
            folder.read(INTAKE)["answers_fingerprint"].item(),
        )
        for other, folder in folders.items()
        if other != year
    ]
