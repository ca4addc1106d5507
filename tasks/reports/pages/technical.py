"""The technical report, for a regulator. It holds no student's data."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import tomli_w

from tasks.analysis.statistics.precision import MOST_GROUPS, Precision, ScoreSummary, stored_summary
from tasks.reports.charts.distributions import error_chart, hci_bins, hci_chart, total_chart
from tasks.reports.charts.hierarchy import hierarchy_chart, hierarchy_links
from tasks.reports.contents.caveats import general, unheadlined
from tasks.reports.contents.headlines import A_LITTLE, CLEARLY, RELIABLE_FOR_ONE, Headline, doubts, headlines
from tasks.reports.contents.model_choice import ModelChoice
from tasks.reports.contents.notes import Note, by_subject, condensed, worst_rows
from tasks.reports.contents.order import order_finding
from tasks.reports.contents.pairs import YearPair, pairs
from tasks.reports.contents.results import Results, Skill
from tasks.reports.pages.item_review import ReviewedItem, item_review
from tasks.reports.pages.rendering import in_its_numerals, render
from tasks.runtime.stored import StoredRow, StoredRun, Tables, grouped
from tasks.study import Study
from tasks.wording.limits import LIMITS
from tasks.wording.sentences import marks
from warehouse.disclosure import ALL_GROUPS, kept_figures
from warehouse.schema.amendments import KEPT_GROUPS
from warehouse.schema.groups import GROUPS, ROUNDED_GROUPS
from warehouse.schema.inputs import INTAKE, ITEM_MARKS, QMATRIX, STUDENTS
from warehouse.schema.models import ABILITY_ITEMS, ITEM_FITS, ITEM_PROBABILITIES
from warehouse.store import Warehouse

MOST_COMBINATIONS = 16  # of one item's attributes: all that four of them have
DIF_NOTES = "groups.dif_"  # how the codes start of the notes that the section on DIF gives
COMMAND = "cogpath ingest responses --exam {exam} --year {year} --study study.toml"


@dataclass(frozen=True)
class ItemStep:
    label: str
    required: list[Skill]
    combinations: list[StoredRow]
    left_out: int

    def held(self, combination: StoredRow) -> list[str]:
        return [
            skill.name for skill, digit in zip(self.required, combination.held, strict=True) if int(digit)
        ]


@dataclass(frozen=True)
class GroupPrecision:
    column: str
    shown: list[tuple[StoredRow, Precision]]
    withheld: int
    too_many: int


@in_its_numerals
def technical_report(results: Results, warehouse: Warehouse) -> str:
    t, run, stored = results.words, results.run, StoredRun(warehouse.folder(results.run))
    summary, manifest, bins = stored_summary(stored), stored.manifest, hci_bins(results)
    review = item_review(results)
    first_notes, other_notes = _notes(results, review)
    return render(
        "technical.html",
        results,
        doubts=[*doubts(results), *_doubted_keys(results, review)],
        first_notes=first_notes,
        other_notes=other_notes,
        limits=LIMITS | {"for_one": RELIABLE_FOR_ONE, "little": A_LITTLE, "clearly": CLEARLY},
        choice=ModelChoice(results),
        order=order_finding(results) if len(results.determined) > 1 else None,
        cautions=[each for each in headlines(results) if each.is_caution],
        item_marks=grouped(results.tables[ITEM_MARKS], lambda row: row.item),
        summary=summary,
        total_chart=total_chart(summary.bands, t),
        error_chart=error_chart(summary.bands, t),
        by_group=list(_by_group(results, warehouse, summary)),
        links=hierarchy_links(results),
        hierarchy_chart=hierarchy_chart(results) if results.determined else None,
        hci_bins=bins,
        hci_chart=hci_chart(bins, t) if bins else None,
        review=review,
        steps=dict(_steps(results)),
        abilities=grouped(results.tables[ABILITY_ITEMS], lambda row: row.item),
        pairs=_pairs(warehouse, results),
        manifest=manifest,
        command=COMMAND.format(exam=shlex.quote(run.exam), year=run.year),
        study=tomli_w.dumps(_stated(manifest.settings, Study().settings())),
    )


def _notes(results: Results, review: list[ReviewedItem]) -> tuple[list[Note], list[Note]]:
    """The findings for the first screen, and those that have no place in any section but the last."""
    reviewed = {row for item in review for row in item.findings}
    first = [row for row in general(results) if row not in reviewed]
    placed = reviewed | set(first) | set(ModelChoice(results).findings)
    others = (row for row in unheadlined(results) if row not in placed and not row.code.startswith(DIF_NOTES))
    return condensed(first, results.words), by_subject(others, results.words)


def _doubted_keys(results: Results, review: list[ReviewedItem]) -> Iterator[Headline]:
    """A caution about the keys in doubt, which bear on every figure."""
    t, reviewed = results.words, {row for item in review for row in item.findings}
    if items := dict.fromkeys(row.subject for row in worst_rows(general(results)) if row in reviewed):
        yield Headline(t("technical.keys", items=[*items]), t("technical.keys_detail"), True)


def _by_group(results: Results, warehouse: Warehouse, own: ScoreSummary) -> Iterator[GroupPrecision]:
    """Each column's groups, with their precision. Rounded ones are withheld, as these figures are exact."""
    rounded = {(row.grouped_by, row.group_name) for row in results.tables[ROUNDED_GROUPS]}
    source = _source_of_group_figures(results, warehouse) if results.tables[GROUPS] else None
    summary = source and (own if source.run_id == results.run.run_id else stored_summary(source))
    figures = {(column, name): precision for column, name, precision in (summary.groups if summary else ())}
    for column, groups in results.groups.items():
        shown = [row for row in groups if not row.is_hidden and (column, row.group_name) not in rounded]
        if len(shown) > MOST_GROUPS:
            yield GroupPrecision(column, [], 0, len(groups))
        else:
            known = [(row, figures[key]) for row in shown if (key := (column, row.group_name)) in figures]
            yield GroupPrecision(column, known, len(groups) - len(known), 0)


