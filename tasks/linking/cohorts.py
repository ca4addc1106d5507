"""A stored run as one side of a link, and the anchors that two of them share."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from cdm_engine import QMatrix
from cdm_engine.linking import Calibration
from tasks.fits import stored_2pl, stored_fit
from tasks.groups.sampling import stored_sampling
from tasks.inputs import patterns, qmatrix
from tasks.study import Study
from warehouse.folders import Folder
from warehouse.manifests import Manifest
from warehouse.readers.names import fold
from warehouse.schema.comparisons import DECLARED_ANCHORS
from warehouse.schema.diagnoses import ATTRIBUTE_MASTERY

Question = Mapping[int | None, str | None]  # its name by year; None stands for any other year

CALIBRATION = "calibration"  # among an amended run's inputs: the run whose fits it kept
HOW_TO_LINK = (
    "Equal names prove nothing. If some questions are the same, list them in a file with an `item` column "
    'and ingest the later year with --anchors FILE; for the very same paper, set `anchors = "all"` under '
    "[linking] in its study file."
)


@dataclass(frozen=True, eq=False)
class Cohort:
    folder: Folder

    @property
    def year(self) -> int:
        return int(self.folder.labels["year"])

    @property
    def run_id(self) -> str:
        return str(self.folder.labels["run_id"])

    @cached_property
    def manifest(self) -> Manifest:
        return Manifest.read(self.folder.path)

    @cached_property
    def study(self) -> Study:
        """The settings that it was run with. The files that they name are not at hand."""
        return Study.model_validate(self.manifest.settings)

    @cached_property
    def qmatrix(self) -> QMatrix:
        return qmatrix(self.folder)

    @cached_property
    def mastery(self) -> pl.DataFrame:
        return self.folder.read(ATTRIBUTE_MASTERY)

    @property
    def calibration_id(self) -> str:
        return self.manifest.inputs.get(CALIBRATION, self.run_id)

    def calibration(self) -> Calibration:
        return Calibration(
            patterns(self.folder),
            stored_fit(self.folder),
            stored_2pl(self.folder),
            self.mastery.select("mastery_low", "mastery_high").to_numpy().T,
            stored_sampling(self.folder, self.study),
        )

    @cached_property
    def questions(self) -> list[Question]:
        """The anchors declared with it."""
        declared = self.folder.read(DECLARED_ANCHORS).partition_by("anchor", include_key=False)
        return [dict(rows.iter_rows()) for rows in declared]

    @cached_property
    def items(self) -> dict[str, str]:
        """By their folded names."""
        return {fold(item): item for item in self.qmatrix.items}

    def item(self, question: Question) -> str | None:
        return self.items.get(fold(name_in(question, self.year) or ""))


def name_in(question: Question, year: int | None) -> str | None:
    return question.get(year, question.get(None))


def shared_anchors(before: Cohort, after: Cohort) -> dict[str, str]:
    """Each anchor's earlier name, by its later one.

    The later year's declaration always counts. The earlier year's may have been made before the later
    paper was written, so it counts only if it names that year, or if the papers plainly reuse no labels.
    """
    is_safe = _has_own_labels(before, after)
    forward = [question for question in before.questions if is_safe or after.year in question]
    return _matched(after.questions, before, after) or _matched(forward, before, after)


def _matched(questions: list[Question], before: Cohort, after: Cohort) -> dict[str, str]:
    names = ((after.item(question), before.item(question)) for question in questions)
    return {later: earlier for later, earlier in names if later and earlier}


def _has_own_labels(before: Cohort, after: Cohort) -> bool:
    """Whether each paper has names that the other lacks, and they share none but the declared ones."""
    common = before.items.keys() & after.items.keys()
    declared = {fold(question.get(None) or "") for question in before.questions}
    return common <= declared and len(common) < min(len(before.items), len(after.items))
