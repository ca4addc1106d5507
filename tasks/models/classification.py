"""Diagnoses every row of answers, and the cohort."""

import numpy as np
import polars as pl

import cdm_engine
from cdm_engine import Classification, Fit
from cdm_engine.arrays import FloatArray
from cdm_engine.classification import state_means
from cdm_engine.intervals import SETTLED, mastery_intervals
from cdm_engine.states import state_labels
from tasks.fits import stored_2pl, stored_fit
from tasks.groups.sampling import design_effects
from tasks.inputs import patterns
from tasks.mastery import write_mastery
from tasks.models.findings import interval_findings
from tasks.models.fitting import interval_fit
from tasks.run import Run
from tasks.steps import step
from warehouse.schema.design import ATTRIBUTES
from warehouse.schema.diagnoses import ATTRIBUTE_MASTERY, PATTERN_MASTERY, PATTERN_STATES, STATE_COUNTS


@step("Classifying the students")
def classify_students(run: Run) -> None:
    _write_states(run, stored_fit(run), *diagnose_patterns(run))


def diagnose_patterns(run: Run) -> tuple[Classification, FloatArray]:
    """Writes what the stored fits say about each row of answers. Returns that, with the abilities."""
    fit, pooled = stored_fit(run), patterns(run)
    diagnosis, abilities = cdm_engine.classify(pooled, fit), stored_2pl(run).abilities(pooled)
    run.write(
        PATTERN_STATES,
        {
            "pattern": np.arange(len(pooled.index)),
            "state": pl.Series(state_labels(fit.states)).gather(diagnosis.state),
            "state_probability": diagnosis.probability,
            "total_score": (pooled.answers == 1).sum(axis=1)[pooled.index],
            "theta": abilities.theta,
            "theta_se": abilities.standard_error,
        },
    )
    write_mastery(run, PATTERN_MASTERY, fit.qmatrix.attributes, diagnosis.mastery)
    return diagnosis, abilities.theta


@step("Finding the intervals for mastery")
def estimate_mastery(run: Run) -> None:
    fit, pooled = interval_fit(run), patterns(run)
    mastery = (run.read(STATE_COUNTS)["share"].to_numpy() @ fit.states).clip(0, 1)
    intervals = mastery_intervals(pooled, fit, design_effects=design_effects(run), progress=run.checkpoint)
    low, high = np.minimum(intervals.low, mastery), np.maximum(intervals.high, mastery)
    attributes, by_design = fit.qmatrix.attributes, run.read(ATTRIBUTES)["is_determined"].to_numpy()
    run.write(
        ATTRIBUTE_MASTERY,
        {
            "attribute": attributes,
            "mastery": mastery,
            "mastery_low": low,
            "mastery_high": high,
            "is_determined": by_design | (high - low <= SETTLED),
        },
    )
    run.note("mastery", interval_findings(attributes, intervals._replace(low=low, high=high)))


def _write_states(run: Run, fit: Fit, diagnosis: Classification, theta: FloatArray) -> None:
    pooled = patterns(run)
    expected, mean_theta = state_means(pooled, fit, theta)
    weights = pooled.weights[pooled.index]
    students, weight, theta_sum = (
        np.bincount(diagnosis.state, each, len(fit.states))
        for each in (pooled.counts[pooled.index], weights, weights * theta)
    )
    run.write(
        STATE_COUNTS,
        {
            "state": state_labels(fit.states),
            "share": expected / expected.sum(),
            "expected_students": expected,
            "map_students": students,
            "map_weight": weight,
            "theta": mean_theta,
            "map_theta": (pl.Series(theta_sum) / pl.Series(weight)).fill_nan(None),
        },
    )
