"""Fits the models that score students, the posterior and the 2PL, and puts both on the year's standard."""

from typing import Annotated, Any

import numpy as np
import polars as pl

import cdm_engine
from cdm_engine import Fit, fit_posterior
from cdm_engine.findings import warning
from cdm_engine.linking import abilities_on_standard, on_standard
from cdm_engine.model.structure import Structure
from tasks.analysis.models.candidates import SelectedFit
from tasks.analysis.models.evidence import OWN_EVIDENCE
from tasks.analysis.models.fits import ABILITY, ASSUMED, DRAWN, OWN_ABILITY, POSTERIOR, SATURATED
from tasks.analysis.models.parameters import convergence_findings, fit_row
from tasks.analysis.models.standard import OwnCalibration, TheLink, TheStandard
from tasks.intake.hierarchy import PermittedStates
from tasks.intake.sample import SurveyDesign
from tasks.intake.scores import AnalysedQMatrix, Pooled
from tasks.runtime.steps import Outputs, ReportProgress, Setting, step
from tasks.study import Study
from warehouse.schema.diagnoses import SKILL_EVIDENCE
from warehouse.schema.models import ABILITY_FIT, ABILITY_ITEMS, DIAGNOSTIC_FIT


def _allows_only_reduced_models(study: Study) -> bool:
    return not {SATURATED, "LCDM", "mixed"} & set(study.models.candidates)


@step("Taking the selected model as the study's assumption", ASSUMED, when=_allows_only_reduced_models)
def assume_model(selected: SelectedFit) -> Outputs:
    yield ASSUMED, selected


@step("Drawing from the posterior", DRAWN)
def draw_posterior(
    patterns: Pooled,
    qmatrix: AnalysedQMatrix,
    states: PermittedStates,
    sampling: SurveyDesign,
    structure: Annotated[Structure, Setting("models.structure")],
    draws: Annotated[int, Setting("pathways.resamples")],
    seed: Annotated[int, Setting("models.seed")],
    progress: ReportProgress,
    assumed: Annotated[Fit | None, ASSUMED] = None,
) -> Outputs:
    model = assumed.model if assumed else SATURATED
    posterior = fit_posterior(
        patterns,
        qmatrix,
        model,
        sampling=sampling,
        states=states,
        structure=structure,
        draws=draws,
        seed=seed,
        progress=progress,
    )
    yield DRAWN, posterior


@step("Setting the standard of mastery", POSTERIOR, DIAGNOSTIC_FIT, SKILL_EVIDENCE)
def set_mastery_standard(
    own: OwnCalibration,
    evidence: Annotated[dict[str, Any], OWN_EVIDENCE],
    standard: TheStandard,
    link: TheLink,
    assumed: Annotated[Fit | None, ASSUMED] = None,
) -> Outputs:
    """Gives the posterior that diagnoses.

    A linked year inherits its standard's evidence that the skills are distinct.
    """
    posterior = on_standard(standard.calibration, own, link) if standard and link else own.posterior
    if posterior.is_determined.any():
        evidence = evidence | {"skills_are_distinct": True, "answers_show": "skills"}
    yield POSTERIOR, posterior
    yield DIAGNOSTIC_FIT, [fit_row(posterior.fit) | {"model": assumed.model if assumed else SATURATED}]
    yield SKILL_EVIDENCE, [evidence]
    if evidence["answers_show"] == "nothing":
        yield warning("answers.show_nothing", "skills")
    elif not evidence["skills_are_distinct"]:
        yield warning("skills.not_distinct", "skills")
    elif not posterior.fit.converged:
        yield warning("estimation.unmixed", "posterior")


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
