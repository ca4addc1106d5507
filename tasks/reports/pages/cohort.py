"""The cohort report, for the board. It holds no student's data."""

from statistics import fmean

from tasks.reports.charts.distributions import score_chart
from tasks.reports.charts.ladder import MOST_RUNGS, ladder, rungs
from tasks.reports.charts.pathway_map import PathwayMap
from tasks.reports.contents.caveats import caveats
from tasks.reports.contents.groups import groupings
from tasks.reports.contents.headlines import headlines, open_places
from tasks.reports.contents.results import Results
from tasks.reports.pages.rendering import in_its_numerals, render
from tasks.runtime.tables import by
from warehouse.schema.inputs import ITEMS
from warehouse.schema.pathways import SCORE_SPREAD
from warehouse.schema.statistics import ITEM_STATISTICS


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
        rungs=rungs(results) if frequent else {},
        rungs_left_out=len(frequent) - MOST_RUNGS,
        scores=scores,
        score_chart=score_chart(scores, results.words) if scores else None,
        groupings=list(groupings(results)),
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
