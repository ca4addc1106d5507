"""Telling whether two years of an exam are one cohort's responses, loaded twice."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from warehouse.errors import Refusal
from warehouse.folders import Folder
from warehouse.integrity import naming_damage
from warehouse.manifests import Manifest
from warehouse.schema.inputs import INTAKE

RULE = "new_cohort"


class DuplicateCohort(Refusal):
    """The gate's refusal of responses that are another year's, when it is found only at publishing."""


@dataclass(frozen=True)
class CohortIdentity:
    """What tells whether two runs have the same responses."""

    file: str  # the response file's checksum
    answers: str  # equal for the same answers, however they were saved
    may_repeat: bool

    @classmethod
    def of(cls, run: Folder) -> Self:
        manifest = Manifest.read(run.path)
        with naming_damage(run.path):
            answers = run.read(INTAKE)["answers_fingerprint"].item()
        accepted = manifest.settings.get("responses", {}).get("accept", ())
        return cls(manifest.inputs["responses"], answers, RULE in accepted)

    def clashes_with(self, other: Self) -> bool:
        is_same = self.file == other.file or self.answers == other.answers
        return is_same and not (self.may_repeat or other.may_repeat)


def refuse_duplicate(run: Folder, current: Mapping[int, Folder]) -> None:
    """Refuses a run that repeats another `current` year. Years that already do may still be amended."""
    exam, year = run.labels["exam"], int(run.labels["year"])
    for other, folder in current.items():
        if other != year and (identity := CohortIdentity.of(folder)).clashes_with(CohortIdentity.of(run)):
            if year in current and identity.clashes_with(CohortIdentity.of(current[year])):
                continue
            raise DuplicateCohort(
                f"These responses are already loaded as {exam} {other}. Withdraw that year if it is the "
                f'wrong one. If both are right, ingest with `accept = ["{RULE}"]` under [responses].'
            )
