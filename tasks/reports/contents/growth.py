"""The stored tables of growth, and the headlines that its reports begin with."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from tasks.reports.contents.headlines import Headline
from tasks.reports.contents.notes import reasons
from tasks.reports.contents.results import Results, skill_names
from tasks.runtime.stored import StoredRow, Tables, grouped
from tasks.study.reports import Language
from tasks.wording.sentences import Words, points
from warehouse.errors import Refusal
from warehouse.schema import growth as schema
from warehouse.store import Warehouse

NOTABLE_GAP = 0.05  # between the shares of marks of leavers and stayers, to earn a caution; by judgement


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

    @property
    def is_graded(self) -> bool:
        """Of a growth that was measured. Only the discrete model has a deviance."""
        return self.tables[schema.GROWTH_FIT][0].reported_deviance is None

    def reasons(self, rows: list[StoredRow]) -> list[str]:
        return reasons(rows, self.words)

    def headlines(self) -> list[Headline]:
        changes = [self._change(*pair, rows) for pair, rows in self.intervals.items()]
        return [*changes, *self._pathway(), self._matched(), *self._leavers(), *self._drift()]

    def _change(self, earlier: str, later: str, rows: list[StoredRow]) -> Headline:
        t, by_direction = self.words, grouped(rows, lambda row: row.direction)
        if list(by_direction) == [None]:
            lead = t("growth.unmeasured", earlier=earlier, later=later)
            return Headline(lead, t.sentences(*self.reasons(rows)), True)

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
        return Headline(lead, t.sentences(*detail, *self.reasons(rows)))

    def _pathway(self) -> Iterator[Headline]:
        t, steps = self.words, self.tables[schema.PATHWAY_TESTS]
        if not (tested := [row for row in steps if row.comes_first != "assumed"]):
            return
        borne_out = sum(row.comes_first == "confirmed" and row.helps != "contradicted" for row in tested)
        against = sum("contradicted" in (row.comes_first, row.helps) for row in tested)
        kind = (
            "against" if against else "all" if borne_out == len(tested) else "some" if borne_out else "open"
        )
        lead = t(f"growth.path_{kind}", count=against or borne_out, n=len(tested))
        yield Headline(lead, t.sentences(*map(self.step_in_words, tested)), bool(against))

    def step_in_words(self, row: StoredRow) -> str:
        t, names = self.words, {"earlier": row.earlier, "later": row.later}
        order = t(f"growth.first_{row.comes_first}", **names, share=row.in_order)
        return t.sentences(
            order, t(f"growth.helps_{row.helps}", **names, yes=row.gain_with, no=row.gain_without)
        )

    def _matched(self) -> Headline:
        t, (first, *later) = self.words, self.tables[schema.GROWTH_SITTINGS]
        lead = t(
            "growth.followed", students=self.tables[schema.GROWTH_FIT][0].students, sittings=len(later) + 1
        )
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
