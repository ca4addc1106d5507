"""The last step of an ingest: the cohort report, and what the flow run's page shows of it."""

import re
from base64 import b64encode

from prefect.artifacts import create_markdown_artifact
from prefect.runtime import flow_run

from tasks.reports.headlines import headlines
from tasks.reports.results import Results
from tasks.reports.wording import number, percent
from tasks.run import Run
from tasks.steps import progress, step
from warehouse.files import replace_bytes

COHORT_REPORT = "cohort.html"


@step("Writing the cohort report")
def report_cohort(run: Run) -> None:
    """The run is already stored, so a failure here costs only the report."""
    try:
        _report(run)
    except Exception as fault:
        progress.warning(
            f"The run is stored, but its report could not be finished ({type(fault).__name__}). "
            "`cogpath report` tries again, and shows the cause."
        )


def _report(run: Run) -> None:
    from tasks.reports.charts.pathway_map import PathwayMap
    from tasks.reports.cohort import cohort_report

    results = Results.of(run.warehouse, run.warehouse.snapshot().find(run.id))
    replace_bytes(run.warehouse.reports(run.id) / COHORT_REPORT, cohort_report(results).encode())
    if flow_run.id:
        image = f"![](data:image/svg+xml;base64,{b64encode(PathwayMap(results).picture().encode()).decode()})"
        create_markdown_artifact(summary_markdown(results), "summary", "What the run found")
        create_markdown_artifact(image, "pathway-map", "The states, and the dominant path among them")


def summary_markdown(results: Results) -> str:
    t = results.words
    lines = [f"# {_text(results.title)} {results.run.year}", ""]
    lines += [f"{t('page.students')}: {number(results.n_students)}", ""]
    lines += [f"- **{_text(each.lead)}** {_text(each.detail)}" for each in headlines(results)]
    lines += ["", f"|{t('mastery.columns')}|", "|---|---|---|"]
    for row in results.tables.attribute_mastery:
        attribute = results.attributes[row.attribute]
        estimate = percent(row.mastery) if row.attribute in results.determined else t("band.undetermined")
        interval = t.span(row.mastery_low, row.mastery_high)
        lines.append(f"|{_text(attribute.name)}|{_text(estimate)}|{_text(interval)}|")
    return "\n".join(lines)


def _text(text: str) -> str:
    """Punctuation as character references, which are neither Markdown nor HTML."""
    return re.sub(r"[!-/:-@\[-`{-~]", lambda sign: f"&#{ord(sign[0])};", " ".join(text.split()))
