"""Scores rows of answers. Nothing is fitted, and no row's result depends on the others."""

from typing import Annotated

import numpy as np
import polars as pl

import cdm_engine
from cdm_engine import Classification, Patterns
from cdm_engine.hierarchy import consistency
from cdm_engine.irt import Abilities
from cdm_engine.pathways import Progression, cluster
from cdm_engine.states import state_labels
from tasks.intake.scores import Pooled
from tasks.runtime.steps import Outputs, step
from tasks.scoring.calibration import Calibration, calibration
from tasks.scoring.mastery import mastery_rows
from warehouse.schema.ahm import PATTERN_AHM, PATTERN_HCI
from warehouse.schema.diagnoses import PATTERN_MASTERY, PATTERN_STATES
from warehouse.schema.levels import PATTERN_LEVELS


@step("Classifying the students", PATTERN_STATES, PATTERN_MASTERY, PATTERN_LEVELS, PATTERN_HCI, PATTERN_AHM)
def score(calibration: Annotated[Calibration, calibration], responses: Pooled) -> Outputs:
    fit = calibration.fit
    diagnosis, abilities = cdm_engine.classify(responses, fit), calibration.ability.abilities(responses)
    states = {
        "pattern": np.arange(len(responses.index)),
        "state": pl.Series(state_labels(fit.states)).gather(diagnosis.state),
        "state_probability": diagnosis.probability,
        "total_score": (responses.answers == 1).sum(axis=1)[responses.index],
        "theta": abilities.theta,
        "theta_se": abilities.standard_error,
    }
    yield PATTERN_STATES, states
    yield PATTERN_MASTERY, mastery_rows(fit.qmatrix.attributes, diagnosis.mastery)
    yield PATTERN_LEVELS, _placements(calibration.levels, diagnosis, abilities)
    yield from _by_hierarchy(calibration, responses)


def _placements(levels: Progression, diagnosis: Classification, abilities: Abilities) -> dict[str, object]:
    clusters = cluster(levels.network, diagnosis.state, diagnosis.mastery)
    return {
        "pattern": np.arange(len(clusters)),
        "cluster": pl.Series(state_labels(levels.network.states)).gather(clusters),
        "level": levels.level_of(levels.theta[clusters]),
        "ability_level": levels.level_of(abilities.theta),
        "ability_level_probability": levels.level_probability(*abilities),
    }


def _by_hierarchy(calibration: Calibration, responses: Patterns) -> Outputs:
    hierarchy, network = calibration.hierarchy, calibration.network
    if hierarchy is None or network is None:
        yield from ((PATTERN_HCI, []), (PATTERN_AHM, []))
        return
    observed = consistency(responses, calibration.fit.qmatrix, hierarchy)
    rows = pl.DataFrame(
        {"hci": observed.pooled_hci, "comparisons": observed.comparisons, "misfits": observed.misfits},
        nan_to_null=True,
    )
    yield PATTERN_HCI, rows[responses.index].with_row_index("pattern")
    yield PATTERN_AHM, mastery_rows(hierarchy.attributes, network.probabilities(responses))
