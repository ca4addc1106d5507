"""The exam's other years, which the gate must tell this one from."""

from dataclasses import dataclass
from typing import Annotated

from tasks.runtime.sources import Given
from warehouse.duplicates import CohortIdentity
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
    others = [run for run in warehouse.snapshot().current_runs(exam) if run.year != year]
    origins = [CohortIdentity.of(warehouse.folder(run)) for run in others]
    return [
        OtherYear(run.exam, run.year, origin.file == responses, origin.answers)
        for run, origin in zip(others, origins, strict=True)
    ]
