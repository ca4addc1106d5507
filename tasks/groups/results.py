"""Mastery, levels, paths and item DIF for every group that may be shown."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
import polars as pl

from cdm_engine import Fit, Patterns, Posterior
from cdm_engine.arrays import FloatArray, IntArray
from cdm_engine.findings import Finding, note, warning
from cdm_engine.groups import Group, GroupIntervals, group_shares, item_dif
from cdm_engine.pathways import Progression, cluster
from cdm_engine.states import state_labels
from tasks.groups.membership import Grouping, groupings
from tasks.groups.settings import GroupSettings
from tasks.intake.scores import Pooled
from tasks.models.fits import Diagnosis
from tasks.pathways.levels import Levels
from tasks.runtime.sources import Progress, Setting
from tasks.runtime.steps import Outputs, step
from tasks.scoring.mastery import probabilities
from warehouse.readers.names import find
from warehouse.schema import Table
from warehouse.schema.diagnoses import PATTERN_MASTERY
from warehouse.schema.groups import GROUP_LEVELS, GROUP_MASTERY, GROUP_PATHS, GROUPS, ITEM_DIF

Row = dict[str, Any]

TABLES = (GROUPS, GROUP_MASTERY, GROUP_LEVELS, GROUP_PATHS, ITEM_DIF)
DIF_GROUPS = 12  # a column with more is screened only on request
DIF_STUDENTS = 200  # in each of the two groups


@step("Describing the groups", *TABLES, when=lambda study: study.responses.groups)
def describe_groups(
    groupings: Annotated[list[Grouping], groupings],
    patterns: Pooled,
    posterior: Diagnosis,
    levels: Levels,
    by_pattern: Annotated[pl.DataFrame, PATTERN_MASTERY],
    settings: Annotated[GroupSettings, Setting("groups")],
    progress: Progress,
) -> Outputs:
    first_rows = np.unique(patterns.index, return_index=True)[1]
    intervals = GroupIntervals(patterns, posterior, probabilities(by_pattern)[first_rows])
    figures = _Figures(patterns, posterior, levels, intervals)
    rows: dict[Table, list[Row]] = {table: [] for table in TABLES}
    for grouping in groupings:
        tables = _tables(figures, grouping, settings, progress)
        for table, own in tables.items():
            rows[table] += [row | {"grouped_by": grouping.column} for row in own]
        yield from _findings(grouping, tables[ITEM_DIF], settings.min_students)
    yield from rows.items()


@dataclass(frozen=True)
class _Figures:
    """Turns a group's state shares into rows."""

    patterns: Patterns
    posterior: Posterior
    progression: Progression
    intervals: GroupIntervals

    @property
    def fit(self) -> Fit:
        return self.posterior.fit

    def mastery(self, group: Group, shares: FloatArray) -> Iterator[Row]:
        mastery = (shares @ self.fit.states).clip(0, 1)
        figures = np.vstack([mastery, self.intervals(group, mastery)]).T.tolist()
        for name, (value, low, high) in zip(self.fit.qmatrix.attributes, figures, strict=True):
            yield {"attribute": name, "mastery": value, "mastery_low": low, "mastery_high": high}

    def levels(self, group: Group, shares: FloatArray) -> Iterator[Row]:
        count = len(self.progression.cuts) + 1
        own, cohort = (
            np.bincount(self._state_levels - 1, each, count).tolist() for each in (shares, self.fit.shares)
        )
        return ({"level": n + 1, "share": own[n], "cohort_share": cohort[n]} for n in range(count))

    def path(self, group: Group, shares: FloatArray) -> Iterator[Row]:
        lattice = self.progression.network.lattice
        shares = np.pad(shares, (0, len(lattice.states) - len(shares)))
        route = lattice.heaviest(shares)
        gained = [None, *(self.fit.qmatrix.attributes[k] for k in lattice.gained(route))]
        steps = zip(state_labels(lattice.states[route]), gained, shares[route].tolist(), strict=True)
        for number, (state, attribute, share) in enumerate(steps):
            yield {"step": number, "state": state, "attribute": attribute, "share": share}

    @cached_property
    def _state_levels(self) -> IntArray:
        """A rare state has the level of the nearest frequent one."""
        states, levels = self.fit.states, self.progression
        return levels.level_of(
            levels.theta[cluster(levels.network, np.arange(len(states)), states.astype(float))]
        )


def _tables(
    figures: _Figures, grouping: Grouping, settings: GroupSettings, progress: Progress
) -> dict[Table, list[Row]]:
    shown = grouping.shown
    found = group_shares(figures.patterns, figures.posterior, list(shown.values()), progress)
    shares = dict(zip(shown, found, strict=True))
    per_group = {GROUP_MASTERY: figures.mastery, GROUP_LEVELS: figures.levels, GROUP_PATHS: figures.path}
    return {
        table: [row | {"group_name": name} for name in shown for row in rows(shown[name], shares[name])]
        for table, rows in per_group.items()
    } | {GROUPS: list(_group_rows(grouping)), ITEM_DIF: list(_dif_rows(figures, grouping, shares, settings))}


def _group_rows(grouping: Grouping) -> Iterator[Row]:
    for name, group in grouping.shown.items():
        yield {
            "group_name": name,
            "is_hidden": False,
            "students": len(group.rows),
            "weight": float(group.weights.sum()),
        }
    for name in grouping.hidden:
        yield {"group_name": name, "is_hidden": True, "students": None, "weight": None}


def _dif_rows(
    figures: _Figures, grouping: Grouping, shares: dict[str | None, FloatArray], settings: GroupSettings
) -> Iterator[Row]:
    shown = grouping.shown
    is_asked = (
        len(shown) <= DIF_GROUPS
        if settings.dif is None
        else find(settings.dif, [grouping.column]) is not None
    )
    names = [name for name, group in shown.items() if name is not None and len(group.rows) >= DIF_STUDENTS]
    if not is_asked or len(names) < 2:
        return
    names.sort(key=lambda name: -len(shown[name].rows))
    screened = item_dif(
        figures.patterns,
        figures.fit,
        [shown[n] for n in names],
        [shares[n] for n in names],
        settings.dif_size,
    )
    for name, items in zip(names[1:], screened, strict=True):
        yield from (asdict(item) | {"group_name": name, "reference_group": names[0]} for item in items)


def _findings(grouping: Grouping, dif: Sequence[Row], minimum: int) -> Iterator[Finding]:
    """A finding also reaches Prefect, so it names no group."""
    column = grouping.column
    if hidden := len(grouping.hidden):
        total = hidden + len(grouping.shown)
        yield note("groups.hidden", column, hidden=hidden, groups=total, column=column, fewest=minimum)
    if items := dict.fromkeys(row["item"] for row in dif if row["has_dif"]):
        yield warning("groups.dif", column, column=column, items=list(items))
