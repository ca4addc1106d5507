"""Cuts the ability scale into levels, and places the states and the attributes in them.

The cuts are the board's, or else the standard's, or else they follow the number of attributes held.
"""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
import polars as pl
from scipy.special import ndtri

from cdm_engine import Fit2PL, Patterns, Posterior
from cdm_engine.arrays import FloatArray
from cdm_engine.findings import Finding, note, warning
from cdm_engine.pathways import Network, Progression, even_cuts, level_probability, progression
from tasks.analysis.models.fits import POSTERIOR, AbilityFit
from tasks.analysis.models.linked_runs import TheLink
from tasks.analysis.models.standard import TheStandard
from tasks.analysis.pathways.network import PathwayNetwork, StateCounts, pathway_network, state_counts
from tasks.intake.scores import CohortMarks, Marks, Pooled
from tasks.runtime.steps import Outputs, Setting, step
from tasks.study.sections import LevelSettings
from warehouse.schema.design import ATTRIBUTES
from warehouse.schema.diagnoses import ATTRIBUTE_MASTERY, PATTERN_STATES
from warehouse.schema.levels import (
    ATTRIBUTE_LEVELS,
    EQUATED_BOUNDARIES,
    LEVEL_CUTS,
    LEVELS,
    PATTERN_LEVELS,
    PROGRESSION_LEVELS,
)


@step("Cutting the ability scale into levels", LEVEL_CUTS)
def cut_levels(
    marks: CohortMarks,
    patterns: Pooled,
    ability: AbilityFit,
    cuts: Annotated[tuple[float, ...], Setting("levels.cuts")],
    stated: Annotated[tuple[float, ...], Setting("levels.boundaries")],
    equated: Annotated[pl.DataFrame, EQUATED_BOUNDARIES],
    n_levels: Annotated[int, Setting("levels.n_levels")],
    standard: TheStandard,
    link: TheLink,
    network: Annotated[Network | None, pathway_network] = None,
    counts: Annotated[pl.DataFrame | None, state_counts] = None,
    posterior: Annotated[Posterior | None, POSTERIOR] = None,
) -> Outputs:
    if boundaries := stated or tuple(equated["score_from"]):
        theta = np.interp(boundaries, _true_scores(marks, patterns, ability), ability.nodes)
    elif cuts:
        theta = np.array(cuts)
    elif standard and link and link.scale:
        theta = standard.cuts
    elif network and counts is not None and posterior and posterior.is_determined.any():
        theta = even_cuts(network, counts["theta"], n_levels)
    else:  # equal shares of the cohort
        theta = ndtri(np.arange(1, n_levels) / n_levels)
    scores = boundaries or [None] * len(theta)
    yield LEVEL_CUTS, {"level": np.arange(len(theta)) + 2, "theta_from": theta, "score_from": scores}


def _true_scores(marks: Marks, patterns: Patterns, ability: Fit2PL) -> FloatArray:
    """(nodes,): Lord's test characteristic curve, the total to expect at each ability.

    A category is worth its students' mean mark, and an item counts by the share who were given it. Items
    outside the model are taken to rise in proportion.
    """
    category_marks = []
    for item, answers in zip(patterns.items, patterns.answers.T, strict=True):
        category, count = answers[patterns.index], patterns.categories[item].n_steps + 1
        is_given = category >= 0
        weights, earned = marks.weights[is_given], marks.of(item)[is_given]
        sizes, sums = (np.bincount(category[is_given], each, count) for each in (weights, weights * earned))
        category_marks.append(sums / np.maximum(sizes, 1e-12) * weights.sum() / marks.weights.sum())
    curve = np.concatenate(category_marks) @ ability.item_steps.per_category(ability.success)
    scaled: FloatArray = (
        curve * np.average(marks.totals().earned, weights=marks.weights) / (curve @ ability.shares)
    )
    return np.maximum.accumulate(scaled)


Cuts = Annotated[pl.DataFrame, LEVEL_CUTS]


def state_levels(network: PathwayNetwork, counts: StateCounts, cuts: Cuts) -> Progression:
    return progression(network, counts["theta"], cuts["theta_from"].to_list())


def weighted_placements(placed: Annotated[pl.DataFrame, PATTERN_LEVELS], marks: CohortMarks) -> pl.DataFrame:
    return placed.with_columns(weight=marks.weights)


