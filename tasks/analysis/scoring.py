"""Scores response patterns with fitted models, in an ingest, an amendment or a classroom.

Nothing is fitted here, and no pattern's result depends on the others.
"""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import polars as pl

from cdm_engine import Fit2PL, Patterns, Posterior
from cdm_engine.arrays import FloatArray, IntArray
from cdm_engine.classification import Classification, classify
from cdm_engine.data.states import state_labels
from cdm_engine.hierarchy import Hierarchy, NeuralNetwork, consistency
from cdm_engine.pathways import Progression, cluster, level_of, level_probability
from cdm_engine.verdicts import judge
from tasks.analysis.hierarchy.method import stored_network
from tasks.analysis.models.fits import AbilityFit, Diagnosis
from tasks.analysis.models.mastery import Census, cohort_census
from tasks.analysis.pathways.levels import Cuts, Levels
from tasks.analysis.pathways.profiles import is_clear_order
from tasks.analysis.verdicts import listed, mastery_rows, named
from tasks.intake.hierarchy import HierarchyIfStated
from tasks.intake.scores import CohortMarks
from tasks.runtime.steps import Outputs, step
from warehouse.schema import Table
from warehouse.schema.ahm import PATTERN_AHM, PATTERN_HCI
from warehouse.schema.diagnoses import PATTERN_MASTERY, PATTERN_STATES
from warehouse.schema.levels import PATTERN_LEVELS
from warehouse.schema.pathways import LEARNING_ORDER


@dataclass(frozen=True, eq=False)
class SkillModels:
    """The models that diagnose attributes. A run has them only if it has a Q-matrix."""

    posterior: Posterior
    order: IntArray  # the determined attributes, as they are learnt
    order_is_clear: bool
    progression: Progression
    hierarchy: Hierarchy | None
    network: NeuralNetwork | None  # with a hierarchy


@dataclass(frozen=True, eq=False)
class ScoringModels:
    """All that is needed to score a script as its cohort was scored."""

    ability: Fit2PL
    cuts: FloatArray  # between the levels, on the ability scale
    boundaries: FloatArray  # the same on the total score, if the levels are grades; else empty
    skills: SkillModels | None


def skills(
    posterior: Diagnosis,
    order: Annotated[pl.DataFrame, LEARNING_ORDER],
    progression: Levels,
    hierarchy: HierarchyIfStated = None,
    network: Annotated[NeuralNetwork | None, stored_network] = None,
) -> SkillModels:
    learnt = order.drop_nulls("place").sort("place")
    positions = np.array([posterior.fit.qmatrix.attributes.index(name) for name in learnt["attribute"]], int)
    is_clear = is_clear_order(learnt["support"].to_list())
    return SkillModels(posterior, positions, is_clear, progression, hierarchy, network)


def calibration(
    ability: AbilityFit, cuts: Cuts, skills: Annotated[SkillModels | None, skills] = None
) -> ScoringModels:
    return ScoringModels(
        ability, cuts["theta_from"].to_numpy(), cuts["score_from"].drop_nulls().to_numpy(), skills
    )


DIAGNOSIS = ("state", "state_probability", "is_misfit", "next_attribute", "splinter_skills", "cluster")


@step("Classifying the students", PATTERN_STATES, PATTERN_MASTERY, PATTERN_LEVELS, PATTERN_HCI, PATTERN_AHM)
def score(
    calibration: Annotated[ScoringModels, calibration],
    responses: CohortMarks,
    census: Annotated[Census | None, cohort_census] = None,
) -> Outputs:
    """A cohort's own patterns have already been classified, for its `census`."""
    ability, is_graded = calibration.ability, len(calibration.boundaries) > 0
    patterns, totals = responses.pooled(ability.items, ability.categories), responses.totals()
    theta, error = ability.abilities(patterns)
    level = (
        level_of(calibration.boundaries, totals.earned) if is_graded else level_of(calibration.cuts, theta)
    )
    rows = pl.DataFrame(
        {
            "total_score": totals.earned,
            "max_score": totals.possible,
            "theta": theta,
            "theta_se": error,
            "ability_level": level,
            "ability_level_probability": None
            if is_graded
            else level_probability(calibration.cuts, level, theta, error),
        }
    ).with_row_index("pattern")
    if calibration.skills:
        diagnosis = census.classification if census else classify(patterns, calibration.skills.posterior)
        rows = rows.with_columns(**(yield from _diagnose(calibration.skills, patterns, diagnosis)))
    else:
        rows = rows.with_columns(**dict.fromkeys(DIAGNOSIS))
        yield from ((table, []) for table in (PATTERN_MASTERY, PATTERN_HCI, PATTERN_AHM))
    if is_graded or not calibration.skills:
        rows = rows.with_columns(level="ability_level")
    for table in (PATTERN_STATES, PATTERN_LEVELS):
        yield table, rows.select(column.name for column in table.columns)


def _diagnose(
    skills: SkillModels, patterns: Patterns, diagnosis: Classification
) -> Generator[tuple[Table, Any], None, dict[str, pl.Series]]:
    """Yields the tables by attribute, and returns the columns by row."""
    qmatrix, levels = skills.posterior.fit.qmatrix, skills.progression
    names, is_tested, is_misfit = qmatrix.attributes, diagnosis.is_tested, diagnosis.is_misfit
    order = skills.order, skills.order_is_clear
    verdicts = judge(diagnosis.mastery, is_tested, is_misfit, *order)
    scores = {"skill_score": diagnosis.scores, "skill_score_error": diagnosis.score_errors}
    yield PATTERN_MASTERY, mastery_rows(names, diagnosis.mastery, verdicts.band, **scores)
    if skills.hierarchy and skills.network:
        observed = consistency(patterns, qmatrix, skills.hierarchy)
        outputs = skills.network.probabilities(patterns)
        columns = {
            "hci": observed.pooled_hci,
            "comparisons": observed.comparisons,
            "misfits": observed.misfits,
        }
        yield PATTERN_HCI, pl.DataFrame(columns, nan_to_null=True)[patterns.index].with_row_index("pattern")
        yield (
            PATTERN_AHM,
            mastery_rows(names, outputs, judge(outputs, is_tested, is_misfit, *order).band),
        )
    else:
        yield from ((PATTERN_HCI, []), (PATTERN_AHM, []))
    clusters = cluster(levels.network, diagnosis.state, diagnosis.mastery)
    labels = state_labels(levels.network.states)
    return {
        "state": named(labels, diagnosis.state),
        "state_probability": pl.Series(diagnosis.probability),
        "is_misfit": pl.Series(is_misfit),
        "next_attribute": named(names, verdicts.next_attribute),
        "splinter_skills": listed(names, verdicts.is_splinter),
        "cluster": named(labels, clusters),
        "level": pl.Series(levels.level_of(levels.theta[clusters])),
    }
