"""What a flow run's page shows of a stored run: whether it is published, and its report."""

from collections.abc import Iterator
from contextlib import contextmanager

from prefect import get_run_logger
from prefect.exceptions import TerminationSignal
from prefect.runtime import flow_run

from tasks.release.artifacts import image, show
from tasks.release.restating import restate_soon, show_report, tag_flow_run
from tasks.release.standing import completed_name, line_on
from tasks.reports.charts.pathway_map import PathwayMap
from tasks.reports.contents.results import Results
from tasks.reports.pages.cohort import write_cohort_report
from tasks.reports.pages.markdown import escaped, summary_markdown
from tasks.runtime.faults import explained, respelled
from tasks.runtime.prefect_tasks import announced, progress
from tasks.runtime.run import Run
from warehouse.store import Warehouse


def standing(store: Warehouse, *run_ids: str) -> tuple[str, str]:
    """Says whether readers now see these runs, as the message and the name of a completed state."""
    message = "\n".join(line_on(store, run_id) for run_id in run_ids)
    return message, completed_name(message, store.snapshot())


@contextmanager
def naming_stored_runs(store: Warehouse) -> Iterator[list[str]]:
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
    entry = run.warehouse.snapshot().find(run.id)
    file = write_cohort_report(run.warehouse, entry)
    if flow_run.id:
        get_run_logger().info(f"The cohort report is {file}. The artifact `report` leads to it.")
        results = Results.of(run.warehouse, entry)
        summary = respelled(summary_markdown(results).replace(escaped("--"), "--"))
        show("summary", "What the run found", lambda: summary)
        if len(results.determined) > 1:
            picture = image(PathwayMap(results).picture())
            show("pathway-map", "The states, and the dominant path among them", lambda: picture)
