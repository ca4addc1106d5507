"""What a report reads: the stored tables of one run, with its attributes named as the board names them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from tasks.pathways.settings import FIRM_SUPPORT
from tasks.reports.rows import Row, Tables, by, grouped
from tasks.reports.settings import Language, ReportSettings
from tasks.reports.wording import Words
from warehouse.manifests import Manifest
from warehouse.schema.design import ATTRIBUTES
from warehouse.schema.diagnoses import ATTRIBUTE_MASTERY
from warehouse.schema.groups import GROUP_MASTERY
from warehouse.schema.inputs import INTAKE, QMATRIX
from warehouse.schema.levels import LEVELS
from warehouse.schema.pathways import PATHWAY_ROUTES, PATHWAY_STATES, STEP_SUPPORT
from warehouse.snapshot import RunEntry
from warehouse.store import Warehouse

LONGEST_TAG = 3


@dataclass(frozen=True)
class Skill:
    attribute: str  # its heading in the Q-matrix
    position: int
    name: str
    description: str | None
    tag: str  # short enough for a chart: the heading if all are, or else the position


@dataclass(frozen=True)
class Step:
    """A state on a pathway. The first gains no attribute, and has no support."""

    step: int
    state: str
    attribute: str | None
    support: float | None
    rests_on: str | None
    students: float


def is_firm(support: float | None) -> bool:
    return (support or 0) >= FIRM_SUPPORT


def skill_names(warehouse: Warehouse, runs: Iterable[RunEntry]) -> dict[str, str]:
    """The board's name for each attribute, from the last of these runs that has it."""
    return {row.attribute: row.name for run in runs for row in Tables(warehouse.folder(run))[ATTRIBUTES]}


@dataclass(frozen=True)
class Results:
    run: RunEntry
    tables: Tables
    study: dict[str, Any]  # the settings that the run was made with
    settings: ReportSettings

    @classmethod
    def of(cls, warehouse: Warehouse, run: RunEntry, language: Language | None = None) -> Self:
        folder = warehouse.folder(run)
        study = Manifest.read(folder.path).settings
        settings = ReportSettings(**run.wording | ({"language": language} if language else {}))
        return cls(run, Tables(folder), study, settings)

    @cached_property
    def words(self) -> Words:
        return Words(self.settings.language, {key: skill.name for key, skill in self.attributes.items()})

    @property
    def title(self) -> str:
        return self.settings.title or self.run.exam

    @property
    def min_students(self) -> int:
        return int(self.study["groups"]["min_students"])

    @cached_property
    def n_students(self) -> int:
        return int(self.tables[INTAKE][0].students)

    @cached_property
    def attributes(self) -> dict[str, Skill]:
        """In a state's order."""
        rows = sorted(self.tables[ATTRIBUTES], key=lambda row: row.position)
        are_short = all(len(row.attribute) <= LONGEST_TAG and row.attribute.isascii() for row in rows)
        tags = [row.attribute if are_short else str(row.position) for row in rows]
        return {
            row.attribute: Skill(row.attribute, row.position, row.name, row.description, tag)
            for row, tag in zip(rows, tags, strict=True)
        }

    @cached_property
    def undetermined(self) -> list[str]:
        """The attributes that neither the Q-matrix nor the answers settle. Nobody gets a verdict on them."""
        return [row.attribute for row in self.tables[ATTRIBUTE_MASTERY] if not row.is_determined]

    @cached_property
    def determined(self) -> list[str]:
        return [name for name in self.attributes if name not in self.undetermined]

    @cached_property
    def items_of(self) -> dict[str, list[str]]:
        required = [cell for cell in self.tables[QMATRIX] if cell.is_required]
        return {name: [cell.item for cell in required if cell.attribute == name] for name in self.attributes}

    @cached_property
    def group_mastery(self) -> dict[tuple[str, str | None], list[Row]]:
        return grouped(self.tables[GROUP_MASTERY], lambda row: (row.grouped_by, row.group_name))

    @cached_property
    def states(self) -> dict[str, Row]:
        return by("state", self.tables[PATHWAY_STATES])

    @cached_property
    def levels(self) -> dict[int, Row]:
        """A level that the board did not name is named in the report's language."""
        rows = self.tables[LEVELS]
        if not self.study["levels"]["names"]:
            rows = [replace(row, **{"name": self.words("page.level", n=row.level)}) for row in rows]
        return by("level", rows)

    @cached_property
    def path(self) -> list[Step]:
        return self.pathway(1)

    @cached_property
    def uncertain_steps(self) -> list[Step]:
        return [step for step in self.path[1:] if not is_firm(step.support)]

    def pathway(self, number: int) -> list[Step]:
        supports = {
            row.step: (row.support, row.rests_on)
            for row in self.tables[STEP_SUPPORT]
            if row.pathway == number
        }
        steps = []
        for row in self.tables[PATHWAY_ROUTES]:
            if row.pathway == number:
                support, rests_on = supports.get(row.step, (None, None))
                students = self.states[row.state].students
                steps.append(Step(row.step, row.state, row.attribute, support, rests_on, students))
        return sorted(steps, key=lambda step: step.step)

    def names(self, attributes: Iterable[str | None]) -> list[str]:
        return [self.attributes[attribute].name for attribute in attributes if attribute]

    def limitation(self, attribute: str) -> str:
        """Why the exam cannot determine it."""
        row = by("attribute", self.tables[ATTRIBUTES])[attribute]
        if row.never_without:
            others = [name for name in self.attributes if f", {name}, " in f", {row.never_without}, "]
            return self.words(
                "skill.never_without", name=row.name, others=self.words.listing(self.names(others))
            )
        return self.words("skill.thin", name=row.name, n=row.items)
