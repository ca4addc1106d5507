"""Keeps two versions of a growth from revealing a few students, as `warehouse.differencing` does for runs."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from tasks.following.roll import Roll, Row, SittingRun
from warehouse.folders import Folder
from warehouse.integrity import damaged_files
from warehouse.schema.amendments import KEPT_GROUPS
from warehouse.schema.groups import KEY
from warehouse.schema.growth import ATTRIBUTE_TRANSITIONS, GROUP_TRANSITIONS, GROWTH, GROWTH_SITTINGS
from warehouse.store import Warehouse

TRANSITION = ("from_sitting", "to_sitting", "attribute")
HAS_LEFT = {"leavers_score": True, "stayers_score": False}


class Version(NamedTuple):
    growth: Folder
    roll: Roll


class Mean(NamedTuple):
    """The mean score of a sitting's leavers, or of its stayers."""

    score: float
    results: pl.DataFrame
    erased: int  # further students, who count in the score

    def differing(self, other: "Mean") -> int:
        """Students who are in only one of the two, or have other marks there."""
        both = pl.concat([self.results, other.results])
        changed = both.filter(both.is_unique())["student_id"].n_unique()
        return changed + abs(self.erased - other.erased)


def keep_released_groups(warehouse: Warehouse, runs: Sequence[Folder], growth: Folder) -> None:
    """The leavers of a sitting are a group too, and so are its stayers."""
    new = Version(growth, Roll([SittingRun(run) for run in runs]))
    released = list(_released(warehouse, {_cohort(run) for run in new.roll.runs}))
    _keep_groups(new, released)
    _keep_means(new, released)


def _released(warehouse: Warehouse, cohorts: set[tuple[object, int]]) -> Iterator[Version]:
    """Of any of these cohorts, under any name, oldest first."""
    snapshot = warehouse.snapshot()
    for entry in (each for each in snapshot.products if each.kind == GROWTH):
        growth, runs = (
            warehouse.folder(entry),
            [SittingRun(warehouse.folder(snapshot.find(i))) for i in entry.run_ids],
        )
        is_related = not cohorts.isdisjoint(map(_cohort, runs))
        if is_related and not damaged_files(growth.path, *(run.folder.path for run in runs)):
            yield Version(growth, Roll(runs))


def _cohort(run: SittingRun) -> tuple[object, int]:
    return run.folder.labels["exam"], run.year


def _keep_means(new: Version, released: Sequence[Version]) -> None:
    """A mean that differs from a released one by a few students is replaced by that one."""
    rows = new.growth.read(GROWTH_SITTINGS).to_dicts()
    for row, run in zip(rows, new.roll.runs, strict=True):
        for column in (each for each in HAS_LEFT if row[each] is not None):
            own = _mean(new, row, column)
            distances = {each.score: own.differing(each) for each in _means(released, row, column)}
            if distances and min(distances.values()) < run.study.groups.min_students:
                row[column] = min(distances, key=distances.__getitem__)
    new.growth.write(GROWTH_SITTINGS, rows)


def _means(released: Sequence[Version], sitting: Row, column: str) -> Iterator[Mean]:
    """Each from the version that computed it, so that small changes add up."""
    seen = {None}
    for version in released:
        rows = version.growth.read(GROWTH_SITTINGS).filter(sat_exam=sitting["sat_exam"], year=sitting["year"])
        for row in (row for row in rows.to_dicts() if row[column] not in seen):
            seen.add(row[column])
            yield _mean(version, row, column)


def _mean(version: Version, sitting: Row, column: str) -> Mean:
    students = sitting["leavers"] if HAS_LEFT[column] else sitting["students"] - sitting["leavers"]
    results = version.roll.results(sitting["position"] - 1).filter(has_left=HAS_LEFT[column])
    return Mean(sitting[column], results, students - results.height)


def _keep_groups(new: Version, released: Sequence[Version]) -> None:
    """A group whose figures a new run kept also keeps its growth. An amendment keeps every group's."""
    for old in (each for each in reversed(released) if len(each.roll.runs) == len(new.roll.runs)):
        pairs = zip(new.roll.runs, old.roll.runs, strict=True)
        match [(ours, theirs) for ours, theirs in pairs if ours.calibration_id != theirs.calibration_id]:
            case []:
                groups = pl.concat(each.growth.read(GROUP_TRANSITIONS) for each in (new, old))
            case [(ours, theirs)] if (
                kept := ours.read(KEPT_GROUPS).filter(kept_run_id=theirs.run_id)
            ).height:
                groups = kept
            case _:
                continue
        _replace_rows(new.growth, old.growth, groups)
        return


def _replace_rows(growth: Folder, released: Folder, groups: pl.DataFrame) -> None:
    """Only for the transitions that are still measured."""
    measured = growth.read(ATTRIBUTE_TRANSITIONS).drop_nulls("gain")
    own, earlier = (each.read(GROUP_TRANSITIONS) for each in (growth, released))
    earlier = earlier.join(measured, TRANSITION, "semi", maintain_order="left")
    rows = [
        own.join(groups, KEY, "anti", nulls_equal=True, maintain_order="left"),
        earlier.join(groups, KEY, "semi", nulls_equal=True, maintain_order="left"),
    ]
    growth.write(GROUP_TRANSITIONS, pl.concat(rows).sort(KEY, nulls_last=True, maintain_order=True))
