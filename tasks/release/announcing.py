"""What a flow run's page shows of an ingest: its checks, whether it is published, and its report."""

from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl
from prefect import get_run_logger
from prefect.exceptions import TerminationSignal
from prefect.runtime import flow_run

from expectations.results import SUITE
from tasks.intake.contents import GATE
from tasks.release.artifacts import image, section, show
from tasks.release.restating import restate_soon, show_report, tag_flow_run
from tasks.release.standing import completed_name, line_on
from tasks.reports.charts.pathway_map import PathwayMap
from tasks.reports.contents.results import Results
from tasks.reports.pages.cohort import write_cohort_report
from tasks.reports.pages.markdown import escaped, summary_markdown
from tasks.runtime.faults import explained, respelled
from tasks.runtime.prefect_tasks import announced, progress
from tasks.runtime.run import Run
from warehouse.errors import Refusal
from warehouse.readers.faults import FileFault, describe
from warehouse.schema.runs import FINDINGS
from warehouse.schema.validations import VALIDATION_FAULTS, VALIDATIONS
from warehouse.store import Warehouse


def standing(store: Warehouse, *run_ids: str) -> tuple[str, str]:
    """Says whether readers now see these runs, as the message and the name of a completed state."""
    message = "\n".join(line_on(store, run_id) for run_id in run_ids)
    return message, completed_name(message, store.snapshot())


@contextmanager
def owning_up(store: Warehouse) -> Iterator[list[str]]:
    """Yields a list for the ids of the runs that the block stores. If it then fails, its error says so."""
    tag_flow_run(store)
    stored: list[str] = []
    try:
        yield stored
    except Exception as fault:
        if not stored:
            raise
        refusal = explained(fault)
        refusal.add_note(standing(store, *stored)[0])
        raise refusal from None


def report_cohort(run: Run) -> None:
    """Writes and links the cohort report. The run is already stored, so a failure loses only the report."""
    if flow_run.id:
        get_run_logger().info(f"Stored run {run.id} in {run.warehouse.root}")
    try:
        write_report(run)
    except (Exception, KeyboardInterrupt, TerminationSignal):
        warning = (
            "The run is stored, but its report is not. `cogpath report` tries again, and shows any cause."
        )
        progress.warning(warning)
        if flow_run.id:
            get_run_logger().warning(warning)
    show_report(run.warehouse, run.id)
    restate_soon(run.warehouse)


@announced("Writing the cohort report")
def write_report(run: Run) -> None:
    file = write_cohort_report(run.warehouse, run.warehouse.snapshot().find(run.id))
    if flow_run.id:
        get_run_logger().info(f"The cohort report is {file}. The artifact `report` leads to it.")
        results = _results(run)
        summary = respelled(summary_markdown(results).replace(escaped("--"), "--"))
        show("summary", "What the run found", lambda: summary)
        if len(results.determined) > 1:
            picture = image(PathwayMap(results).picture())
            show("pathway-map", "The states, and the dominant path among them", lambda: picture)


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
    parts = [f"## {verdict}", *(section(title, lines) for title, lines in sections.items() if lines)]
    parts.append(f"The view `history.validations` lists every check of run {run.id}.")
    show("validations", f"{verdict} What Great Expectations checked.", lambda: "\n\n".join(parts))


def _verdict(checks: pl.DataFrame) -> str:
    unmet = checks.filter(success=False)
    if failed := unmet.filter(severity="error").height:
        return f"Refused: {failed} of {checks.height} checks failed."
    if unmet.height:
        return f"No check failed, but {unmet.height} of {checks.height} found something worth a look."
    return f"All {checks.height} checks passed."
