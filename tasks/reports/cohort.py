"""The cohort report, for the board. It holds no student's data."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean, quantiles

from tasks.reports.caveats import caveats
from tasks.reports.charts.distributions import score_chart
from tasks.reports.charts.ladder import MOST_RUNGS, ladder, rungs
from tasks.reports.charts.pathway_map import PathwayMap
from tasks.reports.headlines import headlines, open_places
from tasks.reports.rendering import in_its_numerals, render
from tasks.reports.results import Results, Skill
from tasks.reports.rows import Row, by, grouped
from tasks.reports.wording import marks
from warehouse.schema.groups import GROUPS
from warehouse.schema.inputs import ITEMS, QMATRIX
from warehouse.schema.models import ABILITY_ITEMS, ITEM_FITS, ITEM_PROBABILITIES
from warehouse.schema.pathways import SCORE_SPREAD
from warehouse.schema.statistics import ITEM_STATISTICS

MOST_GROUPS = 30  # a column with more is summarised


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


@in_its_numerals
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
        caveats=caveats(results),
        headlines=headlines(results),
        pathways=PathwayMap(results) if len(results.determined) > 1 else None,
        open_places=list(open_places(results)),
        facility=_facility(results),
        ladder=ladder(results) if frequent else None,
        rungs=rungs(results),
        rungs_left_out=len(frequent) - MOST_RUNGS,
        scores=scores,
        score_chart=score_chart(scores, results.words) if scores else None,
        groupings=list(_groupings(results)),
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


def _groupings(results: Results) -> Iterator[Grouping]:
    """Each grouping column's groups, or the spread among them. Hidden ones are only counted."""
    for column, groups in grouped(results.tables[GROUPS], lambda group: group.grouped_by).items():
        shown = [
            ShownGroup(
                group.group_name,
                group.students,
                by("attribute", results.group_mastery.get((column, group.group_name), [])),
            )
            for group in groups
            if not group.is_hidden
        ]
        deciles = {
            name: quantiles((group.mastery[name].mastery for group in shown), n=10, method="inclusive")
            for name in results.determined
            if len(shown) > MOST_GROUPS
        }
        yield Grouping(column, shown, len(groups) - len(shown), deciles)
