"""One year's exam, from the response file to a published run."""

from pathlib import Path

from prefect import flow

from flows.options import default_warehouse
from flows.workers import delegate, task_runner
from tasks.cancelling import cancellable, mark_cancelled
from tasks.design.attributes import check_attributes
from tasks.groups.membership import check_groups
from tasks.groups.results import describe_groups
from tasks.hierarchy.diagnosis import apply_hierarchy
from tasks.hierarchy.evidence import weigh_prerequisites
from tasks.intake import stage_responses, validate_responses
from tasks.linking.anchors import stage_anchors
from tasks.models.classification import classify_students, estimate_mastery
from tasks.models.fitting import fit_ability, fit_mixed_model, fit_models, select_model
from tasks.opening import confirm_inputs, open_run
from tasks.pathways.levels import set_levels
from tasks.pathways.network import trace_pathways
from tasks.pathways.scales import fit_pathway_scales
from tasks.pathways.stability import check_stability
from tasks.publishing import publish, rejecting, republish, validate_results
from tasks.reports.announcing import report_cohort
from tasks.run import Run
from tasks.statistics.assessment import estimate_errors, measure_fit, measure_reliability, validate_qmatrix
from tasks.statistics.selection import select_item_models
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
            confirm_inputs(run)
            publish(run, hold)
        report_cohort(run)
    return run.id


def analyse(run: Run) -> None:
    stage_responses(run)
    validate_responses(run)
    check_attributes(run)
    check_groups(run)
    stage_anchors(run)

    fit_models(run)
    fit_mixed_model(run, select_item_models(run))
    delegate(run, select_model, fit_ability, classify_students, estimate_mastery)
    delegate(run, estimate_errors, measure_fit, measure_reliability, validate_qmatrix)

    delegate(run, trace_pathways, set_levels, check_stability, weigh_prerequisites)
    if run.study.pathways.irt_per_pathway:
        delegate(run, fit_pathway_scales)
    if run.study.hierarchy or run.study.ahm.form:
        delegate(run, apply_hierarchy)
    if run.study.responses.groups:
        delegate(run, describe_groups)

    validate_results(run)