Levels = Annotated[Progression, state_levels]
Placements = Annotated[pl.DataFrame, weighted_placements]


@step("Placing the states and attributes in the levels", ATTRIBUTE_LEVELS, PROGRESSION_LEVELS)
def place_states(
    levels: Levels,
    counts: StateCounts,
    placed: Placements,
    cuts: Cuts,
    attributes: Annotated[pl.DataFrame, ATTRIBUTES],
    mastery: Annotated[pl.DataFrame, ATTRIBUTE_MASTERY],
    n_levels: Annotated[int, Setting("levels.n_levels")],
) -> Outputs:
    attributes = _place_attributes(attributes, mastery["is_determined"], levels)
    yield ATTRIBUTE_LEVELS, attributes
    yield PROGRESSION_LEVELS, _place_states(counts, levels, placed)
    if mastery["is_determined"].any():
        are_grades = cuts["score_from"].count()  # a grade need not contain a frequent state
        yield from _findings(0 if are_grades else n_levels, levels, attributes)


@step("Describing the levels", LEVELS)
def describe_levels(
    cuts: Cuts,
    placed: Placements,
    settings: Annotated[LevelSettings, Setting("levels")],
    states: Annotated[pl.DataFrame, PATTERN_STATES],
    attributes: Annotated[pl.DataFrame | None, ATTRIBUTE_LEVELS] = None,
) -> Outputs:
    columns = (cuts["theta_from"], placed["ability_level"], states["theta"], states["theta_se"])
    placed = placed.with_columns(chance=level_probability(*(each.to_numpy() for each in columns)))
    yield LEVELS, [_level(settings, cuts, level, placed, attributes) for level in range(1, cuts.height + 2)]


def _place_attributes(
    attributes: pl.DataFrame, is_determined: pl.Series, levels: Progression
) -> pl.DataFrame:
    level = pl.when(is_determined).then(pl.Series(levels.attribute_levels))
    rows = attributes.select("attribute", "standard_level", level=level)
    rows = rows.with_columns(differs=pl.col("level") != pl.col("standard_level"))
    return rows[levels.network.order].with_row_index("step", offset=1)


def _place_states(counts: pl.DataFrame, levels: Progression, placed: pl.DataFrame) -> pl.DataFrame:
    clustered = placed.group_by(state="cluster").agg(cluster_students=pl.sum("weight"))
    frequent = counts.with_columns(level=levels.level_of(levels.theta)).filter(levels.network.is_frequent)
    return frequent.join(clustered, "state", "left").fill_null(0).sort("theta", "state")


def _level(
    settings: LevelSettings,
    cuts: pl.DataFrame,
    level: int,
    placed: pl.DataFrame,
    attributes: pl.DataFrame | None,
) -> dict[str, object]:
    """One row of `levels`. The study's names are used only if there are as many as there are levels."""
    bounds = [None, *cuts["theta_from"], None]
    is_named = cuts.height + 1 == settings.n_levels
    gained = [] if attributes is None else attributes.filter(level=level)["attribute"].to_list()
    able = placed.filter(ability_level=level)
    students = able["weight"].sum()
    return {
        "level": level,
        "name": settings.names[level - 1] if settings.names and is_named else f"Level {level}",
        "descriptor": settings.descriptors[level - 1] if settings.descriptors and is_named else None,
        "theta_from": bounds[level - 1],
        "theta_to": bounds[level],
        "attributes": ", ".join(gained) or None,
        "score_from": [None, *cuts["score_from"]][level - 1],
        "students": placed.filter(level=level)["weight"].sum(),
        "ability_students": students,
        "accuracy": np.average(able["chance"], weights=able["weight"]) if students else None,
    }


def _findings(wanted: int, levels: Progression, attributes: pl.DataFrame) -> Iterator[Finding]:
    if (filled := len(set(levels.level_of(levels.theta[levels.network.is_frequent])))) < wanted:
        yield warning("levels.unfilled", "levels", filled=filled, wanted=wanted)
    if (np.diff(levels.path_levels) < 0).any():
        yield warning("levels.out_of_order", "levels")
    for name, level, standard in attributes.filter("differs")["attribute", "level", "standard_level"].rows():
        yield note("levels.differs", name, attribute=name, level=level, standard=standard)
