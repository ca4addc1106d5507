"""Holds results to the schema before anyone sees them."""

from expectations.results import SUITE, check_results, refuse_failures
from tasks.intake.notes import untyped
from tasks.runtime.work import Work
from warehouse.folders import Folder
from warehouse.schema import RUN, Scope
from warehouse.schema.inputs import VALIDATIONS


def check_run(folder: Folder, work: Work) -> None:
    """Records the outcome in the run, and refuses it if anything failed."""
    outcomes = check_results(folder, RUN)
    folder.write(VALIDATIONS, [outcome.record() for outcome in outcomes], part=SUITE)
    work.note(SUITE, [untyped(f.severity, f.subject, f.message) for each in outcomes for f in each.failures])
    refuse_failures(outcomes)


def require_valid(folder: Folder, scope: Scope) -> None:
    refuse_failures(check_results(folder, scope))
