"""The cohort report. It holds no student's data."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import quantiles

from tasks.reports.charts.distributions import hci_chart, score_chart
from tasks.reports.charts.hierarchy import hierarchy_chart
from tasks.reports.charts.ladder import MOST_RUNGS, ladder
from tasks.reports.charts.pathway_map import PathwayMap
from tasks.reports.headlines import headlines
from tasks.reports.rendering import render
from tasks.reports.results import Results, Skill
from tasks.reports.rows import Row, by, grouped
from warehouse.schema.groups import GROUPS
from warehouse.schema.inputs import QMATRIX
from warehouse.schema.levels import PROGRESSION_LEVELS
from warehouse.schema.models import ITEM_FITS, ITEM_PROBABILITIES
from warehouse.schema.pathways import SCORE_SPREAD

MOST_GROUPS = 30  # a column with more is summarised
MOST_COMBINATIONS = 16


@dataclass(frozen=True)
class ShownGroup:
    name: str | None
    students: int
    mastery: dict[str, Row]  # by attribute


@dataclass(frozen=True)
class Grouping:
    column: str
    shown: list[ShownGroup]
    hidden: int
    deciles: dict[str, list[float]]  # by attribute, where the groups are too many to list


@dataclass(frozen=True)
class Question:
    item: str
    fitted: Row  # of `item_models`
    required: list[Skill]
    combinations: list[Row]
    left_out: int


def cohort_report(results: Results) -> str:
    scores = [row for row in results.tables[SCORE_SPREAD] if row.students >= results.min_students]
    return render(
        "cohort.html",
        results,
        tables=results.tables,
        by=by,
        headlines=headlines(results),
        pathways=PathwayMap(results),
        ladder=ladder(results),
        rungs_left_out=len(results.tables[PROGRESSION_LEVELS]) - MOST_RUNGS,
        scores=scores,
        score_chart=score_chart(scores, results.words) if scores else None,
        hierarchy_chart=hierarchy_chart(results),
        hci_chart=hci_chart(results),
        groupings=list(_groupings(results)),
        items=list(_items(results)),
    )


def _groupings(results: Results) -> Iterator[Grouping]:
    """Each grouping column's groups, or the spread among them. Hidden ones are only counted."""
    for column, groups in grouped(results.tables[GROUPS], lambda group: group.grouped_by).items():
        shown = [
            ShownGroup(
                group.group_name,
                group.students,
                by("attribute", results.group_mastery[column, group.group_name]),
            )
            for group in groups
            if not group.is_hidden
        ]
        deciles = {
            name: quantiles((group.mastery[name].mastery for group in shown), n=10, method="inclusive")
            for name in results.attributes
            if len(shown) > MOST_GROUPS
        }
        yield Grouping(column, shown, len(groups) - len(shown), deciles)


def _items(results: Results) -> Iterator[Question]:
    """Each item's attributes, and its commonest combinations of them from none held to all."""
    cells = grouped(results.tables[QMATRIX], lambda cell: cell.item)
    combinations = grouped(results.tables[ITEM_PROBABILITIES], lambda row: row.item)
    for item in results.tables[ITEM_FITS]:
        required = [results.attributes[cell.attribute] for cell in cells[item.item] if cell.is_required]
        kept = sorted(combinations[item.item], key=lambda row: -row.expected_students)[:MOST_COMBINATIONS]
        kept.sort(key=lambda row: (row.held.count("1"), row.held[::-1]))
        left_out = len(combinations[item.item]) - len(kept)
        yield Question(item.item, item, required, kept, left_out)
