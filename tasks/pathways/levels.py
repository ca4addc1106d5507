"""Sets the progression levels, and places the states, the attributes and the students in them."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
import polars as pl

from cdm_engine.findings import Finding, note, warning
from cdm_engine.pathways import Progression, progression
from tasks.intake.scores import Pooled
from tasks.pathways.network import PathwayNetwork, StateCounts
from tasks.pathways.settings import LevelSettings
from tasks.runtime.sources import Setting
from tasks.runtime.steps import Outputs, step
from warehouse.schema.design import ATTRIBUTES
from warehouse.schema.levels import ATTRIBUTE_LEVELS, LEVELS, PATTERN_LEVELS, PROGRESSION_LEVELS


def cut_levels(
    network: PathwayNetwork,
    counts: StateCounts,
    cuts: Annotated[tuple[float, ...], Setting("levels.cuts")],
    n_levels: Annotated[int, Setting("levels.n_levels")],
) -> Progression:
    return progression(network, counts["theta"], cuts or None, n_levels)


Levels = Annotated[Progression, cut_levels]


@step("Setting the progression levels", ATTRIBUTE_LEVELS, PROGRESSION_LEVELS, LEVELS)
def set_levels(
    levels: Levels,
    counts: StateCounts,
    patterns: Pooled,
    placed: Annotated[pl.DataFrame, PATTERN_LEVELS],
    attributes: Annotated[pl.DataFrame, ATTRIBUTES],
    settings: Annotated[LevelSettings, Setting("levels")],
) -> Outputs:
    placed, attributes = (
        placed.with_columns(weight=patterns.weights[patterns.index]),
        _place_attributes(attributes, levels),
    )
    yield ATTRIBUTE_LEVELS, attributes
    yield PROGRESSION_LEVELS, _place_states(counts, levels, placed)
    yield LEVELS, [_level(settings, levels, n, placed, attributes) for n in range(1, len(levels.cuts) + 2)]
    yield from _findings(settings.n_levels, levels, attributes)


def _place_attributes(attributes: pl.DataFrame, levels: Progression) -> pl.DataFrame:
    rows = attributes.select("attribute", "standard_level", level=levels.attribute_levels)
    rows = rows.with_columns(differs=pl.col("level") != pl.col("standard_level"))
    return rows[levels.network.order].with_row_index("step", offset=1)


def _place_states(counts: pl.DataFrame, levels: Progression, placed: pl.DataFrame) -> pl.DataFrame:
    clustered = placed.group_by(state="cluster").agg(cluster_students=pl.sum("weight"))
    frequent = counts.with_columns(level=levels.level_of(levels.theta)).filter(levels.network.is_frequent)
    return frequent.join(clustered, "state", "left").fill_null(0).sort("theta", "state")


def _level(
    settings: LevelSettings, levels: Progression, level: int, placed: pl.DataFrame, attributes: pl.DataFrame
) -> dict[str, object]:
    """With fewer levels than the study names, nothing says which name is whose."""
    bounds = [None, *levels.cuts.tolist(), None]
    is_named = len(levels.cuts) + 1 == settings.n_levels
    able = placed.filter(ability_level=level)
    students = able["weight"].sum()
    return {
        "level": level,
        "name": settings.names[level - 1] if settings.names and is_named else f"Level {level}",
        "descriptor": settings.descriptors[level - 1] if settings.descriptors and is_named else None,
        "theta_from": bounds[level - 1],
        "theta_to": bounds[level],
        "attributes": ", ".join(attributes.filter(level=level)["attribute"]) or None,
        "students": placed.filter(level=level)["weight"].sum(),
        "ability_students": students,
        "accuracy": np.average(able["ability_level_probability"], weights=able["weight"])
        if students
        else None,
    }


def _findings(wanted: int, levels: Progression, attributes: pl.DataFrame) -> Iterator[Finding]:
    if (filled := len(set(levels.level_of(levels.theta[levels.network.is_frequent])))) < wanted:
        yield warning("levels.unfilled", "levels", filled=filled, wanted=wanted)
    if (np.diff(levels.path_levels) < 0).any():
        yield warning("levels.out_of_order", "levels")
    for name, level, standard in attributes.filter("differs")["attribute", "level", "standard_level"].rows():
        yield note("levels.differs", name, attribute=name, level=level, standard=standard)
