"""The stored tables of growth, and the headlines that its reports begin with."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import polars as pl

from tasks.products.growth.groups import MOST_GROUPS
from tasks.reports.contents.headlines import Headline, cautions
from tasks.reports.contents.notes import reasons
from tasks.reports.contents.results import Results, skill_names
from tasks.runtime.stored import StoredRow, Tables, grouped
from tasks.study.reports import Language
from tasks.wording.sentences import LONGEST_LIST, Words, number, points
from warehouse.errors import Refusal
from warehouse.schema import growth as schema
from warehouse.store import Warehouse

NOTABLE_GAP = 0.05  # between the shares of marks of leavers and stayers, to earn a caution; by judgement

# What the interval of a change in ability lets one say
DIRECTION = (
    pl.when(pl.col("change_low") > 0)
    .then(pl.lit("rose"))
    .when(pl.col("change_high") < 0)
    .then(pl.lit("fell"))
    .otherwise(pl.lit("level"))
    .alias("direction")
)


def is_gain(before: str, after: str) -> bool:
    """Whether a move between two states gains some attribute, and loses none."""
    return before != after and all(map(str.__le__, before, after))


def is_contradicted(step: StoredRow) -> bool:
    return "contradicted" in (step.comes_first, step.helps)


@dataclass(frozen=True)
class GrowthResults:
    name: str
    tables: Tables
    runs: list[Results]  # earliest first
    words: Words

    @classmethod
    def of(cls, warehouse: Warehouse, exam: str, language: Language | None = None) -> Self:
        snapshot = warehouse.snapshot()
        if not (entry := snapshot.current_product(schema.GROWTH, exam)):
            raise Refusal(
                f"No students of {exam} are followed over current runs. `cogpath follow` does that."
            )
        entries = [snapshot.find(run_id) for run_id in entry.run_ids]
        runs = [Results.of(warehouse, run, language) for run in entries]
        latest = runs[-1].words
        words = replace(latest, skills=skill_names(warehouse, entries) | dict(latest.skills))
        return cls(entry.exam, Tables(warehouse.folder(entry)), runs, words)

    @property
    def title(self) -> str:
        return self.runs[-1].settings.title or self.name

    @cached_property
    def intervals(self) -> dict[tuple[str, str], list[StoredRow]]:
        """The transitions between each sitting and the next."""
        return grouped(
            self.tables[schema.ATTRIBUTE_TRANSITIONS], lambda row: (row.from_sitting, row.to_sitting)
        )

    @cached_property
    def measured(self) -> dict[tuple[str, str], list[StoredRow]]:
        """The same, for only the attributes whose growth is measured."""
        rows = {pair: [row for row in own if row.direction] for pair, own in self.intervals.items()}
        return {pair: own for pair, own in rows.items() if own}

    @cached_property
    def abilities(self) -> dict[str | None, list[StoredRow]]:
        """The measured changes in ability, by the column of their groups; everyone's are under None."""
        rows = (row for row in self.tables[schema.ABILITY_GROWTH] if row.change is not None)
        return grouped(rows, lambda row: row.grouped_by)

    @cached_property
    def sittings(self) -> list[str]:
        return [row.sitting for row in self.tables[schema.GROWTH_SITTINGS]]

    @cached_property
    def attributes(self) -> list[str]:
        """The attributes, in the order of a state's digits."""
        return list(dict.fromkeys(row.attribute for row in self.tables[schema.SITTING_MASTERY]))

    @property
    def fit(self) -> StoredRow:
        return self.tables[schema.GROWTH_FIT][0]

    def reasons(self, rows: list[StoredRow]) -> list[str]:
        return reasons(rows, self.words)

    def held(self, state: str) -> list[str]:
        """The attributes that a state of `state_moves` holds."""
        return [name for name, digit in zip(self.attributes, state, strict=True) if digit == "1"]

    def size(self, row: StoredRow) -> str:
        """A change in ability, with its interval."""
        value, low, high = (number(each, 2, "+") for each in (row.change, row.change_low, row.change_high))
        return self.words("growth.with_range", value=value, low=low, high=high)

    def headlines(self) -> list[Headline]:
        changes = [self._change(*pair, rows) for pair, rows in self.measured.items()]
        findings = [*self._ability(), *changes, *self.unmeasured, *self.doubts, *self._pathway()]
        return [*findings, *self._groups(), self._matched(), *self._leavers(), *self._drift()]

    @cached_property
    def unmeasured(self) -> list[Headline]:
        """What cannot be measured at all between some sittings: the ability, the skills, or either."""
        t, missing = self.words, dict[str, dict[tuple[str, str], list[StoredRow]]]()
        rows = (row for row in self.tables[schema.ABILITY_GROWTH] if not row.grouped_by)
        abilities = grouped(rows, lambda row: (row.from_sitting, row.to_sitting))
        for pair in pairwise(self.sittings):
            lacking = [row for row in abilities.get(pair, []) if row.change is None]
            skills = [] if pair in self.measured else self.intervals.get(pair, [])
            if pair not in self.measured and (lacking or not abilities):
                missing.setdefault("any", {})[pair] = lacking or skills
            elif lacking or skills:
                missing.setdefault("ability" if lacking else "skills", {})[pair] = lacking or skills
        headlines = []
        for kind, pairs in missing.items():
            is_all = len(pairs) == len(self.sittings) - 1
            spans = [(self.sittings[0], self.sittings[-1])] if is_all else list(pairs)
            lead = t(f"growth.no_{kind}", spans=[t("growth.span", earlier=a, later=b) for a, b in spans])
            why = self.reasons([row for own in pairs.values() for row in own])
            headlines.append(Headline(lead, t.sentences(*why), kind == "any"))
        return headlines

    @cached_property
    def doubts(self) -> list[Headline]:
        """A sitting's doubts about its skills bear on their growth too."""
        judged = (run for run in self.runs if self.measured and run.determined)
        leads = dict.fromkeys(each.lead for run in judged for each in cautions(run, "student"))
        return [Headline(self.words.sentences(*leads), self.words("growth.doubted_skills"), True)] * bool(
            leads
        )

    def _ability(self) -> Iterator[Headline]:
        """One claim, from the first sitting to the last. A broken chain has one for each of its links."""
        t, fit, steps = self.words, self.fit, self.abilities.get(None, [])
        if fit.ability_change is None:
            spans = [(r.from_sitting, r.to_sitting, r.change, r.change_low, r.change_high) for r in steps]
        else:
            whole = fit.ability_change, fit.ability_change_low, fit.ability_change_high
            spans = [(fit.from_sitting, fit.to_sitting, *whole)]
        for earlier, later, change, low, high in spans:
            kind = "rose" if low > 0 else "fell" if high < 0 else "level"
            lead = t(f"growth.ability_{kind}", earlier=earlier, later=later, size=number(abs(change), 2))
            parts = [
                t("growth.ability_step", earlier=r.from_sitting, later=r.to_sitting, size=self.size(r))
                for r in steps
                if len(steps) > len(spans)
            ]
            detail = t("growth.ability_detail", low=number(low, 2, "+"), high=number(high, 2, "+"))
            yield Headline(lead, t.sentences(detail, *parts, self._students(steps[-1].to_sitting == later)))

    def _students(self, is_latest: bool) -> str | None:
        """How many students' own answers show a change, between the last two sittings that are linked."""
        if not is_latest:
            return None
        last = self.abilities[None][-1]
        pair = {"from_sitting": last.from_sitting, "to_sitting": last.to_sitting}
        rows = self.tables.folder.read(schema.STUDENT_ABILITY_GROWTH).filter(**pair)
        counts = Counter(dict(rows.group_by(DIRECTION).len().rows()))
        return self.words(
            "growth.ability_students", **pair, students=rows.height, rose=counts["rose"], fell=counts["fell"]
        )

    def _groups(self) -> Iterator[Headline]:
        t = self.words
        for column, rows in ((column, rows) for column, rows in self.abilities.items() if column):
            last = max(rows, key=lambda row: self.sittings.index(row.to_sitting))
            latest = [row for row in rows if row.to_sitting == last.to_sitting]
            if len(latest) <= LONGEST_LIST:
                detail = [
                    t("growth.group_size", name=row.group_name or t("page.no_group"), size=self.size(row))
                    for row in latest
                ]
            else:
                rose, fell = sum(r.change_low > 0 for r in latest), sum(r.change_high < 0 for r in latest)
                detail = [t("growth.groups_counted", groups=len(latest), rose=rose, fell=fell)]
            lead = t("growth.by_group", column=column, earlier=last.from_sitting, later=last.to_sitting)
            yield Headline(lead, t.sentences(*detail, self.unlisted(column)))

    def unlisted(self, column: str | None) -> str | None:
        """Where to find this column's groups, if they are too many for the board's page."""
        t, count = self.words, len({row.group_name for row in self.abilities[column]})
        if count <= MOST_GROUPS:
            return None
        skills = t("growth.groups_no_skills", most=MOST_GROUPS) if self.measured else None
        return t.sentences(t("growth.groups_many", groups=count), skills)

    def _change(self, earlier: str, later: str, rows: list[StoredRow]) -> Headline:
        t, by_direction = self.words, grouped(rows, lambda row: row.direction)

        def named(row: StoredRow) -> str:
            name = t.skill(row.attribute)
            return (
                name
                if row.direction == "unclear"
                else t("growth.sized", name=name, change=points(row.change))
            )

        kinds = [kind for kind in ("growth", "decline", "unclear") if kind in by_direction]
        detail = [t(f"growth.detail_{kind}", names=list(map(named, by_direction[kind]))) for kind in kinds]
        lead = t(f"growth.lead_{kinds[0]}", earlier=earlier, later=later, n=len(by_direction[kinds[0]]))
        return Headline(lead, t.sentences(*detail, *self.reasons(self.intervals[earlier, later])))

    def _pathway(self) -> Iterator[Headline]:
        t, steps = self.words, self.tables[schema.PATHWAY_TESTS]
        if not (tested := [row for row in steps if row.comes_first != "assumed"]):
            return
        borne_out = sum(row.comes_first == "confirmed" and row.helps != "contradicted" for row in tested)
        against = [row for row in tested if is_contradicted(row)]
        kind = (
            "against" if against else "all" if borne_out == len(tested) else "some" if borne_out else "open"
        )
        lead = t(f"growth.path_{kind}", count=len(against) or borne_out, n=len(tested))
        yield Headline(lead, t.sentences(*map(self.step_in_words, against or tested)), bool(against))

    def step_in_words(self, row: StoredRow) -> str:
        t, names = self.words, {"earlier": row.earlier, "later": row.later}
        order = t(f"growth.first_{row.comes_first}", **names, share=row.in_order)
        return t.sentences(
            order, t(f"growth.helps_{row.helps}", **names, yes=row.gain_with, no=row.gain_without)
        )

    def _matched(self) -> Headline:
        t, (first, *later) = self.words, self.tables[schema.GROWTH_SITTINGS]
        lead = t("growth.followed", students=self.fit.students, sittings=len(later) + 1)
        if all(row.students == self.fit.students for row in (first, *later)):
            return Headline(lead, t("growth.all_sat"))
        detail = [
            t("growth.matched", sitting=r.sitting, matched=r.matched, students=r.students) for r in later
        ]
        return Headline(
            lead, t.sentences(t("growth.began", sitting=first.sitting, students=first.students), *detail)
        )

    def _leavers(self) -> Iterator[Headline]:
        t = self.words
        for row in (row for row in self.tables[schema.GROWTH_SITTINGS] if row.leavers_score is not None):
            differs = abs(row.leavers_score - row.stayers_score) >= NOTABLE_GAP
            scores = t("growth.leavers_scores", left=row.leavers_score, stayed=row.stayers_score)
            detail = t.sentences(scores, t("growth.leavers_differ") if differs else None)
            yield Headline(t("growth.leavers", n=row.leavers, sitting=row.sitting), detail, differs)

    def _drift(self) -> Iterator[Headline]:
        t = self.words
        if drifted := [row.item for row in self.tables[schema.GROWTH_ANCHORS] if row.has_drifted]:
            yield Headline(
                t("growth.drifted", items=list(dict.fromkeys(drifted))), t("growth.drifted_detail"), True
            )
