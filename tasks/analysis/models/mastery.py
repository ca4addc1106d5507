"""Describes each attribute, and estimates the cohort's share of each state and of each attribute."""

from itertools import compress
from typing import Annotated, NamedTuple

import numpy as np
import polars as pl

from cdm_engine import Posterior
from cdm_engine.arrays import FloatArray
from cdm_engine.classification import Classification, census
from cdm_engine.data.states import state_labels
from cdm_engine.design import AttributeDesign, check_design
from cdm_engine.findings import reason, warning
from cdm_engine.inference.review import incoherent
from cdm_engine.statistics.reliability import Reliability, tallied_reliability
from tasks.analysis.models.fits import AbilityFit, Diagnosis
from tasks.intake.hierarchy import PermittedStates
from tasks.intake.qmatrix import Descriptions
from tasks.intake.scores import AnalysedQMatrix, CohortMarks, Pooled
from tasks.runtime.steps import Outputs, step
from tasks.study.sections import AttributeSettings
from tasks.wording.findings import decode
from warehouse.readers.names import fold
from warehouse.schema.design import ATTRIBUTES
from warehouse.schema.diagnoses import ATTRIBUTE_MASTERY, SKILL_EVIDENCE, STATE_COUNTS


@step("Describing the attributes", ATTRIBUTES)
def describe_attributes(
    qmatrix: AnalysedQMatrix, states: PermittedStates, descriptions: Descriptions, posterior: Diagnosis
) -> Outputs:
    described = {fold(name): settings for name, settings in descriptions.items()}
    passages = _only_passages(posterior)
    apart = incoherent(posterior.fit.qmatrix)
    rows = [
        _row(design, described.get(fold(design.attribute), AttributeSettings()), design.attribute in passages)
        | {"position": place + 1, "is_determined": bool(posterior.is_determined[place])}
        | ({"limitation": [apart[design.attribute]]} if design.attribute in apart else {})
        for place, design in enumerate(check_design(qmatrix, states))
    ]
    yield ATTRIBUTES, rows
    if passages:
        yield warning("skills.only_passages", "skills", attributes=passages)


def _only_passages(posterior: Posterior) -> list[str]:
    qmatrix = posterior.fit.qmatrix
    return list(compress(qmatrix.attributes, posterior.fit.passages.coincide_with(qmatrix)))


def _row(design: AttributeDesign, settings: AttributeSettings, is_passage: bool) -> dict[str, object]:
    passage = [reason("skills.only_passages", attributes=[design.attribute])] if is_passage else []
    return settings.model_dump() | {
        "attribute": design.attribute,
        "name": settings.name or design.attribute,
        "items": design.items,
        "items_alone": design.items_alone,
        "never_without": ", ".join(design.never_without) or None,
        "limitation": [*passage, *design.findings],
    }


class Census(NamedTuple):
    """All that is read from the students' posteriors, which are too large to keep."""

    classification: Classification  # by row of `patterns`
    theta: FloatArray  # likewise
    expected_students: FloatArray  # by state
    mean_theta: FloatArray
    reliability: Reliability


def cohort_census(patterns: Pooled, posterior: Diagnosis, ability: AbilityFit) -> Census:
    theta = ability.abilities(patterns).theta
    classification, tally = census(patterns, posterior, theta)
    means, reliability = tally.means(posterior.fit.states), tallied_reliability(tally, posterior.fit)
    return Census(classification, theta, tally.students, means, reliability)


@step("Counting the students in each state", STATE_COUNTS)
def count_states(
    marks: CohortMarks, posterior: Diagnosis, found: Annotated[Census, cohort_census]
) -> Outputs:
    expected, state = found.expected_students, found.classification.state
    students, weight, theta_sum = (
        np.bincount(state, each, len(expected))
        for each in (marks.students, marks.weights, marks.weights * found.theta)
    )
    shares = posterior.cohort_shares(expected)
    columns = {
        "state": state_labels(posterior.fit.states),
        "share": shares,
        "expected_students": shares * expected.sum(),
        "map_students": students,
        "map_weight": weight,
        "theta": found.mean_theta,
        "map_theta": (pl.Series(theta_sum) / pl.Series(weight)).fill_nan(None),
    }
    yield STATE_COUNTS, columns


@step("Estimating the cohort's mastery", ATTRIBUTE_MASTERY)
def estimate_mastery(
    posterior: Diagnosis,
    counts: Annotated[pl.DataFrame, STATE_COUNTS],
    design: Annotated[pl.DataFrame, ATTRIBUTES],
    evidence: Annotated[pl.DataFrame, SKILL_EVIDENCE],
) -> Outputs:
    """A weakness of the Q-matrix becomes a warning only if its attribute is undetermined."""
    mastery, intervals = (counts["share"].to_numpy() @ posterior.fit.states).clip(0, 1), posterior.intervals()
    rows = design.select(
        "attribute",
        mastery=mastery,
        mastery_low=np.minimum(intervals.low, mastery),
        mastery_high=np.maximum(intervals.high, mastery),
        is_determined=posterior.is_determined,
        prior_part=posterior.prior_part,
    )
    yield ATTRIBUTE_MASTERY, rows
    apart = incoherent(posterior.fit.qmatrix)
    for row, limits in zip(rows.iter_rows(named=True), design["limitation_findings"], strict=True):
        name, is_open = row["attribute"], evidence["skills_are_distinct"].item() and not row["is_determined"]
        if name in apart:
            yield apart[name]
        elif is_open and name not in _only_passages(posterior):
            yield warning(
                "skills.undetermined", name, attribute=name, low=row["mastery_low"], high=row["mastery_high"]
            )
            yield from decode(limits or "[]")
