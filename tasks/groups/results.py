"""The size, means and levels of every group that may be shown. None of it needs a Q-matrix."""

from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
import polars as pl

from cdm_engine.arrays import FloatArray
from cdm_engine.findings import note
from cdm_engine.groups import unshrunk
from cdm_engine.inference.survey import Sample, Z
from tasks.groups.membership import Everyone, Groupings
from tasks.models.fits import AbilityFit
from tasks.pathways.levels import Cuts
from tasks.runtime.sources import Setting
from tasks.runtime.steps import Outputs, step
from tasks.study import Study
from warehouse.schema.diagnoses import PATTERN_STATES
from warehouse.schema.groups import GROUP_LEVELS, GROUPS
from warehouse.schema.levels import PATTERN_LEVELS

Row = dict[str, Any]


def has_groups(study: Study) -> bool:
    return len(study.responses.groups) > len(study.groups.design)


def scores(
    rows: Annotated[pl.DataFrame, PATTERN_STATES], ability: AbilityFit, everyone: Everyone
) -> FloatArray:
    """(patterns, 2): the total and the ability, whose means describe a group."""
    weights = np.bincount(everyone.rows, everyone.weights, rows.height).astype(float)
    abilities = unshrunk(rows.select("theta").to_numpy(), weights, ability.deviations[None] ** 2)
    return np.column_stack([rows["total_score"], abilities])


Scores = Annotated[FloatArray, scores]


@step("Describing the groups", GROUPS, GROUP_LEVELS, when=has_groups)
def describe_groups(
    groupings: Groupings,
    everyone: Everyone,
    scores: Scores,
    placed: Annotated[pl.DataFrame, PATTERN_LEVELS],
    cuts: Cuts,
    fewest: Annotated[int, Setting("groups.min_students")],
) -> Outputs:
    """A finding also reaches Prefect, so it names no group."""
    levels = placed["ability_level"].to_numpy() - 1

    def shares(group: Sample) -> list[float]:
        return list(np.bincount(levels[group.rows], group.weights, cuts.height + 1) / group.weights.sum())

    cohort, groups, by_level = shares(everyone), [], []
    for grouping in groupings:
        for name, group in grouping.shown.items():
            groups.append(grouping.label(name) | dict(_figures(group, scores)))
            by_level += [
                grouping.label(name) | {"level": level, "share": own, "cohort_share": cohort[level - 1]}
                for level, own in enumerate(shares(group), 1)
            ]
        nothing = dict.fromkeys(column.name for column in GROUPS.columns) | {"is_hidden": True}
        groups += [nothing | grouping.label(name) for name in grouping.hidden]
        if hidden := len(grouping.hidden):
            column, total = grouping.column, len(grouping.names)
            yield note("groups.hidden", column, hidden=hidden, groups=total, column=column, fewest=fewest)
    yield GROUPS, groups
    yield GROUP_LEVELS, by_level


def with_interval(name: str, value: float, error: float) -> Row:
    return {name: value, f"{name}_low": value - Z * error, f"{name}_high": value + Z * error}


def _figures(group: Sample, scores: FloatArray) -> Iterator[tuple[str, object]]:
    yield from {"is_hidden": False, "students": len(group.rows), "weight": group.weights.sum()}.items()
    own = scores[group.rows]
    means, errors = np.average(own, axis=0, weights=group.weights), np.sqrt(group.variances(own))
    for figures in zip(("mean_total", "mean_ability"), means, errors, strict=True):
        yield from with_interval(*figures).items()
