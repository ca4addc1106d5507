"""The size, means and levels of every group that may be shown. None of it needs a Q-matrix."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import numpy as np
import polars as pl

from cdm_engine.arrays import FloatArray
from cdm_engine.data.survey import Sample, Z
from cdm_engine.findings import Finding, note
from cdm_engine.groups import Rounding, disattenuated
from tasks.analysis.groups.membership import Everyone, Grouping, Groupings
from tasks.analysis.models.fits import AbilityFit
from tasks.analysis.pathways.levels import Cuts
from tasks.runtime.sources import Setting
from tasks.runtime.steps import Outputs, step
from tasks.study import Study
from warehouse.schema.diagnoses import PATTERN_STATES
from warehouse.schema.groups import GROUP_LEVELS, GROUPS, ROUNDED_GROUPS
from warehouse.schema.levels import PATTERN_LEVELS

Row = dict[str, Any]


def has_groups(study: Study) -> bool:
    return len(study.responses.groups) > len(study.groups.design)


def scores(
    rows: Annotated[pl.DataFrame, PATTERN_STATES], ability: AbilityFit, everyone: Everyone
) -> FloatArray:
    """(patterns, 2): the total and the ability, whose means describe a group."""
    weights = np.bincount(everyone.rows, everyone.weights, rows.height).astype(float)
    abilities = disattenuated(rows.select("theta").to_numpy(), weights, ability.deviations[None] ** 2)
    return np.column_stack([rows["total_score"], abilities])


Scores = Annotated[FloatArray, scores]


@step("Describing the groups", GROUPS, GROUP_LEVELS, ROUNDED_GROUPS, when=has_groups)
def describe_groups(
    groupings: Groupings,
    everyone: Everyone,
    scores: Scores,
    placed: Annotated[pl.DataFrame, PATTERN_LEVELS],
    cuts: Cuts,
    fewest: Annotated[int, Setting("groups.min_students")],
) -> Outputs:
    levels = placed["ability_level"].to_numpy() - 1

    def shares(group: Sample) -> FloatArray:
        return np.asarray(
            np.bincount(levels[group.rows], group.weights, cuts.height + 1) / group.weights.sum()
        )

    cohort, (total, ability) = shares(everyone), spans(scores[everyone.rows], everyone)
    groups, by_level, rounded = [], [], []
    for grouping in groupings:
        for name, group in grouping.shown.items():
            label, rounding = grouping.label(name), grouping.rounding[name]
            groups.append(label | _figures(group, scores, rounding, (total, ability)))
            by_level += [
                label | {"level": level, "share": own, "cohort_share": cohort[level - 1]}
                for level, own in enumerate(rounding.shares(shares(group)).tolist(), 1)
            ]
            if rounding:
                steps = {"share_step": 1, "total_step": total, "ability_step": ability}
                rounded.append(label | {column: rounding.step(span) for column, span in steps.items()})
        nothing = dict.fromkeys(column.name for column in GROUPS.columns) | {"is_hidden": True}
        groups += [nothing | grouping.label(name) for name in grouping.hidden]
        yield from _findings(grouping, fewest)
    yield GROUPS, groups
    yield GROUP_LEVELS, by_level
    yield ROUNDED_GROUPS, rounded


def spans(values: FloatArray, everyone: Sample) -> list[float]:
    """Two standard deviations of each column of (students, columns), for `Rounding`."""
    centred = values - np.average(values, axis=0, weights=everyone.weights)
    return list(2 * np.sqrt(np.average(centred**2, axis=0, weights=everyone.weights)))


def with_interval(name: str, value: float, error: float, rounding: Rounding, span: float) -> Row:
    figures = rounding.estimate(value, value - Z * error, value + Z * error, span)
    return dict(zip((name, f"{name}_low", f"{name}_high"), figures, strict=True))


def _figures(group: Sample, scores: FloatArray, rounding: Rounding, spans: Sequence[float]) -> Row:
    students, weight = rounding.students_of(len(group.rows)), rounding.weight_of(group.weights.sum())
    row: Row = {"is_hidden": False, "students": students, "weight": weight}
    own = scores[group.rows]
    means, errors = np.average(own, axis=0, weights=group.weights), np.sqrt(group.variances(own))
    for name, mean, error, span in zip(("mean_total", "mean_ability"), means, errors, spans, strict=True):
        row |= with_interval(name, mean, error, rounding, span)
    return row


def _findings(grouping: Grouping, fewest: int) -> Iterator[Finding]:
    """A finding also reaches Prefect, so it names no group."""
    column, total = grouping.column, len(grouping.names)
    if hidden := len(grouping.hidden):
        yield note("groups.hidden", column, hidden=hidden, groups=total, column=column, fewest=fewest)
    if rounded := sum(map(bool, grouping.rounding.values())):
        yield note("groups.rounded", column, n=rounded, column=column, fewest=fewest)
