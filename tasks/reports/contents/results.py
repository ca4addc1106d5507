"""What a report reads: the stored tables of one run, with its attributes named as the board names them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from cdm_engine.design.identifiability import MIN_ITEMS
from tasks.analysis.pathways.profiles import Profiles, is_clear_order, is_firm
from tasks.runtime.stored import StoredRow, Tables, by, grouped, reworded
from tasks.study.reports import BoardWords, Language, ReportSettings, SkillWords, Translation
from tasks.wording.catalogues import borrowed
from tasks.wording.findings import decode
from tasks.wording.locales import writing
from tasks.wording.sentences import FEW, Words
from warehouse.folders import Folder
from warehouse.manifests import Manifest
from warehouse.migration import older_runs
from warehouse.readers.names import naturally
from warehouse.rewording import ROOT
from warehouse.schema.design import ATTRIBUTES
from warehouse.schema.diagnoses import ATTRIBUTE_MASTERY, SKILL_EVIDENCE
from warehouse.schema.groups import GROUP_MASTERY, GROUPS
from warehouse.schema.inputs import INTAKE, QMATRIX
from warehouse.schema.levels import LEVELS
from warehouse.schema.runs import FINDINGS
from warehouse.snapshot import RunEntry
from warehouse.store import Warehouse

LONGEST_TAG = 3
POOR_FIT = "model fit"  # the subject of the finding
ONLY_PASSAGES = "skills.only_passages"

LevelNames = dict[int, dict[int, str]]  # by year and level


@dataclass(frozen=True)
class Skill:
    attribute: str  # its heading in the Q-matrix
    position: int
    name: str
    description: str | None
    tag: str  # short enough for a chart: the heading if all are, or else the position


def skill_names(warehouse: Warehouse, runs: Iterable[RunEntry]) -> dict[str, str]:
    """The board's name for each attribute, from the last of these runs that has it."""
    return {key: name for run in runs for key, name in Results.of(warehouse, run, "en").words.skills.items()}


def level_names(warehouse: Warehouse, runs: Iterable[RunEntry]) -> LevelNames:
    levels = {run.year: Results.of(warehouse, run, "en").levels for run in runs}
    return {year: {number: row.name for number, row in own.items()} for year, own in levels.items()}


