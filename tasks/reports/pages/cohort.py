"""The cohort report for the board, and its summary for the flow run's page. They hold no student's data."""

import re
from contextlib import suppress
from pathlib import Path
from statistics import fmean

from tasks.reports.charts.distributions import score_chart
from tasks.reports.charts.ladder import MOST_RUNGS, ladder, rungs
from tasks.reports.charts.pathway_map import PathwayMap
from tasks.reports.contents.groups import groupings
from tasks.reports.contents.headlines import headlines, open_places
from tasks.reports.contents.notes import caveats
from tasks.reports.contents.results import Results
from tasks.reports.pages.rendering import in_its_numerals, render
from tasks.runtime.stored import by
from tasks.wording.sentences import number, percent
from warehouse.errors import Refusal
from warehouse.files import replace_bytes
from warehouse.integrity import naming_damage
from warehouse.schema.diagnoses import ATTRIBUTE_MASTERY
from warehouse.schema.inputs import ITEMS
from warehouse.schema.pathways import SCORE_SPREAD
from warehouse.schema.statistics import ITEM_STATISTICS
from warehouse.snapshot import RunEntry
from warehouse.store import Warehouse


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


COHORT_REPORT = "cohort.html"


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


def summary_markdown(results: Results) -> str:
    t = results.words
    lines = [f"# {_text(results.title)} {results.run.year}", ""]
    lines += [f"{t('page.students')}: {number(results.n_students)}", ""]
    lines += [f"- **{_text(each.lead)}** {_text(each.detail)}" for each in headlines(results)]
    lines += ["", f"|{t('mastery.columns')}|", "|---|---|---|"] if results.determined else []
    for row in results.tables[ATTRIBUTE_MASTERY] if results.determined else ():
        attribute = results.attributes[row.attribute]
        estimate = percent(row.mastery) if row.attribute in results.determined else t("band.undetermined")
        interval = t.span(row.mastery_low, row.mastery_high)
        lines.append(f"|{_text(attribute.name)}|{_text(estimate)}|{_text(interval)}|")
    return "\n".join(lines)


def _text(text: str) -> str:
    """Escapes punctuation as character references, so that it is read as neither Markdown nor HTML."""
    return re.sub(r"[!-/:-@\[-`{-~]", lambda sign: f"&#{ord(sign[0])};", " ".join(text.split()))
