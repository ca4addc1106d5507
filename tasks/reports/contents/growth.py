"""What a report of growth reads: its stored tables, and the results of each sitting."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import polars as pl

from tasks.products.growth.groups import MOST_GROUPS
from tasks.reports.contents.notes import reasons
from tasks.reports.contents.results import Results, skill_names
from tasks.runtime.stored import StoredRow, Tables, grouped
from tasks.study.reports import Language
from tasks.wording.sentences import Words, number
from warehouse.errors import Refusal
from warehouse.schema import growth as schema
from warehouse.store import Warehouse

# As `pairs.direction`, for a frame of students' changes in ability
DIRECTION = (
    pl.when(pl.col("change_low") > 0)
    .then(pl.lit("rose"))
    .when(pl.col("change_high") < 0)
    .then(pl.lit("fell"))
    .otherwise(pl.lit("unclear"))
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

    def unlisted(self, column: str | None) -> str | None:
        """Where to find this column's groups, if they are too many for the board's page."""
        t, count = self.words, len({row.group_name for row in self.abilities[column]})
        if count <= MOST_GROUPS:
            return None
        skills = t("growth.groups_no_skills", most=MOST_GROUPS) if self.measured else None
        return t.sentences(t("growth.groups_many", groups=count), skills)
