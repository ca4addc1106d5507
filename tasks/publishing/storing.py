"""The last steps of a run: checking its results, and storing it as published, held or rejected."""

from collections.abc import Iterator
from contextlib import contextmanager

from prefect.artifacts import create_table_artifact
from prefect.runtime import flow_run

from expectations.results import SUITE, check_results, refuse_failures
from tasks.comparing import publisher
from tasks.run import Run
from tasks.steps import step
from warehouse import publishing
from warehouse.errors import Fault, Refusal
from warehouse.manifests import Manifest
from warehouse.schema.inputs import VALIDATIONS


@step("Validating the results")
def validate_results(run: Run) -> None:
    outcomes = check_results(run.folder, "run")
    run.write(VALIDATIONS, [outcome.record() for outcome in outcomes], part=SUITE)
    run.note(SUITE, [failure for outcome in outcomes for failure in outcome.failures])
    refuse_failures(outcomes)


@step("Publishing")
def publish(run: Run, hold: bool = False) -> None:
    if not run.warehouse.snapshot().accepted_run(run.id):  # as it is if an earlier try failed at its very end
        _manifest(run).seal(run.folder.path)
    publisher(run.warehouse).publish(run.entry, run.folder.path, hold=hold)


@step("Restoring the stored run")
def republish(run: Run, hold: bool = False) -> None:
    publisher(run.warehouse).publish(run.entry, hold=hold)


@contextmanager
def rejecting(run: Run) -> Iterator[None]:
    """Records the run as rejected if a step refuses it. Either way, the UI shows its validations."""
    try:
        yield
    except Fault:
        raise
    except Refusal as refusal:
        _show_validations(run)
        publishing.reject(run.warehouse, run.entry, run.folder, _manifest(run), str(refusal))
        message = f"{refusal}\nRun {run.id} was rejected. Published results are unchanged."
        raise Refusal(message, refusal.details) from None
    _show_validations(run)


def _show_validations(run: Run) -> None:
    if flow_run.id and (rows := run.read(VALIDATIONS).sort("success", maintain_order=True).to_dicts()):
        create_table_artifact(rows, key="validations", description="What Great Expectations checked")


def _manifest(run: Run) -> Manifest:
    return Manifest(dict(run.folder.labels), dict(run.inputs), run.study.settings(), flow_run.id)