@dataclass(frozen=True)
class Results:
    run: RunEntry
    tables: Tables
    study: dict[str, Any]  # the settings that the run was made with
    settings: ReportSettings  # in the report's language
    usual_language: Language  # the study file's
    replaced_standard: int | None = None  # the year that it is linked to, if that has other results by now
    comparison: Folder | None = None  # the exam's current one, if this run is in it

    @classmethod
    def of(
        cls,
        warehouse: Warehouse,
        run: RunEntry,
        language: Language | None = None,
        wording: ReportSettings | None = None,
    ) -> Self:
        """Reads a stored run, in its own wording unless another is given."""
        folder = warehouse.folder(run)
        new = reworded(wording, folder) if wording else None
        results = cls.worded(run, Tables(folder), Manifest.read(folder.path).settings, new, language)
        snapshot = warehouse.snapshot()
        product = snapshot.current_product("comparison", run.exam)
        comparison = warehouse.folder(product) if product and run.run_id in product.run_ids else None
        return replace(
            results, replaced_standard=snapshot.replaced_standard(run.run_id), comparison=comparison
        )

    @classmethod
    def worded(
        cls,
        run: RunEntry,
        tables: Tables,
        study: dict[str, Any],
        wording: ReportSettings | None = None,
        language: Language | None = None,
    ) -> Self:
        """From tables that need not be in a warehouse. `study` has the settings that they were made with."""
        wording = wording or ReportSettings(**older_runs.full_wording(run.wording, study))
        fitted = wording.for_run([row.attribute for row in tables[ATTRIBUTES]], len(tables[LEVELS]))
        return cls(run, tables, study, fitted.in_language(language), wording.language)

    def speaking(self, other: ReportSettings) -> Self:
        """These results in another year's language, with that year's translations if this year has none."""
        own = self.settings.translation_for(other.language) or other.translation.for_run(
            [*self.attributes], len(self.levels)
        )
        languages = self.settings.languages | {
            other.language: own.model_copy(update={"phrases": other.translation.phrases})
        }
        return replace(
            self,
            settings=self.settings.model_copy(update={"language": other.language, "languages": languages}),
        )

    @cached_property
    def words(self) -> Words:
        names = {key: skill.name for key, skill in self.attributes.items()}
        return Words(self.settings.language, names, self.settings.translation.phrases)

    @property
    def title(self) -> str:
        return self.settings.title or self.run.exam

    @property
    def has_one_paper(self) -> bool:
        """Whether every student was scored on the same items, so that their totals can be compared."""
        intake = self.tables[INTAKE][0]
        return bool(intake.design != "booklets" and intake.blanks_are != "missing")

    @property
    def min_students(self) -> int:
        return int(self.study["groups"]["min_students"])

    @cached_property
    def n_students(self) -> int:
        return int(self.tables[INTAKE][0].students)

    @cached_property
    def attributes(self) -> dict[str, Skill]:
        """The attributes, in the order of a state's digits."""
        rows = sorted(self.tables[ATTRIBUTES], key=lambda row: row.position)
        are_short = all(len(row.attribute) <= LONGEST_TAG and row.attribute.isascii() for row in rows)
        tags = [row.attribute if are_short else str(row.position) for row in rows]
        return {row.attribute: self._skill(row, tag) for row, tag in zip(rows, tags, strict=True)}

    @property
    def wordings(self) -> tuple[Translation, Translation]:
        return self.settings.translation, self.settings.languages[ROOT]

    def _skill(self, row: StoredRow, tag: str) -> Skill:
        own, usual = (each.attributes.get(row.attribute, SkillWords()) for each in self.wordings)
        name = own.name or usual.name or row.attribute
        return Skill(row.attribute, row.position, name, own.description or usual.description, tag)

    @cached_property
    def undetermined(self) -> list[str]:
        """The attributes that the answers do not determine. No student gets a verdict on them."""
        return [row.attribute for row in self.tables[ATTRIBUTE_MASTERY] if not row.is_determined]

    @cached_property
    def only_passages(self) -> list[str]:
        """The undetermined attributes that coincide with declared passages."""
        limits = {row.attribute: decode(row.limitation_findings or "[]") for row in self.tables[ATTRIBUTES]}
        return [name for name, own in limits.items() if any(each.code == ONLY_PASSAGES for each in own)]

    @cached_property
    def determined(self) -> list[str]:
        return [name for name in self.attributes if name not in self.undetermined]

    @cached_property
    def by_mastery(self) -> list[StoredRow]:
        """The determined attributes' rows of `attribute_mastery`, the weakest first."""
        rows = (row for row in self.tables[ATTRIBUTE_MASTERY] if row.is_determined)
        return sorted(rows, key=lambda row: row.mastery)

    @cached_property
    def items_of(self) -> dict[str, list[str]]:
        required = [cell for cell in self.tables[QMATRIX] if cell.is_required]
        return {name: [cell.item for cell in required if cell.attribute == name] for name in self.attributes}

    @cached_property
    def groups(self) -> dict[str, list[StoredRow]]:
        """The rows of `groups` by column, with class 9 before class 10, and last those in no group."""
        return {
            column: sorted(rows, key=lambda row: (row.group_name is None, naturally(row.group_name or "")))
            for column, rows in grouped(self.tables[GROUPS], lambda row: row.grouped_by).items()
        }

    @cached_property
    def group_mastery(self) -> dict[tuple[str, str | None], list[StoredRow]]:
        return grouped(self.tables[GROUP_MASTERY], lambda row: (row.grouped_by, row.group_name))

    @cached_property
    def profiles(self) -> Profiles:
        return Profiles(
            self.tables, list(self.attributes), self.determined, self.study["pathways"]["coverage"]
        )

    @cached_property
    def order_is_clear(self) -> bool:
        """Whether an order of learning can be concluded.

        Otherwise no report states an order, or gives advice that rests on one.
        """
        return is_clear_order([row.support for row in self.profiles.order])

    @cached_property
    def firmly_placed(self) -> list[str]:
        """The attributes whose place in the order of learning a report may build on."""
        return [row.attribute for row in self.profiles.order if self.order_is_clear and is_firm(row.support)]

    @cached_property
    def shown_by_answers(self) -> str:
        """What the answers show: `skills`, `one_ability` or `nothing`.

        Without that test, a Q-matrix is taken to hold.
        """
        stated = "skills" if self.attributes else "one_ability"
        return next((row.answers_show for row in self.tables[SKILL_EVIDENCE]), stated)

    @cached_property
    def found_by(self) -> str | None:
        """Which of the two tests found the skills, if they apply."""
        return next((row.found_by for row in self.tables[SKILL_EVIDENCE]), None)

    @property
    def has_mixed_evidence(self) -> bool:
        return self.found_by in ("shuffles", "held_out")

    @cached_property
    def mastery_model(self) -> str:
        """`graded` or `discrete`. 0.1.0 stored no evidence, and had only the discrete model."""
        return next((row.mastery_model for row in self.tables[SKILL_EVIDENCE]), "discrete")

    @cached_property
    def borderline_marks(self) -> float | None:
        return next((row.borderline_marks for row in self.tables[SKILL_EVIDENCE]), None)

    @cached_property
    def fits_poorly(self) -> bool:
        return any(row.severity == "warning" and row.subject == POOR_FIT for row in self.tables[FINDINGS])

    @cached_property
    def levels(self) -> dict[int, StoredRow]:
        """The levels by number. One that the board did not name gets a name in the report's language."""
        rows, (own, usual) = self.tables[LEVELS], (each.levels for each in self.wordings)
        names = own.names or usual.names or [self.words("page.level", n=row.level) for row in rows]
        descriptors = own.descriptors or usual.descriptors or [None] * len(rows)
        return {
            row.level: replace(
                row, **{"name": names[row.level - 1], "descriptor": descriptors[row.level - 1]}
            )
            for row in rows
        }

    @cached_property
    def boundaries(self) -> list[float]:
        """The grade boundaries on the total score. It is empty if the levels are on the ability scale."""
        return [row.score_from for row in self.tables[LEVELS] if row.score_from is not None]

    @property
    def states_boundaries(self) -> bool:
        return bool(self.study["levels"].get("boundaries"))

    @property
    def has_levels(self) -> bool:
        """Whether to show levels.

        Grades always are, but levels of ability need answers that measure something.
        """
        return self.shown_by_answers != "nothing" or bool(self.boundaries)

    @cached_property
    def level_shares(self) -> dict[int, float]:
        """The share of students at each `ability_level`, which is the level that they are told."""
        total = sum(level.ability_students for level in self.levels.values())
        return {number: level.ability_students / total for number, level in self.levels.items()}

    def names(self, attributes: Iterable[str | None]) -> list[str]:
        return [self.attributes[attribute].name for attribute in attributes if attribute]

    def limitation(self, attribute: str) -> str:
        """The sentence that says why the exam cannot determine an attribute."""
        row, name = by("attribute", self.tables[ATTRIBUTES])[attribute], self.words.skill(attribute)
        if attribute in self.only_passages:
            return self.words("skill.only_passage", name=name)
        if row.never_without:
            others = [each for each in self.attributes if f", {each}, " in f", {row.never_without}, "]
            return self.words("skill.never_without", name=name, others=self.names(others))
        return self.words("skill.weak" if row.items >= MIN_ITEMS else "skill.thin", name=name, n=row.items)


def untranslated(results: Results) -> Iterator[str]:
    """Messages on what a report cannot give in its language.

    The board's usual words count as the study file's language.
    """
    t, settings, code = Words(), results.settings, results.settings.language
    if phrases := borrowed(code, settings.translation.phrases):
        key = (
            "terminal.report.in_other_script"
            if results.words.has_other_script
            else "terminal.report.in_english"
        )
        yield t(key, language=code, n=len(phrases), keys=phrases[:FEW])
    if writing(code) != writing(results.usual_language) and (missing := list(_missing(results))):
        yield t("terminal.report.untranslated", language=code, settings=t.listing(missing))


def _missing(results: Results) -> Iterator[str]:
    own, usual = results.wordings
    yield from (
        name for name in BoardWords.model_fields if getattr(results.settings, name) and not getattr(own, name)
    )
    yield from (f"levels.{name}" for name, words in usual.levels if words and not getattr(own.levels, name))
    for key, skill in usual.attributes.items():
        other = own.attributes.get(key, SkillWords())
        yield from (f"attributes.{key}.{name}" for name, words in skill if words and not getattr(other, name))
