"""A stored run as one side of a link, and the anchors that two years share."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Self

import polars as pl
from pydantic import TypeAdapter

from cdm_engine import Fit2PL, Patterns, Posterior
from cdm_engine.arrays import FloatArray
from cdm_engine.data.survey import Sample
from cdm_engine.linking import Calibration, Link
from tasks.analysis.models.fits import ABILITY, POSTERIOR, AbilityFit
from tasks.intake.anchors import Question, name_in
from tasks.intake.sample import complex_sample, survey_design
from tasks.intake.scores import pooled
from tasks.runtime.steps import Artifact
from tasks.runtime.stored import StoredRun
from warehouse.migration import older_runs
from warehouse.readers.names import fold
from warehouse.schema import Table
from warehouse.schema.comparisons import DECLARED_ANCHORS, STANDARDS
from warehouse.schema.diagnoses import ATTRIBUTE_MASTERY, SKILL_EVIDENCE, STATE_COUNTS
from warehouse.schema.levels import LEVEL_CUTS

STORED_LINK: TypeAdapter[Link | None] = TypeAdapter(Link | None)
# The link to the year on whose standard the run was published, if any
LINK = Artifact("link.json", STORED_LINK.dump_json, STORED_LINK.validate_json, is_kept=True)
TheLink = Annotated[Link | None, LINK]
# Whether that year gave verdicts on any of this year's skills; None if it had none of them, or is no standard
HAD_VERDICTS = Artifact[bool | None]("had-verdicts.json", lambda had: json.dumps(had).encode(), json.loads)
# The board's standard of mastery, as stated or inherited. A year without a Q-matrix hands it on by this alone
BORDERLINE = Artifact[float | None](
    "borderline.json", lambda marks: json.dumps(marks).encode(), json.loads, is_kept=True
)

# The version of the method that diagnoses students. Raise it when a stored posterior can no longer serve as a
# later year's standard: a standard of a lower version is then fitted again from its stored answers.
CURRENT_METHOD = 3
METHOD = Artifact[int]("method.json", lambda version: b"%d" % version, int, is_kept=True)


@dataclass(frozen=True)
class ItemLabels:
    """One year's item names, with the anchors that were declared with it."""

    year: int
    items: dict[str, str]  # those in the models, by their folded names
    questions: list[Question]  # the anchors declared with it

    @classmethod
    def of(cls, year: int, items: Iterable[str], declared: pl.DataFrame) -> Self:
        questions: list[Question] = [
            dict(rows.iter_rows()) for rows in declared.partition_by("anchor", include_key=False)
        ]
        return cls(year, {fold(item): item for item in items}, questions)

    def item(self, question: Question) -> str | None:
        return self.items.get(fold(name_in(question, self.year) or ""))


class LinkableRun(StoredRun):
    """A stored run, with the results that linking and growth read from it."""

    def read(self, table: Table) -> pl.DataFrame:
        return self.folder.read_or_empty(table)

    @cached_property
    def ability(self) -> Fit2PL:
        return ABILITY.decode(self.folder.attachment(ABILITY.file()))

    @cached_property
    def link(self) -> Link | None:
        is_stored = self.folder.has_attachment(LINK.file())
        return LINK.decode(self.folder.attachment(LINK.file())) if is_stored else None

    @cached_property
    def method(self) -> int:
        """The version of the method that diagnosed its students."""
        if self.folder.has_attachment(METHOD.file()):
            return METHOD.decode(self.folder.attachment(METHOD.file()))
        return older_runs.diagnosis_method(self.folder)

    @cached_property
    def paper(self) -> ItemLabels:
        return ItemLabels.of(self.year, self.ability.items, self.read(DECLARED_ANCHORS))

    @cached_property
    def boundaries(self) -> FloatArray:
        """The grade boundaries on the total score. It is empty if the levels are on the ability scale."""
        return self.read(LEVEL_CUTS)["score_from"].drop_nulls().to_numpy()

    @cached_property
    def attributes(self) -> list[str]:
        return self.read(ATTRIBUTE_MASTERY)["attribute"].to_list()

    @cached_property
    def mastery(self) -> dict[str, float]:
        """The published mastery of each determined attribute."""
        return dict(
            self.read(ATTRIBUTE_MASTERY).filter("is_determined").select("attribute", "mastery").rows()
        )

    @cached_property
    def shows_nothing(self) -> bool:
        """Whether its answers measure no ability at all."""
        return "nothing" in self.read(SKILL_EVIDENCE)["answers_show"]

    def is_on_standard_of(self, earlier: "LinkableRun") -> bool:
        return earlier.calibration_id in self.read(STANDARDS)["standard_run_id"]


def linkable(
    ability: AbilityFit,
    patterns: Annotated[Patterns | None, pooled] = None,
    drawn: Annotated[Sample | None, complex_sample] = None,
    posterior: Annotated[Posterior | None, POSTERIOR] = None,
    mastery: Annotated[pl.DataFrame | None, ATTRIBUTE_MASTERY] = None,
    counts: Annotated[pl.DataFrame | None, STATE_COUNTS] = None,
    link: Annotated[Link | None, LINK] = None,
) -> Calibration:
    """A stored run as the engine links it, with the state shares and intervals that were published."""
    if posterior and counts is not None:
        posterior = replace(
            posterior, fit=replace(posterior.fit, cohort_shares=counts["share"].to_numpy()[None])
        )
    intervals = None if mastery is None else mastery.select("mastery_low", "mastery_high").to_numpy().T
    return Calibration(
        patterns, posterior, ability, intervals, survey_design(patterns, drawn) if patterns else None, link
    )


def shared_anchors(before: ItemLabels, after: ItemLabels) -> dict[str, str]:
    """Each anchor's earlier name, by its later one.

    The later year's declaration always counts. The earlier year's may have been made before the later
    paper was written, so it counts only if it names that year, or if the papers plainly reuse no labels.
    """
    is_safe = _has_own_labels(before, after)
    forward = [question for question in before.questions if is_safe or after.year in question]
    return _matched(after.questions, before, after) or _matched(forward, before, after)


def _matched(questions: list[Question], before: ItemLabels, after: ItemLabels) -> dict[str, str]:
    names = ((after.item(question), before.item(question)) for question in questions)
    return {later: earlier for later, earlier in names if later and earlier}


def _has_own_labels(before: ItemLabels, after: ItemLabels) -> bool:
    """Whether each paper has names that the other lacks, and they share none but the declared ones."""
    common = before.items.keys() & after.items.keys()
    declared = {fold(question.get(None) or "") for question in before.questions}
    return common <= declared and len(common) < min(len(before.items), len(after.items))
