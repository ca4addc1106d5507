"""The cohort report. It holds no student's data."""

from collections.abc import Iterator
from statistics import quantiles

from tasks.reports.charts.distributions import hci_chart, score_chart
from tasks.reports.charts.hierarchy import hierarchy_chart
from tasks.reports.charts.ladder import MOST_RUNGS, ladder
from tasks.reports.charts.pathway_map import PathwayMap
from tasks.reports.headlines import headlines
from tasks.reports.rendering import render
from tasks.reports.results import Results, Row, by, grouped

MOST_GROUPS = 30  # a column with more is summarised
MOST_COMBINATIONS = 16


def cohort_report(results: Results) -> str:
    scores = [row for row in results.tables.score_spread if row.students >= results.min_students]
    return render(
        "cohort.html",
        results.settings.language,
        results=results,
        tables=results.tables,
        by=by,
        headlines=headlines(results),
        pathways=PathwayMap(results),
        ladder=ladder(results),
        rungs_left_out=len(results.tables.progression_levels) - MOST_RUNGS,
        scores=scores,
        score_chart=score_chart(scores, results.words) if scores else None,
        hierarchy_chart=hierarchy_chart(results),
        hci_chart=hci_chart(results),
        groupings=list(_groupings(results)),
        items=list(_items(results)),
    )


def _groupings(results: Results) -> Iterator[Row]:
    """Each grouping column's groups, or the spread among them. Hidden ones are only counted."""
    for column, groups in grouped(results.tables.groups, lambda group: group.grouped_by).items():
        shown = [
            Row(**vars(group), mastery=by("attribute", results.group_mastery[column, group.group_name]))
            for group in groups
            if not group.is_hidden
        ]
        deciles = {
            name: quantiles((group.mastery[name].mastery for group in shown), n=10, method="inclusive")
            for name in results.attributes
            if len(shown) > MOST_GROUPS
        }
        yield Row(column=column, shown=shown, hidden=len(groups) - len(shown), deciles=deciles)


def _items(results: Results) -> Iterator[Row]:
    """Each item's attributes, and its commonest combinations of them from none held to all."""
    cells = grouped(results.tables.qmatrix, lambda cell: cell.item)
    combinations = grouped(results.tables.item_probabilities, lambda row: row.item)
    for item in results.tables.item_models:
        required = [results.attributes[cell.attribute] for cell in cells[item.item] if cell.is_required]
        kept = sorted(combinations[item.item], key=lambda row: -row.expected_students)[:MOST_COMBINATIONS]
        kept.sort(key=lambda row: (row.held.count("1"), row.held[::-1]))
        left_out = len(combinations[item.item]) - len(kept)
        yield Row(**vars(item), required=required, combinations=kept, left_out=left_out)
