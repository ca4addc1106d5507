"""Draws the posterior that diagnoses the students, and asks whether the answers show the skills at all."""

import json
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
import polars as pl

from cdm_engine import Fit, SkillEvidence, fit_posterior, skill_evidence
from cdm_engine.estimation.structure import Structure
from cdm_engine.findings import note, warning
from cdm_engine.learning import found_attributes, one_ability_p_value
from cdm_engine.linking import on_standard
from tasks.intake.hierarchy import PermittedStates
from tasks.intake.sample import SurveyDesign
from tasks.intake.scores import AnalysedQMatrix, Pooled
from tasks.models.fits import ASSUMED, OWN_POSTERIOR, POSTERIOR, SATURATED
from tasks.models.fitting import SelectedFit
from tasks.models.parameters import fit_row
from tasks.models.standard import OwnCalibration, TheLink, TheStandard
from tasks.runtime.sources import Artifact, Progress, Setting
from tasks.runtime.steps import Outputs, step
from tasks.study import Study
from warehouse.schema.diagnoses import ATTRIBUTE_CORRELATIONS, SKILL_EVIDENCE
from warehouse.schema.models import DIAGNOSTIC_FIT

SHOWN = {"distinct skills": "skills", "one ability": "one_ability", "none": "nothing"}
OWN_EVIDENCE = Artifact[dict[str, Any]](
    "evidence.json", lambda row: json.dumps(row, default=float).encode(), json.loads
)


def _allows_only_reduced_models(study: Study) -> bool:
    return not {SATURATED, "LCDM", "mixed"} & set(study.models.candidates)


@step("Taking the selected model as the study's assumption", ASSUMED, when=_allows_only_reduced_models)
def assume_model(selected: SelectedFit) -> Outputs:
    yield ASSUMED, selected


@step("Drawing from the posterior", OWN_POSTERIOR, OWN_EVIDENCE, ATTRIBUTE_CORRELATIONS)
def draw_posterior(
    patterns: Pooled,
    qmatrix: AnalysedQMatrix,
    states: PermittedStates,
    sampling: SurveyDesign,
    structure: Annotated[Structure, Setting("models.structure")],
    draws: Annotated[int, Setting("pathways.resamples")],
    seed: Annotated[int, Setting("models.seed")],
    progress: Progress,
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
    found = found_attributes(qmatrix)
    least_p = one_ability_p_value(patterns, seed) if found else 0.0
    evidence = skill_evidence(
        patterns, posterior, sampling=sampling, seed=seed, least_p=least_p, progress=progress
    )
    yield (
        OWN_POSTERIOR,
        replace(posterior, is_determined=posterior.is_determined & evidence.skills_are_distinct),
    )
    yield OWN_EVIDENCE, _evidence_row(evidence)
    yield ATTRIBUTE_CORRELATIONS, _correlations(qmatrix.attributes, evidence)
    if found:
        yield note("skills.found_by_model", "skills", attributes=found)


@step("Setting the standard of mastery", POSTERIOR, DIAGNOSTIC_FIT, SKILL_EVIDENCE)
def set_mastery_standard(
    own: OwnCalibration,
    evidence: Annotated[dict[str, Any], OWN_EVIDENCE],
    standard: TheStandard,
    link: TheLink,
    assumed: Annotated[Fit | None, ASSUMED] = None,
) -> Outputs:
    """Skills that the standard's cohort showed need not be shown again on the same questions."""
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


def _evidence_row(evidence: SkillEvidence) -> dict[str, object]:
    names = (
        "p_value",
        "association",
        "held_out_skills",
        "held_out_ability",
        "gain_error",
    )
    figures = {name: getattr(evidence, name) for name in names}
    return {name: None if value != value else value for name, value in figures.items()} | {
        "skills_are_distinct": bool(evidence.skills_are_distinct),
        "answers_show": SHOWN[evidence.shown],
    }


def _correlations(attributes: tuple[str, ...], evidence: SkillEvidence) -> pl.DataFrame:
    names, pairs = np.array(attributes), np.triu_indices(len(attributes), 1)
    columns = {
        "attribute": names[pairs[0]],
        "other_attribute": names[pairs[1]],
        "correlation": evidence.correlations[pairs],
    }
    return pl.DataFrame(columns, nan_to_null=True)
