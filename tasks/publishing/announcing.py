"""The last task of an ingest: the cohort report, and what the flow run's page shows of it."""

from base64 import b64encode

from prefect.artifacts import create_markdown_artifact, create_table_artifact
from prefect.runtime import flow_run

from tasks.reports.announcing import summary_markdown, write_cohort_report
from tasks.reports.results import Results
from tasks.runtime.prefect_tasks import announced, progress
from tasks.runtime.run import Run
from warehouse.schema.inputs import VALIDATIONS


@announced("Writing the cohort report")
def report_cohort(run: Run) -> None:
    """The run is already stored, so a failure here costs only the report."""
    try:
        _report(run)
    except Exception as fault:
        progress.warning(
            f"The run is stored, but its report could not be finished ({type(fault).__name__}). "
            "`cogpath report` tries again, and shows the cause."
        )


def show_validations(run: Run) -> None:
    if flow_run.id and run.folder.has(VALIDATIONS):
        rows = run.folder.read(VALIDATIONS).sort("success", maintain_order=True).to_dicts()
        create_table_artifact(rows, key="validations", description="What Great Expectations checked")


def _report(run: Run) -> None:
    from tasks.reports.charts.pathway_map import PathwayMap

    stored = run.warehouse.snapshot().find(run.id)
    write_cohort_report(run.warehouse, stored)
    if flow_run.id:
        results = Results.of(run.warehouse, stored)
        image = f"![](data:image/svg+xml;base64,{b64encode(PathwayMap(results).picture().encode()).decode()})"
        create_markdown_artifact(summary_markdown(results), "summary", "What the run found")
        create_markdown_artifact(image, "pathway-map", "The states, and the dominant path among them")