def _source_of_group_figures(results: Results, warehouse: Warehouse) -> StoredRun | None:
    """The run in which the groups' published figures were computed, if it still has all of its students.

    Figures from any other scripts could be subtracted from the published ones, and would reveal the few
    students who differ. Withholding only those students' group would name it.
    """
    snapshot, kept = warehouse.snapshot(), kept_figures(warehouse.folder(results.run)).get(ALL_GROUPS)
    source = snapshot.accepted_run(kept.source if kept else snapshot.calibration_of(results.run.run_id))
    if not source or results.tables[KEPT_GROUPS]:
        return None
    folder = warehouse.folder(source)
    return (
        StoredRun(folder) if folder.read(STUDENTS).height == folder.read(INTAKE)["students"].item() else None
    )


def _pairs(warehouse: Warehouse, results: Results) -> list[YearPair]:
    """The pairs of years in the exam's current comparison that include this run."""
    comparison = warehouse.snapshot().current_product("comparison", results.run.exam)
    compared = pairs(Tables(warehouse.folder(comparison))) if comparison else []
    return [pair for pair in compared if results.run.run_id in (pair.link.from_run_id, pair.link.to_run_id)]


def _stated(value: Any, default: Any) -> Any:
    """The settings without those that are null, which TOML cannot write, or that are empty as by default."""
    if isinstance(value, list):
        return [_stated(each, None) for each in value]
    if not isinstance(value, Mapping):
        return value
    defaults = default or {}
    own = {name: _stated(each, defaults.get(name)) for name, each in value.items() if each is not None}
    return {
        name: each for name, each in own.items() if each not in ([], {}) or defaults.get(name) != value[name]
    }


def _steps(results: Results) -> Iterator[tuple[tuple[str, int], ItemStep]]:
    """Each step's attributes, and its commonest combinations of them from none held to all."""
    tables = results.tables
    cells = grouped(tables[QMATRIX], lambda cell: cell.item)
    combinations = grouped(tables[ITEM_PROBABILITIES], lambda row: (row.item, row.step))
    for step in tables[ITEM_FITS]:
        own, label = combinations[step.item, step.step], step.item
        if (step.item, 2) in combinations:
            label = results.words("questions.step", item=step.item, mark=marks(step.mark_from))
        digits = zip(cells[step.item], step.required, strict=True)
        required = [results.attributes[cell.attribute] for cell, digit in digits if int(digit)]
        kept = sorted(own, key=lambda row: -row.expected_students)[:MOST_COMBINATIONS]
        kept.sort(key=lambda row: (row.held.count("1"), row.held[::-1]))
        yield (step.item, step.step), ItemStep(label, required, kept, len(own) - len(kept))
