"""The calibrated items of a stored year, and of all the years that are linked to it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypeVar

import polars as pl

from cdm_engine import Patterns, Posterior
from cdm_engine.planning import Bank
from tasks.analysis.models.fits import Diagnosis
from tasks.intake.scores import pooled
from tasks.runtime.stored import StoredRun
from warehouse.errors import Refusal
from warehouse.readers.names import fold
from warehouse.schema.comparisons import ANCHOR_ITEMS, COHORT_LINKS
from warehouse.schema.diagnoses import SKILL_EVIDENCE
from warehouse.schema.inputs import INTAKE, ITEMS
from warehouse.store import Warehouse

T = TypeVar("T")
Occurrence = tuple[int, str]  # a year, and an item's name in it


class CalibratedYear(StoredRun):
    """A stored year whose calibrated items can be planned with."""

    @classmethod
    def open(cls, warehouse: Warehouse, exam: str, year: int) -> Self:
        run = cls(warehouse.folder(warehouse.snapshot().require_current(exam, year)))
        if not run.folder.has(SKILL_EVIDENCE):
            raise Refusal(
                f"{exam} {year} has no Bayesian fit of skills to plan from. Ingest it with a Q-matrix; "
                "`cogpath propose` can find one."
            )
        if not run.has_skills:
            raise Refusal(
                f"The answers of {exam} {year} show no separate skills, so no plan can rest on them."
            )
        return run

    @property
    def has_skills(self) -> bool:
        return (
            self.folder.has(SKILL_EVIDENCE) and self.folder.read(SKILL_EVIDENCE)["skills_are_distinct"].item()
        )

    @cached_property
    def posterior(self) -> Posterior:
        return self.derive(_posterior)

    @cached_property
    def bank(self) -> Bank:
        return Bank.of(self.posterior)

    @cached_property
    def marks(self) -> dict[str, float]:
        return dict(self.folder.read(ITEMS).select("item", "max_score").rows())

    @cached_property
    def booklets(self) -> Patterns | None:
        return self.derive(pooled) if self.folder.read(INTAKE)["design"].item() == "booklets" else None


@dataclass(frozen=True, eq=False)
class ItemPool:
    """Every question of the linked years, once.

    Its parameters come from the year planned from, or else the nearest. A passage is as the nearest year
    that set any of it had it.
    """

    bank: Bank
    places: dict[str, list[Occurrence]]  # by its name in the bank: where it was set, that year first
    marks: dict[str, float]
    anchors: list[str]  # those of the year planned from that have not drifted
    skills: Mapping[str, str]  # the board's name for each attribute

    @classmethod
    def of(cls, warehouse: Warehouse, base: CalibratedYear, skills: Mapping[str, str]) -> Self:
        exam = str(base.folder.labels["exam"])
        links, anchors = _comparison(warehouse, exam)
        same = _components([((a, old), (b, new)) for a, b, old, new, _ in anchors])
        bank, marks = base.bank, dict(base.marks)
        places = {item: _first(same, (base.year, item)) for item in bank.items}
        for other in _linked(warehouse, exam, base.year, links):
            known = {place for each in places.values() for place in each}
            taken = set(map(fold, places))
            names = {
                item: f"{item} ({other.year})" if fold(item) in taken else item
                for item in other.bank.items
                if (other.year, item) not in known
            }
            bank = bank.joined(other.bank, names, str(other.year))
            kept = {item: name for item, name in names.items() if name in bank.categories}
            places |= {name: _first(same, (other.year, item)) for item, name in kept.items()}
            marks |= {name: other.marks[item] for item, name in kept.items()}
        drifted = {new for _, year, _, new, has_drifted in anchors if has_drifted and year == base.year}
        return cls(bank, places, marks, [item for item in base.bank.items if item not in drifted], skills)

    def find(self, name: str) -> list[str]:
        """The questions that have this name in the bank, or else those that had it in some year."""
        own = [item for item in self.places if fold(item) == fold(name)]
        return own or [
            item for item, places in self.places.items() if fold(name) in {fold(n) for _, n in places}
        ]

    def attributes(self, names: Iterable[str]) -> tuple[str, ...]:
        """The heading of each skill, which may be given by its heading or by the board's name."""
        headings = {fold(name): attribute for attribute, name in self.skills.items()}
        headings |= {fold(attribute): attribute for attribute in self.bank.qmatrix.attributes}
        return tuple(headings.get(fold(name), name) for name in names)


def _posterior(posterior: Diagnosis) -> Posterior:
    return posterior


def _comparison(
    warehouse: Warehouse, exam: str
) -> tuple[list[tuple[int, int]], list[tuple[int, int, str, str, bool | None]]]:
    """The pairs of linked years, and the anchors of every pair."""
    if not (entry := warehouse.snapshot().current_product("comparison", exam)):
        return [], []
    stored, years = warehouse.folder(entry), ("from_year", "to_year")
    links = stored.read(COHORT_LINKS).filter(pl.col("link") != "unlinked").select(years)
    return links.rows(), stored.read(ANCHOR_ITEMS).select(*years, "from_item", "item", "has_drifted").rows()


def _linked(
    warehouse: Warehouse, exam: str, base: int, links: list[tuple[int, int]]
) -> Iterator[CalibratedYear]:
    """The years with distinct skills that are linked to `base`, nearest first. A tie goes to the later."""
    for year in sorted(
        _components(links).get(base, {base}) - {base}, key=lambda year: (abs(year - base), -year)
    ):
        other = CalibratedYear(warehouse.folder(warehouse.snapshot().require_current(exam, year)))
        if other.has_skills:
            yield other


def _components(pairs: list[tuple[T, T]]) -> dict[T, set[T]]:
    """The connected component of each node, in the graph whose edges are these pairs."""
    found: dict[T, set[T]] = {}
    for one, other in pairs:
        joined = found.get(one, {one}) | found.get(other, {other})
        found |= dict.fromkeys(joined, joined)
    return found


def _first(same: dict[Occurrence, set[Occurrence]], place: Occurrence) -> list[Occurrence]:
    return [place, *sorted(same.get(place, set()) - {place})]
