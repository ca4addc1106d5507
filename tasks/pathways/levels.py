"""Sets the progression levels, and places the states, the attributes and the students in them."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from cdm_engine.findings import Finding
from cdm_engine.pathways import Progression, cluster, progression
from cdm_engine.states import state_labels
from tasks.inputs import patterns
from tasks.mastery import read_mastery
from tasks.pathways.network import positions, state_counts, stored_network
from tasks.run import Run
from tasks.steps import step
from warehouse.schema.design import ATTRIBUTES
from warehouse.schema.diagnoses import PATTERN_MASTERY, PATTERN_STATES
from warehouse.schema.levels import ATTRIBUTE_LEVELS, LEVELS, PATTERN_LEVELS, PROGRESSION_LEVELS


@step("Setting the progression levels")
def set_levels(run: Run) -> None:
    levels, pooled = stored_progression(run), patterns(run)
    placed, attributes = _place_students(run, levels), _place_attributes(run, levels)
    run.write(PATTERN_LEVELS, placed)
    run.write(ATTRIBUTE_LEVELS, attributes)
    placed = placed.with_columns(weight=pooled.weights[pooled.index])
    run.write(PROGRESSION_LEVELS, _place_states(run, levels, placed))
    run.write(LEVELS, [_level(run, levels, n, placed, attributes) for n in range(1, len(levels.cuts) + 2)])
    run.note("levels", _findings(run, levels, attributes))


def stored_progression(run: Run) -> Progression:
    """The levels follow from the stored state counts and the study's settings alone."""
    settings = run.study.levels
    return progression(
        stored_network(run), state_counts(run)["theta"], settings.cuts or None, settings.n_levels
    )


def place_patterns(run: Run) -> None:
    """Moves no cut, so it can also score late scripts."""
    run.write(PATTERN_LEVELS, _place_students(run, stored_progression(run)))


def _place_students(run: Run, levels: Progression) -> pl.DataFrame:
    rows, network = run.read(PATTERN_STATES), levels.network
    clusters = cluster(network, positions(network, rows["state"]), read_mastery(run, PATTERN_MASTERY))
    theta = rows["theta"].to_numpy()
    return rows.select(
        "pattern",
        cluster=pl.Series(state_labels(network.states)).gather(clusters),
        level=levels.level_of(levels.theta[clusters]),
        ability_level=levels.level_of(theta),
        ability_level_probability=levels.level_probability(theta, rows["theta_se"].to_numpy()),
    )


def _place_attributes(run: Run, levels: Progression) -> pl.DataFrame:
    rows = run.read(ATTRIBUTES).select("attribute", "standard_level", level=levels.attribute_levels)
    rows = rows.with_columns(differs=pl.col("level") != pl.col("standard_level"))
    return rows[levels.network.order].with_row_index("step", offset=1)


def _place_states(run: Run, levels: Progression, placed: pl.DataFrame) -> pl.DataFrame:
    clustered = placed.group_by(state="cluster").agg(cluster_students=pl.sum("weight"))
    frequent = (
        state_counts(run).with_columns(level=levels.level_of(levels.theta)).filter(levels.network.is_frequent)
    )
    return frequent.join(clustered, "state", "left").fill_null(0).sort("theta", "state")


def _level(
    run: Run, levels: Progression, level: int, placed: pl.DataFrame, attributes: pl.DataFrame
) -> dict[str, object]:
    """With fewer levels than the study names, nothing says which name is whose."""
    settings, bounds = run.study.levels, [None, *levels.cuts.tolist(), None]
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


def _findings(run: Run, levels: Progression, attributes: pl.DataFrame) -> Iterator[Finding]:
    wanted, network = run.study.levels.n_levels, levels.network
    if (filled := len(set(levels.level_of(levels.theta[network.is_frequent])))) < wanted:
        message = (
            f"The frequent states fill only {filled} of {wanted} levels. Review [levels] in the study file."
        )
        yield Finding("warning", "levels", message)
    if (np.diff(levels.path_levels) < 0).any():
        message = "Ability falls back across a cut along the dominant path, so its levels are out of order."
        yield Finding("warning", "levels", message)
    for name, level, standard in attributes.filter("differs")["attribute", "level", "standard_level"].rows():
        yield Finding(
            "info", name, f"Students gain {name} at level {level}; the standard has it at {standard}."
        )
