"""Tests whether the answers show distinct skills, only one ability, or neither."""

from dataclasses import replace
from typing import Annotated

import numpy as np
import polars as pl

from cdm_engine import Posterior, SkillEvidence, skill_evidence
from cdm_engine.data.survey import Sampled
from cdm_engine.findings import note, warning
from cdm_engine.inference.graded_sampling import draw_unidimensional
from cdm_engine.kernel.averaging import Draws
from cdm_engine.learning import guarding_p_value
from cdm_engine.storage import draws_arrays, draws_from
from tasks.analysis.models.fits import CHOSEN, POSTERIOR, ModelSeed
from tasks.analysis.models.linked_runs import HAD_VERDICTS
from tasks.intake.sample import Students
from tasks.intake.scores import AnalysedQMatrix
from tasks.runtime.steps import Outputs, ReportProgress, archive, step
from warehouse.schema.diagnoses import ATTRIBUTE_CORRELATIONS, SKILL_EVIDENCE

SHOWN = {"distinct skills": "skills", "one ability": "one_ability", "none": "nothing"}
UNIDIMENSIONAL = archive("unidimensional", draws_arrays, draws_from)


@step("Fitting the model of one ability", UNIDIMENSIONAL)
def fit_one_ability(
    students: Students, qmatrix: AnalysedQMatrix, seed: ModelSeed, progress: ReportProgress
) -> Outputs:
    required = qmatrix.step_rows(students.patterns.categories)
    yield UNIDIMENSIONAL, draw_unidimensional(students, required, seed, progress)


@step("Weighing the evidence for the skills", POSTERIOR, SKILL_EVIDENCE, ATTRIBUTE_CORRELATIONS)
def weigh_skills(
    students: Students,
    chosen: Annotated[Posterior, CHOSEN],
    unidimensional: Annotated[Draws, UNIDIMENSIONAL],
    had_verdicts: Annotated[bool | None, HAD_VERDICTS],
    seed: ModelSeed,
) -> Outputs:
    """Gives the posterior that diagnoses. A linked year leans to what its standard showed."""
    posterior, evidence = with_evidence(students, chosen, unidimensional, seed, had_verdicts)
    standard = {"mastery_model": posterior.mastery_model, "borderline_marks": posterior.borderline_marks}
    yield POSTERIOR, posterior
    yield SKILL_EVIDENCE, [_evidence_row(evidence) | standard]
    yield ATTRIBUTE_CORRELATIONS, _correlations(posterior.fit.qmatrix.attributes, evidence)
    if evidence.is_mixed:
        yield note("skills.mixed", "skills")
    if evidence.shown == "none":
        yield warning("answers.show_nothing", "skills")
    elif not evidence.skills_are_distinct:
        yield warning("skills.not_distinct", "skills")
    elif not posterior.fit.converged:
        yield warning("estimation.unmixed", "posterior")


def with_evidence(
    students: Sampled,
    chosen: Posterior,
    unidimensional: Draws,
    seed: int = 0,
    had_verdicts: bool | None = None,
) -> tuple[Posterior, SkillEvidence]:
    """The posterior, with no attribute determined unless the skills are distinct, and the evidence."""
    evidence = skill_evidence(
        students.patterns,
        chosen,
        sampling=students.sampling,
        seed=seed,
        one_ability_p=guarding_p_value(students.patterns, seed),
        unidimensional=unidimensional,
    )
    if had_verdicts is not None:
        evidence = evidence.after(had_verdicts)
    return replace(chosen, is_determined=chosen.is_determined & evidence.skills_are_distinct), evidence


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
        "found_by": evidence.found_by,
    }


def _correlations(attributes: tuple[str, ...], evidence: SkillEvidence) -> pl.DataFrame:
    names, pairs = np.array(attributes), np.triu_indices(len(attributes), 1)
    columns = {
        "attribute": names[pairs[0]],
        "other_attribute": names[pairs[1]],
        "correlation": evidence.correlations[pairs],
    }
    return pl.DataFrame(columns, nan_to_null=True)
