"""The cohort report for the board. It holds no student's data."""

from contextlib import suppress
from pathlib import Path
from typing import cast

from tasks.analysis.statistics.precision import stored_summary
from tasks.reports.charts.distributions import score_chart, total_chart
from tasks.reports.charts.ladder import Ladder
from tasks.reports.charts.pathway_map import PathwayMap
from tasks.reports.contents.caveats import caveats, skill_caveats
from tasks.reports.contents.groups import groupings
from tasks.reports.contents.headlines import doubts, headlines, skills_add
from tasks.reports.contents.results import Results
from tasks.reports.contents.totals import facility, usual_totals
from tasks.reports.pages.rendering import in_its_numerals, render
from tasks.runtime.stored import StoredRun
from warehouse.errors import Refusal
from warehouse.files import replace_bytes
from warehouse.folders import Folder
from warehouse.integrity import naming_damage
from warehouse.schema.pathways import SCORE_SPREAD
from warehouse.snapshot import RunEntry
from warehouse.store import Warehouse

COHORT_REPORT = "cohort.html"


@in_its_numerals
def cohort_report(results: Results) -> str:
    return render(
        "cohort.html",
        results,
        doubts=doubts(results),
        headlines=headlines(results),
        caveats=caveats(results),
        usual_totals=usual_totals(results),
        groupings=list(groupings(results)),
        **(_of_skills(results) if results.determined else _of_totals(results)),
    )


def _of_skills(results: Results) -> dict[str, object]:
    scores = [row for row in results.tables[SCORE_SPREAD] if row.students >= results.min_students]
    return {
        "skill_caveats": skill_caveats(results),
        "pathways": PathwayMap(results),
        "ladder": Ladder(results),
        "skills_add": skills_add(results),
        "scores": scores,
        "score_chart": score_chart(scores, results.words) if scores else None,
    }


def _of_totals(results: Results) -> dict[str, object]:
    """Where nobody has a verdict, the marks are all that there is to show."""
    summary = stored_summary(StoredRun(cast(Folder, results.tables.folder)))
    return {
        "summary": summary,
        "total_chart": total_chart(summary.bands, results.words),
        "facility": facility(results),
    }


def write_cohort_report(warehouse: Warehouse, run: RunEntry) -> Path:
    file = warehouse.reports(run.run_id) / COHORT_REPORT
    replace_bytes(file, cohort_report(Results.of(warehouse, run)).encode())
    return file


def renew_cohort_report(warehouse: Warehouse, run: RunEntry) -> None:
    """Rewrites the run's stored report, if it has one.

    If that fails the report is gone, and `cogpath report` shows why.
    """
    with suppress(OSError, Refusal), naming_damage(warehouse.folder(run).path):
        (warehouse.reports(run.run_id) / COHORT_REPORT).unlink()
        write_cohort_report(warehouse, run)
