"""Chains the links, to put each year's mastery, abilities and levels on the scale of a base year."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cdm_engine.arrays import FloatArray
from cdm_engine.linking import Change, Link, chained
from cdm_engine.linking.link import chained_changes
from cdm_engine.pathways import level_of
from tasks.analysis.models.linked_runs import LinkableRun
from tasks.products.comparison.changes import figures, interval
from tasks.products.comparison.pairs import LinkedPair
from tasks.runtime.rows import Row
from warehouse.schema.diagnoses import PATTERN_STATES
from warehouse.schema.inputs import PATTERNS
from warehouse.schema.levels import LEVEL_CUTS, LEVELS


@dataclass(frozen=True, eq=False)
class ScaledCohort:
    """A cohort's mean and standard deviation of ability, on the scale of its base year."""

    cohort: LinkableRun
    base: LinkableRun
    mean: float
    deviation: float

    @classmethod
    def alone(cls, cohort: LinkableRun) -> "ScaledCohort":
        return cls(cohort, cohort, float(cohort.ability.means[0]), float(cohort.ability.deviations[0]))

    def moved(self, cohort: LinkableRun, base: LinkableRun, mean: float, deviation: float) -> "ScaledCohort":
        """Puts another cohort on this scale, from its mean and deviation in this cohort's deviations."""
        return ScaledCohort(cohort, base, self.mean + self.deviation * mean, self.deviation * deviation)

    @cached_property
    def line(self) -> tuple[float, float]:
        """The intercept and slope that take the cohort's published abilities to the base year's scale."""
        own = ScaledCohort.alone(self.cohort)
        stretch = self.deviation / own.deviation
        return round(self.mean - stretch * own.mean, 9), round(stretch, 9)

    @property
    def cuts(self) -> FloatArray:
        """The cohort's own cuts, on the base year's scale."""
        shift, stretch = self.line
        return np.asarray(shift + stretch * self.cohort.read(LEVEL_CUTS)["theta_from"].to_numpy())

    @property
    def years(self) -> Row:
        return {"year": self.cohort.year, "base_year": self.base.year}


@dataclass(frozen=True, eq=False)
class LinkedLevels:
    """A cohort's levels, as they compare with those of a base year.

    Levels on the ability scale go by the base's cuts. Grades on totals are as the students were told, so they
    compare only with other years' grades, if there are as many.
    """

    own: ScaledCohort
    base: ScaledCohort

    @classmethod
    def of(cls, own: ScaledCohort, placed: Mapping[int, ScaledCohort]) -> "LinkedLevels":
        chain = (placed[own.base.year], *(each for each in placed.values() if each.base is own.base))
        grades = len(own.cohort.boundaries)
        return cls(own, next(each for each in chain if len(each.cohort.boundaries) == grades))

    @property
    def are_grades(self) -> bool:
        return bool(len(self.own.cohort.boundaries))

    @property
    def cuts(self) -> FloatArray:
        return (self.own if self.are_grades else self.base).cuts

    @cached_property
    def shares(self) -> list[float]:
        cohort, (shift, stretch) = self.own.cohort, self.own.line
        if self.are_grades:
            counts = cohort.read(LEVELS)["ability_students"].to_numpy()
        else:
            levels = level_of(self.cuts, shift + stretch * cohort.read(PATTERN_STATES)["theta"].to_numpy())
            counts = np.bincount(levels - 1, cohort.read(PATTERNS)["weight"], len(self.cuts) + 1)
        return list((counts / counts.sum()).tolist())

    def rows(self) -> Iterator[Row]:
        years = {"year": self.own.cohort.year, "base_year": self.base.cohort.year}
        bounds = [None, *(None if self.are_grades else cut for cut in self.cuts.tolist()), None]
        for level, share in enumerate(self.shares, 1):
            yield years | {
                "level": level,
                "theta_from": bounds[level - 1],
                "theta_to": bounds[level],
                "share": share,
            }


