"""One year's exam, from the response file to a published run."""

from contextlib import ExitStack
from pathlib import Path

from prefect import flow

from flows.endings import attended, completed
from flows.fields import Name, OptionalPath, RequiredPath, warehouse_of
from flows.workers import in_turn, side_by_side, task_runner
from tasks import analysis
from tasks.intake.contents import DESIGN, GATE, READING
from tasks.intake.opening import cohorts_in, open_run
from tasks.release.announcing import naming_stored_runs, report_cohort, standing
from tasks.release.products import publisher
from tasks.release.storing import publish, rejecting, republish, validate_results
from tasks.release.validations import locating_faults
from tasks.runtime.cancelling import cancellable
from tasks.runtime.prefect_tasks import announced
from tasks.runtime.run import Run
from tasks.study import Study


@flow(name="ingest", flow_run_name="{exam} {year}", task_runner=task_runner(), persist_result=False)
@attended
def ingest_year(
    responses: RequiredPath,
    exam: Name,
    year: int,
    qmatrix: OptionalPath = None,
    study: OptionalPath = None,
    key: OptionalPath = None,
    hierarchy: OptionalPath = None,
    anchors: OptionalPath = None,
    hold: bool = False,
    warehouse: OptionalPath = None,
    calibration: OptionalPath = None,
    passages: OptionalPath = None,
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
        warehouse: The warehouse's folder, as a full path. If it is empty, the service's own.
        calibration: An exported calibration of the same paper, to publish on.
        passages: The file of items that share a passage or a stem.
    """
    files = {
        "qmatrix": qmatrix,
        "key": key,
        "hierarchy": hierarchy,
        "anchors": anchors,
        "calibration": calibration,
        "passages": passages,
    }
    with ExitStack() as stack:
        runs = begin(stack, warehouse_of(warehouse), exam, year, responses, study, files, hold)
        stored = [run for run in runs if run.warehouse.snapshot().accepted_run(run.id)]
        with ExitStack() as watching:  # no sitting is published unless all can be
            for run in runs:
                watching.enter_context(cancellable(run))
                if run not in stored:
                    with locating_faults(run), rejecting(run):
                        analyse(run)
        with naming_stored_runs(run.warehouse) as done:
            for run in runs:
                (republish if run in stored else publish)(run, hold)
                done.append(run.id)
                report_cohort(run)
            if len(runs) > 1:
                follow_sittings(exam, runs)
        return completed(run.id, *standing(run.warehouse, *done))


@announced("Opening the files")
def begin(
    stack: ExitStack,
    warehouse: Path,
    exam: str,
    year: int,
    responses: Path,
    study: Path | None,
    files: dict[str, Path | None],
    hold: bool,
) -> list[Run]:
    """Opens one run, or one for each sitting. They stay open for as long as the stack does."""
    cohorts = cohorts_in(responses, exam, Study.load(study, **files))
    return [
        stack.enter_context(open_run(warehouse, name, year, responses, own, hold))
        for name, own in cohorts.items()
    ]


@announced("Following the students")
def follow_sittings(exam: str, runs: list[Run]) -> None:
    """Follows the students through the sittings, unless they already are, perhaps through other years too."""
    store, entries = runs[0].warehouse, [run.entry for run in runs]
    snapshot = store.snapshot()
    name = snapshot.spelling(exam)
    if not set(snapshot.following(name, entries).followed) <= set(snapshot.followed):
        publisher(store).follow(name, entries)


def analyse(run: Run) -> None:
    in_turn(run, READING)
    in_turn(run, GATE)
    in_turn(run, DESIGN)
    side_by_side(run, analysis)
    validate_results(run)
