"""Validates results against the schema and against one another, before they are published."""

from collections.abc import Sequence

from expectations.results import SUITE, check_results
from expectations.runner import Validation
from tasks.intake.gate import reasons
from tasks.runtime.work import Work
from warehouse.errors import Refusal
from warehouse.folders import Folder
from warehouse.schema import RUN, Scope
from warehouse.schema.validations import VALIDATION_SUITES, VALIDATIONS


def check_run(folder: Folder, work: Work) -> None:
    """Records the outcome in the run, and refuses it if anything failed."""
    validation = check_results(folder, RUN)
    folder.write(VALIDATIONS, validation.records(), part=SUITE)
    folder.write(VALIDATION_SUITES, [validation.documents], part=SUITE)
    work.note(SUITE, [finding for each in validation.outcomes for finding in each.findings])
    _refuse_failures(validation)


def require_valid(folder: Folder, scope: Scope, runs: Sequence[Folder] = ()) -> None:
    _refuse_failures(check_results(folder, scope, runs))


def _refuse_failures(validation: Validation) -> None:
    if lines := list(reasons(validation.outcomes)):
        advice = "These results failed their checks. That is a fault in cogpath, not in your files."
        raise Refusal("\n".join([*lines, advice]))
