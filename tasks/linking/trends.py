"""Chains the links, to put each year's mastery, abilities and levels on the scale of a base year."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cdm_engine.arrays import FloatArray
from cdm_engine.irt import Abilities
from cdm_engine.linking import level_changes, level_shares
from tasks.linking.changes import Row, figures
from tasks.linking.cohorts import Cohort
from tasks.linking.pairs import Compared
from warehouse.schema.diagnoses import PATTERN_STATES
from warehouse.schema.inputs import PATTERNS
from warehouse.schema.levels import LEVELS


@dataclass(frozen=True, eq=False)
class Placed:
    """A cohort on the ability scale of its base."""

    cohort: Cohort
    base: Cohort
    mean: float = 0.0
    deviation: float = 1.0

    @cached_property
    def cuts(self) -> FloatArray:
        return self.base.folder.read(LEVELS)["theta_from"].drop_nulls().to_numpy()

    @property
    def own_cuts(self) -> FloatArray:
        """The same cuts, on the cohort's own scale."""
        return (self.cuts - self.mean) / self.deviation

    @cached_property
    def shares(self) -> list[float]:
        rows, weights = self.cohort.folder.read(PATTERN_STATES), self.cohort.folder.read(PATTERNS)["weight"]
        abilities = Abilities(rows["theta"].to_numpy(), rows["theta_se"].to_numpy())
        return list(level_shares(abilities, weights.to_numpy(), self.own_cuts).tolist())

    def scale_row(self) -> Row:
        return self._years | {"run_id": self.cohort.run_id, "mean": self.mean, "deviation": self.deviation}

    def level_rows(self) -> Iterator[Row]:
        bounds = [None, *self.cuts.tolist(), None]
        for level, share in enumerate(self.shares, 1):
            yield self._years | {
                "level": level,
                "theta_from": bounds[level - 1],
                "theta_to": bounds[level],
                "share": share,
            }

    @property
    def _years(self) -> Row:
        return {"year": self.cohort.year, "base_year": self.base.year}


class Since(NamedTuple):
    """An attribute's change since a base year, and the squared distances to the ends of its interval."""

    base_year: int
    base_mastery: float
    change: float = 0
    below: float = 0
    above: float = 0


def place(cohorts: Sequence[Cohort], pairs: Sequence[Compared]) -> dict[int, Placed]:
    """By year. A chain's base is its first year, or the one that the latest study file to name any names."""
    placed = {cohort.year: Placed(cohort, cohort) for cohort in cohorts}
    for pair in pairs:
        if scale := pair.link.scale:
            parent = placed[pair.before.year]
            mean, deviation = parent.mean + parent.deviation * scale.mean, parent.deviation * scale.deviation
            placed[pair.after.year] = Placed(pair.after, parent.base, mean, deviation)
    for cohort in cohorts:
        if base := placed.get(cohort.study.linking.base_year or 0):
            placed = {
                year: _rebased(each, base) if each.base is base.base else each
                for year, each in placed.items()
            }
    return placed


def level_change_rows(pair: Compared, placed: Mapping[int, Placed]) -> Iterator[Row]:
    before, after, scale = placed[pair.before.year], placed[pair.after.year], pair.link.scale
    changes = (
        level_changes(scale, before.own_cuts, before.shares, after.shares)
        if scale
        else [None] * len(after.shares)
    )
    return (figures(pair, change) | {"level": level} for level, change in enumerate(changes, 1))


def trend_rows(cohorts: Sequence[Cohort], pairs: Sequence[Compared]) -> Iterator[Row]:
    """The links' errors are added as if independent. A year between two links errs in them oppositely, so
    the intervals are a little wide."""
    trend = {
        (cohort.year, name): Since(cohort.year, mastery)
        for cohort in cohorts
        for name, mastery in cohort.mastery.select("attribute", "mastery").rows()
    }
    for pair in pairs:
        for name, step in ((each.attribute, each.estimate) for each in pair.link.attributes if each.estimate):
            last = trend[pair.before.year, name]
            trend[pair.after.year, name] = last._replace(
                change=last.change + step.change,
                below=last.below + (step.change - step.low) ** 2,
                above=last.above + (step.high - step.change) ** 2,
            )
    return (_trend_row(*key, since) for key, since in trend.items())


def _trend_row(year: int, attribute: str, since: Since) -> Row:
    changes = np.clip(since.change + np.array([0, -math.sqrt(since.below), math.sqrt(since.above)]), -1, 1)
    shown = [None] * 3 if year == since.base_year else changes.tolist()
    return dict(zip(("change", "change_low", "change_high"), shown, strict=True)) | {
        "year": year,
        "attribute": attribute,
        "base_year": since.base_year,
        "mastery": min(max(since.base_mastery + since.change, 0.0), 1.0),
    }


def _rebased(placed: Placed, base: Placed) -> Placed:
    mean, deviation = (placed.mean - base.mean) / base.deviation, placed.deviation / base.deviation
    return Placed(placed.cohort, base.cohort, mean, deviation)
