"""Fits the models that score students, the posterior and the 2PL, and puts both on the year's standard."""

from typing import Annotated

import numpy as np
import polars as pl

import cdm_engine
from cdm_engine import Fit
from cdm_engine.findings import note
from cdm_engine.inference.cuts import UnreachableStandard
from cdm_engine.inference.diagnosis import diagnosing, may_be_graded, specified
from cdm_engine.inference.graded_sampling import draw_graded
from cdm_engine.inference.sampling import draw_discrete
from cdm_engine.linking import abilities_on_standard, on_standard
from cdm_engine.model.graded import GradedDraws
from cdm_engine.model.structure import Structure
from tasks.analysis.models.candidates import SelectedFit
from tasks.analysis.models.fits import (
    ABILITY,
    ASSUMED,
    CHOSEN,
    DRAWN,
    GRADED,
    OWN_ABILITY,
    SATURATED,
    Discrete,
    ModelSeed,
)
from tasks.analysis.models.linked_runs import TheLink
from tasks.analysis.models.parameters import convergence_findings, fit_row
from tasks.analysis.models.qmatrix import ReviewedQMatrix
from tasks.analysis.models.standard import BorderlineMarks, OwnCalibration, TheStandard
from tasks.intake.hierarchy import PermittedStates
from tasks.intake.sample import Students
from tasks.intake.scores import Pooled
from tasks.intake.years import EarlierYears
from tasks.runtime.steps import Outputs, ReportProgress, Setting, step
from tasks.study import Study
from warehouse.errors import Refusal
from warehouse.schema.models import ABILITY_FIT, ABILITY_ITEMS, DIAGNOSTIC_FIT

NOT_GRADED = (
    "`borderline_marks` places a cut on skills that are held by degrees, but a hierarchy or a reduced model "
    "says that students have a skill or lack it. Remove one of the two. If the borderline is an earlier "
    "year's, start a new standard with `base_year` under [linking]."
)


def _allows_only_reduced_models(study: Study) -> bool:
    return not {SATURATED, "LCDM", "mixed"} & set(study.models.candidates)


@step("Taking the selected model as the study's assumption", ASSUMED, when=_allows_only_reduced_models)
def assume_model(selected: SelectedFit) -> Outputs:
    yield ASSUMED, selected


def specification(
    patterns: Pooled,
    qmatrix: ReviewedQMatrix,
    states: PermittedStates,
    structure: Annotated[Structure, Setting("models.structure")],
    assumed: Annotated[Fit | None, ASSUMED] = None,
) -> Fit:
    model = assumed.model if assumed else SATURATED
    return specified(patterns, qmatrix, model, states=states, structure=structure)


Specification = Annotated[Fit, specification]


@step("Drawing from the discrete model's posterior", DRAWN)
def draw_posterior(
    students: Students,
    model: Specification,
    draws: Annotated[int, Setting("pathways.resamples")],
    seed: ModelSeed,
    progress: ReportProgress,
) -> Outputs:
    yield DRAWN, draw_discrete(students, model, draws, seed, progress)


@step("Drawing from the graded model's posterior", GRADED, when=lambda study: not study.calibration)
def draw_graded_posterior(
    students: Students, model: Specification, earlier: EarlierYears, seed: ModelSeed, progress: ReportProgress
) -> Outputs:
    """A year that may be linked waits for its standard, which is then the prior."""
    is_wanted = may_be_graded(model) and not earlier
    yield GRADED, draw_graded(students, model.required, seed, progress) if is_wanted else None


@step("Setting the standard of mastery", CHOSEN, DIAGNOSTIC_FIT)
def set_mastery_standard(
    own: OwnCalibration,
    discrete: Discrete,
    standard: TheStandard,
    link: TheLink,
    marks: BorderlineMarks,
    seed: ModelSeed,
    progress: ReportProgress,
    assumed: Annotated[Fit | None, ASSUMED] = None,
    graded: Annotated[GradedDraws | None, GRADED] = None,
) -> Outputs:
    """A linked year keeps its standard's model. Any other chooses between the graded and the discrete one."""
    marks = marks or (standard.borderline_marks if standard and link else None)
    if marks and not may_be_graded(discrete.fit):
        raise Refusal(NOT_GRADED)
    try:
        if standard and link and link.determined:
            posterior = on_standard(standard.calibration, own, link, seed, progress)
        else:
            posterior = diagnosing(own.students, discrete, marks, seed, progress, graded)
    except UnreachableStandard as error:
        raise Refusal(f"{error} Set `borderline_marks` under [models] within that range.") from None
    if kept := [item for item in posterior.fit.qmatrix.mended if item not in discrete.fit.qmatrix.mended]:
        yield note("qmatrix.mended_earlier", "Q-matrix", items=kept)
    yield CHOSEN, posterior
    yield DIAGNOSTIC_FIT, [fit_row(posterior.fit) | {"model": assumed.model if assumed else SATURATED}]


@step("Fitting the 2PL", OWN_ABILITY, ABILITY_FIT)
def fit_ability(
    patterns: Pooled, limit: Annotated[int, Setting("models.max_steps")], progress: ReportProgress
) -> Outputs:
    fit = cdm_engine.fit_2pl(patterns, max_steps=limit, progress=progress)
    yield OWN_ABILITY, fit
    yield ABILITY_FIT, [fit_row(fit)]
    yield from convergence_findings({"2PL": fit})


@step("Setting the ability scale", ABILITY, ABILITY_ITEMS)
def set_ability_scale(patterns: Pooled, own: OwnCalibration, standard: TheStandard, link: TheLink) -> Outputs:
    fit = abilities_on_standard(standard.calibration, own, link) if standard and link else own.abilities
    steps, varies = fit.item_steps, patterns.totals.all(axis=0)
    columns = {
        "item": np.array(fit.items)[steps.owners],
        "step": steps.numbers,
        "discrimination": np.where(varies, fit.discrimination[steps.owners], np.nan),
        "difficulty": np.where(varies, fit.difficulty, np.nan),
    }
    yield ABILITY, fit
    yield ABILITY_ITEMS, pl.DataFrame(columns, nan_to_null=True)
