"""What a report reads: the stored tables of one run, with its attributes named as the board names them."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Self, TypeVar

from tasks.pathways.settings import FIRM_SUPPORT
from tasks.reports.settings import Language, ReportSettings
from tasks.reports.wording import Words
from warehouse import schema
from warehouse.folders import Folder
from warehouse.manifests import Manifest
from warehouse.snapshot import RunEntry
from warehouse.store import Warehouse

Row = SimpleNamespace
Key = TypeVar("Key")
Member = TypeVar("Member")
LONGEST_TAG = 3


class Tables:
    """`tables.levels` is the rows of the table `levels`, read once. One that was not written has none."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder

    def __getattr__(self, name: str) -> list[Row]:
        table = next((each for each in schema.tables() if each.name == name), None)
        if table is None:
            raise AttributeError(name)
        rows = [Row(**row) for row in self.folder.read(table).to_dicts()] if self.folder.has(table) else []
        setattr(self, name, rows)
        return rows


def is_firm(support: float | None) -> bool:
    return (support or 0) >= FIRM_SUPPORT


def by(column: str, rows: Iterable[Row]) -> dict[Any, Row]:
    return {getattr(row, column): row for row in rows}


def grouped(members: Iterable[Member], key: Callable[[Member], Key]) -> dict[Key, list[Member]]:
    groups = defaultdict(list)
    for member in members:
        groups[key(member)].append(member)
    return dict(groups)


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
        settings = ReportSettings(**study["reports"] | ({"language": language} if language else {}))
        return cls(run, Tables(folder), study, settings)

    @property
    def words(self) -> Words:
        return Words(self.settings.language)

    @property
    def title(self) -> str:
        return self.settings.title or self.run.exam

    @property
    def min_students(self) -> int:
        return int(self.study["groups"]["min_students"])

    @cached_property
    def n_students(self) -> int:
        return int(self.tables.intake[0].students)

    @cached_property
    def attributes(self) -> dict[str, Row]:
        """In a state's order. A `tag` is short enough for a chart: the heading if it is, else a number."""
        rows = sorted(self.tables.attributes, key=lambda row: row.position)
        are_short = all(len(row.attribute) <= LONGEST_TAG and row.attribute.isascii() for row in rows)
        tagged = (Row(**vars(row), tag=row.attribute if are_short else str(row.position)) for row in rows)
        return by("attribute", tagged)

    @cached_property
    def undetermined(self) -> list[str]:
        """The attributes that neither the Q-matrix nor the answers settle. Nobody gets a verdict on them."""
        return [row.attribute for row in self.tables.attribute_mastery if not row.is_determined]

    @cached_property
    def determined(self) -> list[str]:
        return [name for name in self.attributes if name not in self.undetermined]

    @cached_property
    def items_of(self) -> dict[str, list[str]]:
        required = [cell for cell in self.tables.qmatrix if cell.is_required]
        return {name: [cell.item for cell in required if cell.attribute == name] for name in self.attributes}

    @cached_property
    def group_mastery(self) -> dict[tuple[str, str | None], list[Row]]:
        return grouped(self.tables.group_mastery, lambda row: (row.grouped_by, row.group_name))

    @cached_property
    def states(self) -> dict[str, Row]:
        return by("state", self.tables.pathway_states)

    @cached_property
    def levels(self) -> dict[int, Row]:
        """A level that the board did not name is named in the report's language."""
        names = self.study["levels"]["names"]
        return {
            row.level: Row(**vars(row) | ({} if names else {"name": self.words("page.level", n=row.level)}))
            for row in self.tables.levels
        }

    @cached_property
    def path(self) -> list[Row]:
        return self.pathway(1)

    @cached_property
    def uncertain_steps(self) -> list[Row]:
        return [step for step in self.path[1:] if not is_firm(step.support)]

    def pathway(self, number: int) -> list[Row]:
        """Its states in order, with the attribute gained at each and the support for that step."""
        support = by("step", (row for row in self.tables.step_support if row.pathway == number))
        route = [row for row in self.tables.pathway_routes if row.pathway == number]
        unsupported = Row(support=None, rests_on=None)
        return [
            Row(**vars(self.states[row.state]) | vars(support.get(row.step, unsupported)) | vars(row))
            for row in sorted(route, key=lambda row: row.step)
        ]

    def names(self, attributes: Iterable[str]) -> list[str]:
        return [self.attributes[attribute].name for attribute in attributes]

    def limitation(self, attribute: str) -> str:
        """Why the exam cannot determine it."""
        row = self.attributes[attribute]
        if row.never_without:
            others = [name for name in self.attributes if f", {name}, " in f", {row.never_without}, "]
            return self.words(
                "skill.never_without", name=row.name, others=self.words.listing(self.names(others))
            )
        return self.words("skill.thin", name=row.name, n=row.items)
