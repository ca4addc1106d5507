"""Links a year to the earlier one whose standard it is then published on."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from io import BytesIO
from typing import Annotated, Self

import numpy as np
import polars as pl

from cdm_engine import Fit2PL, Posterior, load_calibration
from cdm_engine.arrays import FloatArray
from cdm_engine.estimation.optimiser import ProgressCallback
from cdm_engine.findings import note, reason, warning
from cdm_engine.inference.diagnosis import diagnosing, may_be_graded, specified
from cdm_engine.inference.graded_sampling import draw_unidimensional
from cdm_engine.inference.sampling import draw_discrete
from cdm_engine.linking import Calibration, link_cohorts
from cdm_engine.linking.link import unlinked
from tasks.analysis.models.evidence import with_evidence
from tasks.analysis.models.fits import DRAWN, OWN_ABILITY
from tasks.analysis.models.linked_runs import (
    BORDERLINE,
    CURRENT_METHOD,
    HAD_VERDICTS,
    LINK,
    METHOD,
    ItemLabels,
    LinkableRun,
    linkable,
    shared_anchors,
)
from tasks.intake.calibration import EXPORTED, EXPORTED_MODELS, ExportedPaper
from tasks.intake.sample import SurveyDesign
from tasks.intake.scores import Pooled
from tasks.intake.years import EarlierYears
from tasks.runtime.steps import ExamYear, Outputs, ReportProgress, Setting, step
from warehouse.errors import Refusal
from warehouse.integrity import naming_damage
from warehouse.schema.comparisons import DECLARED_ANCHORS, STANDARDS
from warehouse.schema.levels import LEVEL_CUTS


@dataclass(frozen=True, eq=False)
class Standard:
    """An earlier year's models and cuts, from the warehouse or from an exported calibration."""

    calibration: Calibration  # its posterior and ability model, and its students' answers if they are at hand
    cuts: FloatArray
    boundaries: FloatArray  # on the total score, if it was graded on that; else empty
    anchors: Mapping[str, str]  # its name for each, by this year's
    year: int
    run_id: str
    base_years: Mapping[str | None, int]  # by attribute, and None for the abilities; by default, its year
    borderline_marks: float | None
    was_refitted: bool = False
    was_exported: bool = False

    @classmethod
    def of(
        cls, run: LinkableRun, anchors: Mapping[str, str], progress: ProgressCallback, is_free: bool = False
    ) -> Self:
        """`is_free`: the later year states no hierarchy and no reduced model, so the earlier one's lapse."""
        stored = run.derive(linkable)
        calibration = _refitted(stored, run.method, is_free, progress) if stored.fit else stored
        return cls(
            calibration,
            run.read(LEVEL_CUTS)["theta_from"].to_numpy(),
            run.boundaries,
            anchors,
            run.year,
            run.calibration_id,
            dict(run.read(STANDARDS).select("attribute", "base_year").rows()),
            run.derive(_borderline),
            calibration is not stored,
        )


def _borderline(marks: Annotated[float | None, BORDERLINE] = None) -> float | None:
    return marks


def exported_standard(
    exported: Annotated[ExportedPaper, EXPORTED], models: Annotated[bytes, EXPORTED_MODELS], patterns: Pooled
) -> Standard:
    """An exported calibration is of the same paper, so every item of the same name is an anchor."""
    posterior, ability = load_calibration(BytesIO(models))
    return Standard(
        Calibration(None, posterior, ability),
        np.array(exported.cuts),
        np.array(exported.boundaries),
        {item: item for item in patterns.items if item in ability.items},
        exported.year,
        exported.run_id,
        dict(exported.base_years),
        posterior.borderline_marks if posterior else None,
        was_exported=True,
    )


def standard(
    earlier: EarlierYears,
    patterns: Pooled,
    declared: Annotated[pl.DataFrame, DECLARED_ANCHORS],
    year: ExamYear,
    progress: ReportProgress,
    exported: Annotated[Standard | None, exported_standard] = None,
    discrete: Annotated[Posterior | None, DRAWN] = None,
) -> Standard | None:
    """The calibration that was given, or else the latest earlier year that shares anchors with this one."""
    if exported:
        return exported
    for run in (LinkableRun(each.folder) for each in earlier):
        with naming_damage(run.folder.path):
            if anchors := shared_anchors(run.paper, ItemLabels.of(year, patterns.items, declared)):
                return Standard.of(run, anchors, progress, bool(discrete and may_be_graded(discrete.fit)))
    return None


