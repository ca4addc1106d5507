"""What the cohort has mastered: the share of each state, and of each attribute."""

from typing import Annotated

import numpy as np
import polars as pl

import cdm_engine
from cdm_engine import Fit
from cdm_engine.classification import state_means
from cdm_engine.inference.survey import design_effects
from cdm_engine.intervals import SETTLED, mastery_intervals
from cdm_engine.states import state_labels
from cdm_engine.statistics import oriented
from tasks.intake.sample import ComplexSample
from tasks.intake.scores import CohortMarks, Pooled
from tasks.models.findings import interval_findings
from tasks.models.fits import SATURATED, AbilityFit, Candidates, DiagnosticFit
from tasks.models.fitting import CandidateNames, ModelFitter
from tasks.runtime.sources import Progress
from tasks.runtime.steps import Outputs, step
from warehouse.schema.design import ATTRIBUTES
from warehouse.schema.diagnoses import ATTRIBUTE_MASTERY, STATE_COUNTS


@step("Counting the students in each state", STATE_COUNTS)
def count_states(marks: CohortMarks, patterns: Pooled, fit: DiagnosticFit, ability: AbilityFit) -> Outputs:
    state, theta = cdm_engine.classify(patterns, fit).state, ability.abilities(patterns).theta
    expected, mean_theta = state_means(patterns, fit, theta)
    students, weight, theta_sum = (
        np.bincount(state, each, len(fit.states))
        for each in (marks.students, marks.weights, marks.weights * theta)
    )
    columns = {
        "state": state_labels(fit.states),
        "share": expected / expected.sum(),
        "expected_students": expected,
        "map_students": students,
        "map_weight": weight,
        "theta": mean_theta,
        "map_theta": (pl.Series(theta_sum) / pl.Series(weight)).fill_nan(None),
    }
    yield STATE_COUNTS, columns


def interval_fit(
    fit: DiagnosticFit, candidates: Candidates, names: CandidateNames, fitter: ModelFitter
) -> Fit:
    """The monotone G-DINA, so that intervals do not rest on the selected model being the true one.

    A study that lists only reduced candidates has stated that assumption, and gets the diagnostic fit.
    """
    if fit.model in (SATURATED, "LCDM") or not {SATURATED, "LCDM", "mixed"} & set(names):
        return fit
    return fitter.fit(SATURATED, monotone=True, start=[fit, oriented(candidates[SATURATED])], starts=2)


def mastery_design_effects(patterns: Pooled, fit: DiagnosticFit, drawn: ComplexSample) -> np.ndarray:
    """(attributes,) for the cohort's mastery; 1 without weights or clusters."""
    if drawn is None:
        return np.ones(len(fit.qmatrix.attributes))
    return design_effects(
        cdm_engine.classify(patterns, fit).mastery[drawn.pattern], drawn.weights, drawn.clusters
    )


@step("Finding the intervals for mastery", ATTRIBUTE_MASTERY)
def estimate_mastery(
    patterns: Pooled,
    fit: Annotated[Fit, interval_fit],
    counts: Annotated[pl.DataFrame, STATE_COUNTS],
    design: Annotated[pl.DataFrame, ATTRIBUTES],
    effects: Annotated[np.ndarray, mastery_design_effects],
    progress: Progress,
) -> Outputs:
    mastery = (counts["share"].to_numpy() @ fit.states).clip(0, 1)
    intervals = mastery_intervals(patterns, fit, design_effects=effects, progress=progress)
    low, high = np.minimum(intervals.low, mastery), np.maximum(intervals.high, mastery)
    columns = {
        "attribute": fit.qmatrix.attributes,
        "mastery": mastery,
        "mastery_low": low,
        "mastery_high": high,
        "is_determined": design["is_determined"].to_numpy() | (high - low <= SETTLED),
    }
    yield ATTRIBUTE_MASTERY, columns
    yield from interval_findings(fit.qmatrix.attributes, intervals._replace(low=low, high=high))
