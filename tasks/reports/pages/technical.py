"""The technical report, for a regulator. It holds no student's data."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import tomli_w

from tasks.analysis.statistics.precision import Precision, Scores
from tasks.reports.charts.distributions import error_chart, hci_bins, hci_chart, total_chart
from tasks.reports.charts.hierarchy import hierarchy_chart, hierarchy_links
from tasks.reports.contents.groups import MOST_GROUPS
from tasks.reports.contents.headlines import headlines
from tasks.reports.contents.pairs import Pair, pairs
from tasks.reports.contents.results import Results, Skill
from tasks.reports.pages.item_review import item_review
from tasks.reports.pages.rendering import in_its_numerals, render
from tasks.runtime.stored import Row, Tables, grouped
from tasks.study import Study
from tasks.wording.sentences import marks
from warehouse.disclosure import ALL_GROUPS, kept_figures
from warehouse.manifests import Manifest
from warehouse.schema.amendments import KEPT_GROUPS
from warehouse.schema.groups import GROUPS, ROUNDED_GROUPS
from warehouse.schema.inputs import INTAKE, ITEM_MARKS, QMATRIX, STUDENTS
from warehouse.schema.models import ABILITY_ITEMS, ITEM_FITS, ITEM_PROBABILITIES
from warehouse.store import Warehouse

MOST_COMBINATIONS = 16
COMMAND = "cogpath ingest responses --exam {exam} --year {year} --study study.toml"


@dataclass(frozen=True)
class ItemStep:
    label: str
    required: list[Skill]
    combinations: list[Row]
    left_out: int


@dataclass(frozen=True)
class GroupPrecision:
    column: str
    shown: list[tuple[Row, Precision]]
    withheld: int
    too_many: int


@in_its_numerals
def technical_report(results: Results, warehouse: Warehouse) -> str:
    scores, t, manifest = Scores(results), results.words, Manifest.read(warehouse.folder(results.run).path)
    bands, bins, run = list(scores.bands()), hci_bins(results), results.run
    return render(
        "technical.html",
        results,
        cautions=[each for each in headlines(results) if each.is_caution],
        item_marks=grouped(results.tables[ITEM_MARKS], lambda row: row.item),
        cohort=scores.of_cohort(),
        quartiles=scores.quartiles(),
        bands=bands,
        total_chart=total_chart(bands, t),
        error_chart=error_chart(bands, t),
        by_group=list(_by_group(results, warehouse)),
        spectrum=scores.spectrum(),
        links=hierarchy_links(results),
        hierarchy_chart=hierarchy_chart(results) if results.determined else None,
        hci_bins=bins,
        hci_chart=hci_chart(bins, t) if bins else None,
        review=item_review(results),
        steps=dict(_steps(results)),
        abilities=grouped(results.tables[ABILITY_ITEMS], lambda row: row.item),
        pairs=_pairs(warehouse, results),
        manifest=manifest,
        command=COMMAND.format(exam=shlex.quote(run.exam), year=run.year),
        study=tomli_w.dumps(_stated(manifest.settings, Study().settings())),
    )


def _by_group(results: Results, warehouse: Warehouse) -> Iterator[GroupPrecision]:
    """Without the rounded groups, whose exact figures these would be."""
    rounded = {(row.grouped_by, row.group_name) for row in results.tables[ROUNDED_GROUPS]}
    scores = cache(lambda: _as_counted(results, warehouse))
    for column, groups in grouped(results.tables[GROUPS], lambda row: row.grouped_by).items():
        shown = [row for row in groups if not row.is_hidden and (column, row.group_name) not in rounded]
        if len(shown) > MOST_GROUPS:
            yield GroupPrecision(column, [], 0, len(groups))
        else:
            known = list(own.by_group(column, shown)) if (own := scores()) else []
            yield GroupPrecision(column, known, len(groups) - len(known), 0)


def _as_counted(results: Results, warehouse: Warehouse) -> Scores | None:
    """The scripts that the groups' figures count, if all are still stored.

    Any others would reveal the few who changed by subtraction, and leaving out their group would name it.
    """
    snapshot, kept = warehouse.snapshot(), kept_figures(warehouse.folder(results.run)).get(ALL_GROUPS)
    source = snapshot.accepted_run(kept.source if kept else snapshot.calibration_of(results.run.run_id))
    if not source or results.tables[KEPT_GROUPS]:
        return None
    tables = Tables(warehouse.folder(source))
    is_whole = tables.folder.read(STUDENTS).height == tables[INTAKE][0].students
    return Scores(results, tables.folder) if is_whole else None


def _pairs(warehouse: Warehouse, results: Results) -> list[Pair]:
    """Those of the exam's current comparison that this run is in."""
    comparison = warehouse.snapshot().current_product("comparison", results.run.exam)
    compared = pairs(Tables(warehouse.folder(comparison))) if comparison else []
    return [pair for pair in compared if results.run.run_id in (pair.link.from_run_id, pair.link.to_run_id)]


def _stated(value: Any, default: Any) -> Any:
    """Without the settings that are empty, as they are by default. TOML has no null."""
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
        digits = zip(
            cells[step.item], step.required or [cell.is_required for cell in cells[step.item]], strict=True
        )
        required = [results.attributes[cell.attribute] for cell, digit in digits if int(digit)]
        kept = sorted(own, key=lambda row: -row.expected_students)[:MOST_COMBINATIONS]
        kept.sort(key=lambda row: (row.held.count("1"), row.held[::-1]))
        yield (step.item, step.step), ItemStep(label, required, kept, len(own) - len(kept))
