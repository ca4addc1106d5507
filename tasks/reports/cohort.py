"""The cohort report. It holds no student's data."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

from tasks.reports.charts.distributions import hci_chart, score_chart
from tasks.reports.charts.hierarchy import hierarchy_chart
from tasks.reports.charts.ladder import MOST_RUNGS, ladder
from tasks.reports.charts.pathway_map import PathwayMap
from tasks.reports.groups import groupings
from tasks.reports.headlines import headlines, open_places
from tasks.reports.rendering import render
from tasks.reports.results import Results, Skill
from tasks.reports.rows import Row, by, grouped
from tasks.reports.wording import marks
from warehouse.schema.inputs import ITEMS, QMATRIX
from warehouse.schema.models import ABILITY_ITEMS, ITEM_FITS, ITEM_PROBABILITIES
from warehouse.schema.pathways import SCORE_SPREAD
from warehouse.schema.statistics import ITEM_STATISTICS

MOST_COMBINATIONS = 16


@dataclass(frozen=True)
class ItemStep:
    label: str
    required: list[Skill]
    combinations: list[Row]
    left_out: int


def cohort_report(results: Results) -> str:
    scores = [
        row
        for row in results.tables[SCORE_SPREAD]
        if row.students >= results.min_students and results.determined
    ]
    frequent = (
        [each for each in results.profiles.by_state.values() if each.is_frequent]
        if results.determined
        else []
    )
    return render(
        "cohort.html",
        results,
        tables=results.tables,
        by=by,
        headlines=headlines(results),
        pathways=PathwayMap(results) if len(results.determined) > 1 else None,
        open_places=list(open_places(results)),
        facility=_facility(results),
        ladder=ladder(results) if frequent else None,
        rungs_left_out=len(frequent) - MOST_RUNGS,
        scores=scores,
        score_chart=score_chart(scores, results.words) if scores else None,
        hierarchy_chart=hierarchy_chart(results) if results.determined else None,
        hci_chart=hci_chart(results),
        groupings=list(groupings(results)),
        steps=dict(_steps(results)),
        abilities=grouped(results.tables[ABILITY_ITEMS], lambda row: row.item),
    )


def _facility(results: Results) -> dict[str, float]:
    """The share of the marks on each skill's items that students earned."""
    worth = {row.item: row.max_score for row in results.tables[ITEMS]}
    statistics = by("item", results.tables[ITEM_STATISTICS])
    return {
        name: fmean(
            [statistics[item].share_correct for item in items],
            [worth[item] * statistics[item].students for item in items],
        )
        for name, items in results.items_of.items()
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
