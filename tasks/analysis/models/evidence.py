"""Tests whether the answers show distinct skills, only one ability, or neither."""

import json
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
import polars as pl

from cdm_engine import Patterns, Posterior, SkillEvidence, skill_evidence
from cdm_engine.arrays import FloatArray
from cdm_engine.data.survey import Sampling
from cdm_engine.evidence.unidimensional import fit_unidimensional
from cdm_engine.learning import guarding_p_value
from tasks.analysis.models.fits import DRAWN, OWN_POSTERIOR
from tasks.intake.sample import SurveyDesign
from tasks.intake.scores import AnalysedQMatrix, Pooled
from tasks.runtime.steps import Artifact, Outputs, ReportProgress, Setting, archive, step
from warehouse.schema.diagnoses import ATTRIBUTE_CORRELATIONS

SHOWN = {"distinct skills": "skills", "one ability": "one_ability", "none": "nothing"}
OWN_EVIDENCE = Artifact[dict[str, Any]](
    "evidence.json", lambda row: json.dumps(row, default=float).encode(), json.loads
)
UNIDIMENSIONAL: Artifact[FloatArray] = archive(
    "unidimensional", lambda draws: {"draws": draws}, lambda arrays: arrays["draws"]
)

ModelSeed = Annotated[int, Setting("models.seed")]


@step("Fitting the unidimensional model", UNIDIMENSIONAL)
def draw_unidimensional(
    patterns: Pooled, _: AnalysedQMatrix, sampling: SurveyDesign, seed: ModelSeed, progress: ReportProgress
) -> Outputs:
    """The skills are compared with this model.

    The unused Q-matrix makes the step apply only where there is one.
    """
    yield UNIDIMENSIONAL, fit_unidimensional(patterns, sampling, seed, progress)


@step("Weighing the evidence for the skills", OWN_POSTERIOR, OWN_EVIDENCE, ATTRIBUTE_CORRELATIONS)
def weigh_skills(
    patterns: Pooled,
    drawn: Annotated[Posterior, DRAWN],
    unidimensional: Annotated[FloatArray, UNIDIMENSIONAL],
    sampling: SurveyDesign,
    seed: ModelSeed,
) -> Outputs:
    posterior, evidence = with_evidence(patterns, drawn, unidimensional, sampling, seed)
    yield OWN_POSTERIOR, posterior
    yield OWN_EVIDENCE, _evidence_row(evidence)
    yield ATTRIBUTE_CORRELATIONS, _correlations(posterior.fit.qmatrix.attributes, evidence)


def with_evidence(
    patterns: Patterns, drawn: Posterior, unidimensional: FloatArray, sampling: Sampling, seed: int = 0
) -> tuple[Posterior, SkillEvidence]:
    """The posterior, with no attribute determined unless the skills are distinct, and the evidence."""
    evidence = skill_evidence(
        patterns,
        drawn,
        sampling=sampling,
        seed=seed,
        one_ability_p=guarding_p_value(patterns, seed),
        unidimensional=unidimensional,
    )
    return replace(drawn, is_determined=drawn.is_determined & evidence.skills_are_distinct), evidence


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