def place(cohorts: Sequence[LinkableRun], pairs: Sequence[LinkedPair]) -> dict[int, ScaledCohort]:
    """Puts each year on its base year's scale.

    That is the first year of its chain of links, unless a study file sets `base_year`, when the latest one
    decides.
    """
    placed = {cohort.year: ScaledCohort.alone(cohort) for cohort in cohorts}
    for pair in pairs:
        if scale := pair.link.scale:
            parent = placed[pair.before.year]
            placed[pair.after.year] = parent.moved(pair.after, parent.base, scale.mean, scale.deviation)
    for cohort in cohorts:
        if base := placed.get(cohort.study.linking.base_year or 0):
            placed = {
                year: _rebased(each, base) if each.base is base.base else each
                for year, each in placed.items()
            }
    return placed


def leading_to(pairs: Sequence[LinkedPair], year: int, holds: Callable[[Link], object]) -> list[LinkedPair]:
    """The unbroken chain of pairs that ends in a year, earliest first. Each link must satisfy `holds`."""
    last = next((pair for pair in pairs if pair.after.year == year and holds(pair.link)), None)
    return [*leading_to(pairs, last.before.year, holds), last] if last else []


def spanning(pairs: Sequence[LinkedPair], first: int, last: int) -> LinkedPair | None:
    """Links two years by chaining the links between them. It is None if the chain is broken."""
    chain = [
        pair
        for pair in leading_to(pairs, last, lambda link: link.kind != "unlinked")
        if pair.before.year >= first
    ]
    if not chain or chain[0].before.year != first:
        return None
    return LinkedPair(chain[0].before, chain[-1].after, chained([pair.link for pair in chain]), chain)


def level_change_rows(pair: LinkedPair, levels: Mapping[int, LinkedLevels]) -> Iterator[Row]:
    last, chain = levels[pair.after.year], pair.via or [pair]
    changes: Sequence[Change | None] = [None] * len(last.shares)
    if pair.link.scale and all(levels[each.before.year].base is last.base for each in chain):
        steps = [_level_changes(each, levels) for each in chain]
        changes = [chained_changes(each) for each in zip(*steps, strict=True)]
    return (figures(pair, change) | {"level": level} for level, change in enumerate(changes, 1))


def scale_rows(placed: Mapping[int, ScaledCohort], pairs: Sequence[LinkedPair]) -> Iterator[Row]:
    for year, each in placed.items():
        span = spanning(pairs, each.base.year, year)
        scale = span.link.scale if span else None
        row = {"run_id": each.cohort.run_id, "mean": each.mean, "deviation": each.deviation}
        row |= dict(zip(("shift", "stretch"), each.line, strict=True))
        yield each.years | row | interval(scale.mean_change if scale else None, np.inf)


def trend_rows(cohorts: Sequence[LinkableRun], pairs: Sequence[LinkedPair]) -> Iterator[Row]:
    for cohort in cohorts:
        for name, mastery in cohort.mastery.items():

            def change(link: Link, name: str = name) -> Change | None:
                return next((each.estimate for each in link.determined if each.attribute == name), None)

            chain = leading_to(pairs, cohort.year, change)
            since = (
                chained_changes([each for pair in chain if (each := change(pair.link))]) if chain else None
            )
            yield interval(since) | {
                "year": cohort.year,
                "attribute": name,
                "base_year": chain[0].before.year if chain else cohort.year,
                "mastery": np.clip(since.after, 0, 1) if since else mastery,
            }


def _level_changes(pair: LinkedPair, levels: Mapping[int, LinkedLevels]) -> list[Change]:
    before, after = levels[pair.before.year], levels[pair.after.year]
    changes = (
        pair.link.scale.level_changes((before.cuts - before.own.mean) / before.own.deviation)
        if pair.link.scale
        else []
    )
    return [
        each.as_published(*shares) for each, *shares in zip(changes, before.shares, after.shares, strict=True)
    ]


def _rebased(placed: ScaledCohort, base: ScaledCohort) -> ScaledCohort:
    mean, deviation = (placed.mean - base.mean) / base.deviation, placed.deviation / base.deviation
    return ScaledCohort.alone(base.cohort).moved(placed.cohort, base.cohort, mean, deviation)
