"""Mastery, levels, paths and item DIF for every group that may be shown."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cdm_engine import Fit
from cdm_engine.arrays import FloatArray, IntArray
from cdm_engine.findings import Finding
from cdm_engine.groups import Group, GroupIntervals, group_shares, item_dif
from cdm_engine.pathways import Progression, cluster
from cdm_engine.states import state_labels
from tasks.fits import stored_fit
from tasks.groups.membership import Grouping, groupings
from tasks.inputs import patterns
from tasks.mastery import read_mastery
from tasks.pathways.levels import stored_progression
from tasks.run import Run
from tasks.steps import step
from warehouse.readers.names import find, listing
from warehouse.schema import Table
from warehouse.schema.diagnoses import ATTRIBUTE_MASTERY, PATTERN_MASTERY
from warehouse.schema.groups import GROUP_LEVELS, GROUP_MASTERY, GROUP_PATHS, GROUPS, ITEM_DIF

Row = dict[str, Any]

DIF_GROUPS = 12  # a column with more is screened only on request
DIF_STUDENTS = 200  # in each of the two groups


@step("Describing the groups")
def describe_groups(run: Run) -> None:
    cohort = _Cohort(run, stored_fit(run), stored_progression(run))
    findings: list[Finding] = []
    for place, grouping in enumerate(groupings(run)):
        tables = _tables(cohort, grouping)
        for table, rows in tables.items():
            run.write(table, [row | {"grouped_by": grouping.column} for row in rows], part=f"{place:03}")
        findings += _findings(grouping, tables[ITEM_DIF], run.study.groups.min_students)
    run.note("groups", findings)


@dataclass(frozen=True)
class _Cohort:
    """Turns a group's state shares into rows."""

    run: Run
    fit: Fit
    progression: Progression

    def mastery(self, group: Group, shares: FloatArray) -> Iterator[Row]:
        mastery = (shares @ self.fit.states).clip(0, 1)
        figures = np.vstack([mastery, self._intervals(group, mastery)]).T.tolist()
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
    def _intervals(self) -> GroupIntervals:
        pooled, ends = (
            patterns(self.run),
            self.run.read(ATTRIBUTE_MASTERY).select("mastery_low", "mastery_high"),
        )
        probabilities = read_mastery(self.run, PATTERN_MASTERY)[np.argsort(pooled.index)]
        return GroupIntervals(pooled, self.fit, probabilities, ends.to_numpy().T)

    @cached_property
    def _state_levels(self) -> IntArray:
        """A rare state has the level of the nearest frequent one."""
        states, levels = self.fit.states, self.progression
        return levels.level_of(
            levels.theta[cluster(levels.network, np.arange(len(states)), states.astype(float))]
        )


def _tables(cohort: _Cohort, grouping: Grouping) -> dict[Table, list[Row]]:
    run, shown = cohort.run, grouping.shown
    found = group_shares(patterns(run), cohort.fit, list(shown.values()), run.checkpoint)
    shares = dict(zip(shown, found, strict=True))
    per_group = {GROUP_MASTERY: cohort.mastery, GROUP_LEVELS: cohort.levels, GROUP_PATHS: cohort.path}
    return {
        table: [row | {"group_name": name} for name in shown for row in rows(shown[name], shares[name])]
        for table, rows in per_group.items()
    } | {GROUPS: list(_group_rows(grouping)), ITEM_DIF: list(_dif_rows(run, cohort.fit, grouping, shares))}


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


def _dif_rows(run: Run, fit: Fit, grouping: Grouping, shares: dict[str | None, FloatArray]) -> Iterator[Row]:
    settings, shown = run.study.groups, grouping.shown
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
        patterns(run), fit, [shown[n] for n in names], [shares[n] for n in names], settings.dif_size
    )
    for name, items in zip(names[1:], screened, strict=True):
        run.checkpoint()
        yield from (asdict(item) | {"group_name": name, "reference_group": names[0]} for item in items)


def _findings(grouping: Grouping, dif: Sequence[Row], minimum: int) -> Iterator[Finding]:
    """A finding also reaches Prefect, so it names no group."""
    column = grouping.column
    if hidden := len(grouping.hidden):
        message = (
            f"{hidden:,} of the {hidden + len(grouping.shown):,} groups by {column} "
            f"are hidden: they have under {minimum} students, or would reveal so few by subtraction."
        )
        yield Finding("info", column, message)
    if items := dict.fromkeys(row["item"] for row in dif if row["has_dif"]):
        message = (
            f"Students who hold the same attributes do differently by {column} on {listing(items)}. "
            "`item_dif` gives the sizes; part of the groups' gap in mastery may be due to this."
        )
        yield Finding("warning", column, message)
