"""What a flow run's page shows of an ingest: its checks, whether it is published, and its report."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from urllib.parse import urlencode

import httpx
import polars as pl
from prefect import get_client, get_run_logger
from prefect.exceptions import TerminationSignal
from prefect.runtime import flow_run

from expectations.results import SUITE
from tasks.intake.contents import GATE
from tasks.release import REPORT_PAGE
from tasks.release.artifacts import image, show, unstyled
from tasks.reports.charts.pathway_map import PathwayMap
from tasks.reports.contents.results import Results
from tasks.reports.pages.cohort import COHORT_REPORT, cohort_report, summary_markdown, write_cohort_report
from tasks.reports.pages.cohort import _text as plain
from tasks.runtime.faults import respelled
from tasks.runtime.prefect_tasks import announced, progress
from tasks.runtime.run import Run
from warehouse.errors import Refusal
from warehouse.readers.faults import FileFault, describe
from warehouse.schema.runs import FINDINGS
from warehouse.schema.validations import VALIDATION_FAULTS, VALIDATIONS
from warehouse.store import Warehouse

HELD = "Held"  # the name of the completed state in which a held run ends
MOST_LINES = 40  # in a section of the flow run's page; for readability


def standing(run: Run) -> tuple[str, str]:
    return standing_of(run.warehouse, run.id)


def standing_of(warehouse: Warehouse, run_id: str) -> tuple[str, str]:
    """Whether readers now see the run, as a sentence and as the name of a flow run's state."""
    run = warehouse.snapshot().find(run_id)
    subject = f"{run.exam} {run.year}: run {run_id}"
    if run.is_current:
        return f"{subject} is published" + (
            f", in place of {run.replaced}." if run.replaced else "."
        ), "Completed"
    how = "held for approval" if run.status == "held" else "stored"
    lines = [
        f"{subject} is {how}, and NOT published.",
        run.hold_reason,
        f"`cogpath approve {run_id}` publishes it.",
    ]
    return " ".join(filter(None, lines)), HELD


def report_cohort(run: Run) -> None:
    """Writes and links the cohort report. The run is already stored, so a failure loses only the report."""
    if flow_run.id:
        get_run_logger().info(f"Stored run {run.id} in {run.warehouse.root}")
        show("report", f"Run {run.id}: the way to its cohort report", partial(_way_to_report, run))
    try:
        write_report(run)
    except (Exception, KeyboardInterrupt, TerminationSignal):
        warning = (
            "The run is stored, but its report is not. `cogpath report` tries again, and shows any cause."
        )
        progress.warning(warning)
        if flow_run.id:
            get_run_logger().warning(warning)


@announced("Writing the cohort report")
def write_report(run: Run) -> None:
    file = write_cohort_report(run.warehouse, run.warehouse.snapshot().find(run.id))
    if flow_run.id:
        get_run_logger().info(f"The cohort report is {file}. The artifact `report` leads to it.")
        results = _results(run)
        summary = f"**{plain(standing(run)[0])}**\n\n{summary_markdown(results)}"
        show("summary", "What the run found", lambda: summary)
        if len(results.determined) > 1:
            picture = image(PathwayMap(results).picture())
            show("pathway-map", "The states, and the dominant path among them", lambda: picture)


def _way_to_report(run: Run) -> str:
    """A link, or the report itself on the board's own Prefect server, which has no page to link to."""
    file = run.warehouse.reports(run.id) / COHORT_REPORT
    lead = f"**{plain(standing(run)[0])}**\n\nThe report's file is {plain(str(file))}"
    try:
        get_client(sync_client=True).request("HEAD", REPORT_PAGE)  # type: ignore[arg-type]
    except httpx.HTTPStatusError:
        return f"{lead}\n\n{unstyled(cohort_report(_results(run)))}"
    query = urlencode({"run": run.id, "warehouse": run.warehouse.root})
    return f"## [Open the cohort report]({REPORT_PAGE}?{query})\n\n{lead}"


def _results(run: Run) -> Results:
    return Results.of(run.warehouse, run.warehouse.snapshot().find(run.id))


@contextmanager
def locating_faults(run: Run) -> Iterator[None]:
    """Adds the faulty rows and columns to a refusal, as notes. They name no student and quote no cell."""
    try:
        yield
    except Refusal as refusal:
        for place in _places(run):
            refusal.add_note(place)
        raise


def _places(run: Run) -> list[str]:
    if not run.folder.has(VALIDATION_FAULTS):
        return []
    rows = run.folder.read(VALIDATION_FAULTS).select("rule", "file", "row_number", "column_name", "problem")
    return list(describe([FileFault(*row) for row in rows.iter_rows()]))


def show_validations(run: Run) -> None:
    """Shows the run's checks on the flow run's page, with the failures first."""
    if not (flow_run.id and run.folder.has(VALIDATIONS)):
        return
    checks, findings = run.folder.read(VALIDATIONS), run.folder.read(FINDINGS)
    found = findings.filter(pl.col("step").is_in([SUITE, *(step.name for step in GATE)]))
    sections = {
        "What failed": found.filter(severity="error")["message"].to_list(),
        "Where": _places(run),
        "Worth a look": found.filter(pl.col("severity") != "error")["message"].to_list(),
        "Passed": [
            f"{suite}: {n} checks"
            for suite, n in checks.filter("success").group_by("suite", maintain_order=True).len().rows()
        ],
    }
    verdict = _verdict(checks)
    parts = [f"## {verdict}", *(_section(title, lines) for title, lines in sections.items() if lines)]
    parts.append(f"The view `history.validations` lists every check of run {run.id}.")
    show("validations", f"{verdict} What Great Expectations checked.", lambda: "\n\n".join(parts))


def _verdict(checks: pl.DataFrame) -> str:
    unmet = checks.filter(success=False)
    if failed := unmet.filter(severity="error").height:
        return f"Refused: {failed} of {checks.height} checks failed."
    if unmet.height:
        return f"No check failed, but {unmet.height} of {checks.height} found something worth a look."
    return f"All {checks.height} checks passed."


def _section(title: str, lines: list[str]) -> str:
    more = [f"And {len(lines) - MOST_LINES} more."] if len(lines) > MOST_LINES else []
    return "\n".join([f"### {title}", *(f"- {plain(respelled(line))}" for line in lines[:MOST_LINES] + more)])