def own_calibration(
    patterns: Pooled,
    sampling: SurveyDesign,
    ability: Annotated[Fit2PL, OWN_ABILITY],
    posterior: Annotated[Posterior | None, DRAWN] = None,
) -> Calibration:
    return Calibration(patterns, posterior, ability, sampling=sampling)


TheStandard = Annotated[Standard | None, standard]
OwnCalibration = Annotated[Calibration, own_calibration]
BorderlineMarks = Annotated[float | None, Setting("models.borderline_marks")]


@step("Linking the year to an earlier one", LINK, HAD_VERDICTS, BORDERLINE, STANDARDS, METHOD)
def link_year(
    standard: TheStandard,
    own: OwnCalibration,
    drift: Annotated[float, Setting("linking.drift")],
    marks: BorderlineMarks,
    year: ExamYear,
) -> Outputs:
    """A board that states another borderline than the standard's sets a new standard for the skills."""
    link = None
    if standard and own.fit and standard.calibration.fit and marks not in (None, standard.borderline_marks):
        if standard.was_exported:
            raise Refusal("The calibration has another standard of mastery. Remove `borderline_marks`.")
        link = link_cohorts(replace(standard.calibration, fit=None), own, standard.anchors, drift)
        shared = [name for name in own.attributes if name in standard.calibration.attributes]
        link = replace(
            link, attributes=unlinked(shared, reason("linking.new_borderline", marks=marks)).attributes
        )
        yield note("linking.new_borderline", "standard", marks=marks)
    elif standard:
        link = link_cohorts(standard.calibration, own, standard.anchors, drift)
    linked: set[str | None] = {each.attribute for each in link.determined} if link else set()
    linked |= {None} if link and link.scale else set()
    if standard and standard.was_exported and not linked:
        raise Refusal(
            "These answers do not fit the calibration: most of its items behave otherwise here, or need "
            "other skills. Check that it is of this paper, or ingest without it."
        )
    alone = {"base_year": year, "standard_year": None, "standard_run_id": None}
    rows = [
        {"attribute": name} | (_source(standard, name) if standard and name in linked else alone)
        for name in (None, *own.attributes)
    ]
    yield LINK, link if linked else None
    yield HAD_VERDICTS, _had_verdicts(standard.calibration, own) if standard and linked else None
    yield BORDERLINE, marks or (standard.borderline_marks if standard and linked else None)
    yield STANDARDS, rows
    yield METHOD, CURRENT_METHOD
    if standard and not linked:
        yield warning("linking.own_scale", "standard", year=year, earlier=standard.year)
    elif standard and standard.was_refitted:
        yield note("linking.refitted", "standard", earlier=standard.year)


def _had_verdicts(before: Calibration, own: Calibration) -> bool | None:
    shared = set(before.attributes) & set(own.attributes)
    return bool(shared & before.determined) if shared else None


def _source(standard: Standard, attribute: str | None) -> dict[str, object]:
    base = standard.base_years.get(attribute, standard.year)
    return {"base_year": base, "standard_year": standard.year, "standard_run_id": standard.run_id}


def _refitted(stored: Calibration, method: int, is_free: bool, progress: ProgressCallback) -> Calibration:
    """A standard as today's method would fit it to the same answers and Q-matrix, if that is otherwise.

    Graded skills get the cuts that leave its published mastery. Method 1 stored no posterior and no evidence.
    """
    students, discrete, fit = stored.students, stored.posterior, stored.posterior.fit
    if method == 1 or (is_free and not may_be_graded(fit)):
        states = None if is_free else fit.states
        saturated = specified(students.patterns, fit.qmatrix, states=states, structure=fit.structure)
        discrete = draw_discrete(students, saturated, progress=progress)
    elif method >= CURRENT_METHOD or not stored.determined:
        return stored
    posterior = diagnosing(students, discrete, mastery=fit.mastery, progress=progress)
    if method == 1:
        ability = draw_unidimensional(students, fit.required, progress=progress)
        return replace(stored, fit=with_evidence(students, posterior, ability)[0], mastery_range=None)
    if posterior.mastery_model == "discrete":
        return stored
    return replace(stored, fit=replace(posterior, is_determined=stored.posterior.is_determined))
