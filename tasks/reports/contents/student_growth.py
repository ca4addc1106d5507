"""Each followed student's growth, beside what the report of each sitting told them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import polars as pl

from tasks.products.growth.roster import Roster, SittingRun
from tasks.reports.contents.growth import DIRECTION, GrowthResults
from tasks.reports.contents.roster import roster
from tasks.runtime.stored import grouped
from warehouse.errors import Refusal
from warehouse.readers.names import listing
from warehouse.schema.growth import SIDES, STUDENT_ABILITY_GROWTH, STUDENT_GROWTH

BAND_SIDES = {"mastery": 1, "partial": 0, "non-mastery": -1}
AT_A_TIME = 20_000  # students whose rows are held as Python objects


class Report(NamedTuple):
    """What a student was told at one sitting."""

    total_score: float
    max_score: float
    bands: dict[str, str]  # by attribute


class SkillChange(NamedTuple):
    attribute: str
    before: str | None  # the band in the earlier sitting's report; None if they missed it
    after: str | None
    verdict: str

    @property
    def difference(self) -> str | None:
        """How the verdict differs from the two reports, if it does.

        It has `doubted` what one of them said, `settled` what one left open, or is `unsure` of the earlier.
        """
        if self.verdict not in SIDES or self.before not in BAND_SIDES or self.after not in BAND_SIDES:
            return None
        (formerly, now), before, after = SIDES[self.verdict], BAND_SIDES[self.before], BAND_SIDES[self.after]
        if after not in (0, now) or before * formerly < 0:
            return "doubted"
        if now != after or formerly not in (0, before):
            return "settled"
        return "unsure" if before and now and not formerly else None


class AbilityChange(NamedTuple):
    student_id: str
    from_sitting: str
    to_sitting: str
    change: float
    change_low: float
    change_high: float
    direction: str


class Followed(NamedTuple):
    student_id: str
    reports: dict[str, Report]  # by each sitting that they sat
    skills: dict[tuple[str, str], list[SkillChange]]  # the measured ones, by a sitting and the next
    abilities: list[AbilityChange]

    def with_verdict(self, pair: tuple[str, str], *verdicts: str) -> list[str]:
        return [each.attribute for each in self.skills.get(pair, []) if each.verdict in verdicts]


@dataclass(frozen=True)
class FollowedStudents:
    growth: GrowthResults

    @cached_property
    def _roster(self) -> Roster:
        return Roster([SittingRun(run.tables.folder) for run in self.growth.runs])  # type: ignore[arg-type]

    def group(self, column: str) -> pl.Series:
        """Every student's value, at their latest sitting."""
        if column not in self._roster.groupings:
            known = listing(self._roster.groupings) or "none"
            raise Refusal(
                f"There is no group named {column}; these sittings have {known}. "
                "`groups` under [responses] names them."
            )
        return self._roster.group(column)

    def members(self, within: Mapping[str, str], by: Sequence[str] = ()) -> pl.DataFrame:
        """All in these groups: their `student_id`, how many `sittings` they sat, and their `by` values."""
        values = [self.group(column).alias(str(place)) for place, column in enumerate(by)]
        rows = pl.DataFrame([self._roster.ids, pl.Series("sittings", self._roster.has_sat.sum(0)), *values])
        return rows.filter(True, *(self.group(column).fill_null("") == own for column, own in within.items()))

    def of(self, ids: pl.Series) -> Iterator[Followed]:
        for start in range(0, len(ids), AT_A_TIME):
            own = ids[start : start + AT_A_TIME]
            *told, skills, abilities = (
                each.filter(pl.col("student_id").is_in(own.implode())) for each in self._frames
            )
            reports = self._reports(told)
            verdicts = grouped(skills.rows(), lambda row: row[0])
            changes = grouped(map(AbilityChange._make, abilities.rows()), lambda row: row.student_id)
            for student in own:
                by_pair = _skills(verdicts.get(student, []), reports[student])
                yield Followed(student, reports[student], by_pair, changes.get(student, []))

    @cached_property
    def _frames(self) -> list[pl.DataFrame]:
        """Each sitting's reports, and then the verdicts on measured skills and the changes in ability."""
        folder, order = self.growth.tables.folder, pl.Enum(self.growth.sittings)
        told = [
            roster(run).select("student_id", "total_score", "max_score", "verdicts")
            for run in self.growth.runs
        ]
        skills = folder.read(STUDENT_GROWTH).drop_nulls("probability_gained")
        abilities = folder.read_or_empty(STUDENT_ABILITY_GROWTH)  # type: ignore[union-attr]
        return [
            *told,
            skills.select("student_id", "from_sitting", "to_sitting", "attribute", "verdict"),
            abilities.with_columns(DIRECTION)
            .select(AbilityChange._fields)
            .sort(pl.col("to_sitting").cast(order)),
        ]

    def _reports(self, told: Sequence[pl.DataFrame]) -> dict[str, dict[str, Report]]:
        reports: dict[str, dict[str, Report]] = {}
        for sitting, run, rows in zip(self.growth.sittings, self.growth.runs, told, strict=True):
            for student, earned, possible, verdicts in rows.iter_rows():
                bands = dict(zip(run.attributes, verdicts, strict=True))
                reports.setdefault(student, {})[sitting] = Report(earned, possible, bands)
        return reports


def _skills(
    rows: list[tuple[str, ...]], reports: Mapping[str, Report]
) -> dict[tuple[str, str], list[SkillChange]]:
    changes: dict[tuple[str, str], list[SkillChange]] = {}
    for _, earlier, later, attribute, verdict in rows:
        before, after = (
            reports[each].bands[attribute] if each in reports else None for each in (earlier, later)
        )
        changes.setdefault((earlier, later), []).append(SkillChange(attribute, before, after, verdict))
    return changes
