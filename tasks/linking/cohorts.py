"""A stored run as one side of a link, and the anchors that two of them share."""

from functools import cached_property
from typing import Annotated

import polars as pl

from cdm_engine import QMatrix
from cdm_engine.inference.survey import Sample
from cdm_engine.linking import Calibration
from tasks.intake.anchors import Question, name_in
from tasks.intake.sample import complex_sample, survey_design
from tasks.intake.scores import Pooled, analysed_qmatrix
from tasks.models.fits import AbilityFit, DiagnosticFit
from tasks.runtime.stored import StoredRun
from warehouse.readers.names import fold
from warehouse.schema.comparisons import DECLARED_ANCHORS
from warehouse.schema.diagnoses import ATTRIBUTE_MASTERY


class Cohort(StoredRun):
    @cached_property
    def qmatrix(self) -> QMatrix:
        return self.derive(analysed_qmatrix)

    @cached_property
    def mastery(self) -> pl.DataFrame:
        return self.folder.read(ATTRIBUTE_MASTERY)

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


def linkable(
    patterns: Pooled,
    fit: DiagnosticFit,
    ability: AbilityFit,
    mastery: Annotated[pl.DataFrame, ATTRIBUTE_MASTERY],
    drawn: Annotated[Sample | None, complex_sample],
) -> Calibration:
    intervals = mastery.select("mastery_low", "mastery_high").to_numpy().T
    return Calibration(patterns, fit, ability, intervals, survey_design(patterns, drawn))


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
