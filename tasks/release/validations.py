"""What a flow run's page shows of a run's checks, and of the rows and columns that failed them."""

from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl
from prefect.runtime import flow_run

from expectations.results import SUITE
from tasks.intake.contents import GATE
from tasks.release.artifacts import section, show
from tasks.runtime.run import Run
from warehouse.errors import Refusal
from warehouse.readers.faults import FileFault, describe
from warehouse.schema.runs import FINDINGS
from warehouse.schema.validations import VALIDATION_FAULTS, VALIDATIONS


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
