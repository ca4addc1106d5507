"""One year's exam, from the response file to a published run."""

from pathlib import Path

from prefect import flow

from flows.options import default_warehouse
from flows.workers import in_turn, side_by_side, task_runner
from tasks import groups, hierarchy, models, pathways, scoring, statistics
from tasks.intake.contents import DESIGN, GATE, READING
from tasks.publishing.announcing import report_cohort
from tasks.publishing.storing import publish, rejecting, republish, validate_results
from tasks.runtime.cancelling import cancellable, mark_cancelled
from tasks.runtime.run import Run, open_run
from tasks.study import Study


@flow(
    name="ingest",
    flow_run_name="{exam} {year}",
    task_runner=task_runner(),
    persist_result=False,
    on_cancellation=[mark_cancelled],
    on_failure=[mark_cancelled],
)
def ingest_year(
    responses: Path,
    exam: str,
    year: int,
    qmatrix: Path | None = None,
    study: Path | None = None,
    key: Path | None = None,
    hierarchy: Path | None = None,
    anchors: Path | None = None,
    hold: bool = False,
    warehouse: Path | None = None,
) -> str:
    """Validate one year's responses, fit the models, and publish the results as one run.

    Args:
        responses: The response file, as a path on the machine that runs the flow.
        exam: The exam's name, the same every year.
        year: The year in which the cohort sat it.
        qmatrix: The file that says which attributes each item requires, unless the study file names it.
        study: A TOML file with any further settings.
        key: The answer key, if the responses are letters.
        hierarchy: The file of prerequisites among the attributes.
        anchors: The file of items that are the same question in other years.
        hold: Store the run for approval, without making it current.
        warehouse: The warehouse's folder.
    """
    settings = Study.load(study, qmatrix=qmatrix, key=key, hierarchy=hierarchy, anchors=anchors)
    with open_run(warehouse or default_warehouse(), exam, year, responses, settings) as run, cancellable(run):
        if run.warehouse.snapshot().accepted_run(run.id):
            republish(run, hold)
        else:
            with rejecting(run):
                analyse(run)
            publish(run, hold)
        report_cohort(run)
    return run.id


def analyse(run: Run) -> None:
    in_turn(run, READING)
    in_turn(run, GATE)
    in_turn(run, DESIGN)
    side_by_side(run, models, scoring, statistics, pathways, hierarchy, groups)
    validate_results(run)
