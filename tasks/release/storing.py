"""The last tasks of a run: checking its results, and storing it as published, held or rejected."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from prefect.runtime import flow_run

from cdm_engine.findings import note
from tasks.analysis import groups
from tasks.intake.opening import checksums
from tasks.release.checking import check_run
from tasks.release.products import publisher
from tasks.release.validations import show_validations
from tasks.runtime.prefect_tasks import announced
from tasks.runtime.rows import findings_in
from tasks.runtime.run import Run
from tasks.runtime.steps import steps_in
from warehouse import publishing
from warehouse.disclosure import keep_run_figures
from warehouse.duplicates import DuplicateCohort
from warehouse.errors import Fault, Refusal
from warehouse.files import checksum
from warehouse.manifests import STANDARD, Manifest
from warehouse.schema.comparisons import STANDARDS
from warehouse.schema.runs import FINDINGS


@announced("Validating the results")
def validate_results(run: Run) -> None:
    _keep_released_groups(run)
    check_run(run.folder, run.work)


@announced("Publishing")
def publish(run: Run, hold: bool = False) -> None:
    if not run.warehouse.snapshot().accepted_run(run.id):  # a retry may find it stored already
        if checksums(run.responses, run.study, checksum) != run.checksums:  # a run is named after its files
            raise Refusal(
                "An input file changed during the ingest, so nothing was published. Ingest it again."
            )
        _manifest(run).seal(run.folder.path)
    try:
        publisher(run.warehouse).publish(run.entry, run.folder.path, hold=hold)
    except DuplicateCohort as refusal:
        _reject(run, refusal)


@announced("Restoring the stored run")
def republish(run: Run, hold: bool = False) -> None:
    publisher(run.warehouse).publish(run.entry, hold=hold)


@contextmanager
def rejecting(run: Run) -> Iterator[None]:
    """Records the run as rejected if a step refuses it. The steps' findings are written in either case."""
    try:
        yield
    except Fault:
        raise
    except Refusal as refusal:
        _close(run)
        _reject(run, refusal)
    _close(run)


def _reject(run: Run, refusal: Refusal) -> NoReturn:
    publishing.reject(run.warehouse, run.entry, run.folder, _manifest(run), str(refusal))
    message = f"{refusal}\nRun {run.id} was rejected. Published results are unchanged."
    raise Refusal(message, refusal.details) from None


def _keep_released_groups(run: Run) -> None:
    """Keeps a released run's group figures and findings, if only a few scripts differ from that run's.

    This disclosure control comes before the results are checked, so that the checks see the stored rows.
    """
    if released := keep_run_figures(run.warehouse, run.folder, _manifest(run)):
        for step in steps_in(groups):
            run.work.note(step.name, findings_in(released.read(FINDINGS).filter(step=step.name)))
        run.work.note(
            "released groups", [note("groups.all_kept", "groups", fewest=run.study.groups.min_students)]
        )


def _close(run: Run) -> None:
    run.work.write_findings()
    show_validations(run)


def _manifest(run: Run) -> Manifest:
    used = run.folder.read(STANDARDS)["standard_run_id"].max() if run.folder.has(STANDARDS) else None
    inputs = run.checksums | ({STANDARD: str(used)} if used else {})
    return Manifest(dict(run.folder.labels), inputs, run.study.settings(), flow_run.id)
