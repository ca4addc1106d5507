"""Each shown group's size, means and levels, and its gaps when another group column is allowed for."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Annotated

import numpy as np
import polars as pl

from cdm_engine import Posterior
from cdm_engine.arrays import FloatArray
from cdm_engine.data.survey import Sample, Z
from cdm_engine.findings import Finding, note, warning
from cdm_engine.groups import Rounding, adjusted_gaps, disattenuated, group_means, level_shares
from tasks.analysis.groups.membership import Everyone, Grouping, Groupings
from tasks.analysis.models.fits import POSTERIOR, AbilityFit
from tasks.analysis.pathways.levels import Cuts
from tasks.analysis.verdicts import probabilities
from tasks.runtime.rows import Row
from tasks.runtime.steps import Outputs, Setting, step
from tasks.study import Study
from warehouse.readers.names import find
from warehouse.schema.diagnoses import PATTERN_MASTERY, PATTERN_STATES
from warehouse.schema.groups import GROUP_GAPS, GROUP_LEVELS, GROUPS, ROUNDED_GROUPS
from warehouse.schema.levels import PATTERN_LEVELS

SHARES = ("share", "share_low", "share_high", "cohort_share")


def has_groups(study: Study) -> bool:
    return len(study.responses.groups) > len(study.groups.design)


def scores(
    rows: Annotated[pl.DataFrame, PATTERN_STATES], ability: AbilityFit, everyone: Everyone
) -> FloatArray:
    """The total score and the disattenuated ability of each pattern, as (patterns, 2)."""
    weights = np.bincount(everyone.rows, everyone.weights, rows.height).astype(float)
    abilities = disattenuated(rows.select("theta").to_numpy(), weights, ability.deviations[None] ** 2)
    return np.column_stack([rows["total_score"], abilities])


TotalsAndAbilities = Annotated[FloatArray, scores]


@step("Describing the groups", GROUPS, GROUP_LEVELS, ROUNDED_GROUPS, when=has_groups)
def describe_groups(
    groupings: Groupings,
    everyone: Everyone,
    scores: TotalsAndAbilities,
    placed: Annotated[pl.DataFrame, PATTERN_LEVELS],
    cuts: Cuts,
    fewest: Annotated[int, Setting("groups.min_students")],
) -> Outputs:
    levels = placed["ability_level"].to_numpy() - 1
    cohort = np.bincount(levels[everyone.rows], everyone.weights, cuts.height + 1) / everyone.weights.sum()
    total, ability = spans(scores[everyone.rows], everyone)
    groups, by_level, rounded = [], [], []
    for grouping in groupings:
        for name, group in grouping.shown.items():
            label, rounding = grouping.label(name), grouping.rounding[name]
            groups.append(label | _figures(group, scores, rounding, (total, ability)))
            shares = np.transpose([*level_shares(group, levels, len(cohort), rounding), cohort]).tolist()
            by_level += [
                label | {"level": level} | dict(zip(SHARES, own, strict=True))
                for level, own in enumerate(shares, 1)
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
    """Twice the standard deviation of each column of (students, columns).

    Disclosure control rounds in fractions of it.
    """
    centred = values - np.average(values, axis=0, weights=everyone.weights)
    return list(2 * np.sqrt(np.average(centred**2, axis=0, weights=everyone.weights)))


def with_interval(name: str, value: float, error: float, rounding: Rounding, span: float) -> Row:
    figures = rounding.estimate(value, value - Z * error, value + Z * error, span)
    return dict(zip((name, f"{name}_low", f"{name}_high"), figures, strict=True))


def _figures(group: Sample, scores: FloatArray, rounding: Rounding, spans: Sequence[float]) -> Row:
    students, weight = rounding.students_of(len(group.rows)), rounding.weight_of(group.weights.sum())
    row: Row = {"is_hidden": False, "students": students, "weight": weight}
    means, errors = group_means(group, scores)
    for name, mean, error, span in zip(("mean_total", "mean_ability"), means, errors, spans, strict=True):
        row |= with_interval(name, mean, error, rounding, span)
    return row


def _findings(grouping: Grouping, fewest: int) -> Iterator[Finding]:
    """Counts the hidden and rounded groups. It names none, because findings also reach Prefect."""
    column, total = grouping.column, len(grouping.names)
    if hidden := len(grouping.hidden):
        yield note("groups.hidden", column, hidden=hidden, groups=total, column=column, fewest=fewest)
    if rounded := sum(map(bool, grouping.rounding.values())):
        yield note("groups.rounded", column, n=rounded, column=column, fewest=fewest)


MOST_GROUPS = 100  # of one column, for adjusted gaps; by judgement, to bound the regression's size


@step("Comparing groups within other groups", GROUP_GAPS, when=lambda study: study.groups.allow_for)
def adjust_gaps(
    groupings: Groupings,
    everyone: Everyone,
    scores: TotalsAndAbilities,
    by_pattern: Annotated[pl.DataFrame, PATTERN_MASTERY],
    allow_for: Annotated[tuple[str, ...], Setting("groups.allow_for")],
    posterior: Annotated[Posterior | None, POSTERIOR] = None,
) -> Outputs:
    values = scores[everyone.rows]
    measures: list[Row] = [{"measure": name, "attribute": None} for name in ("total", "ability")]
    if posterior and (known := posterior.is_determined).any():
        covariance = np.atleast_2d(
            np.cov(posterior.fit.states[:, known].T, aweights=posterior.shares, bias=True)
        )
        mastery = disattenuated(
            probabilities(by_pattern)[:, known][everyone.rows], everyone.weights, covariance
        )
        values = np.hstack([values, mastery])
        measures += [
            {"measure": "mastery", "attribute": name}
            for name in compress(posterior.fit.qmatrix.attributes, known)
        ]
    rows = []
    for other in (each for each in groupings if find(allow_for, [each.column]) is not None):
        for grouping in (each for each in groupings if each is not other):
            column = grouping.column
            if len(grouping.names) > MOST_GROUPS:
                yield warning(
                    "groups.too_many_gaps", column, column=column, other=other.column, most=MOST_GROUPS
                )
            elif found := list(_rows(everyone, values, measures, grouping, other)):
                rows += found
            else:
                yield warning("groups.confounded", column, column=column, other=other.column)
    yield GROUP_GAPS, rows


def _rows(
    everyone: Sample, values: FloatArray, measures: list[Row], grouping: Grouping, other: Grouping
) -> Iterator[Row]:
    is_comparable, gaps, errors = adjusted_gaps(everyone, values, grouping.codes, other.codes)
    leads, widths = values - np.average(values, axis=0, weights=everyone.weights), spans(values, everyone)
    for code, name in enumerate(grouping.names):
        if is_comparable[code] and name in grouping.shown:
            own, rounding = grouping.codes == code, grouping.rounding[name]
            raw = np.average(leads[own], axis=0, weights=everyone.weights[own])
            for k, (measure, span) in enumerate(zip(measures, widths, strict=True)):
                row = {"allowing_for": other.column, "raw_gap": rounding.value(raw[k], span)}
                gap = with_interval("gap", gaps[code, k], errors[code, k], rounding, span)
                yield grouping.label(name) | measure | row | gap
