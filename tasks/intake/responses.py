"""The first two steps of an ingest: reading the files, and the gate."""

from collections.abc import Iterator
from contextlib import contextmanager

from cdm_engine.qmatrix import QMatrix
from expectations.answer_profiles import intake_record, item_counts
from expectations.input_profiles import profiles
from tasks import intake_gate
from tasks.design.qmatrix import final_qmatrix
from tasks.hierarchy.staging import stage_hierarchy
from tasks.intake_notes import qmatrix_notes, reading_notes
from tasks.intake_qmatrix import count_parameters, count_states, restrict, store_qmatrix
from tasks.run import Run
from tasks.steps import step
from warehouse.errors import Refusal
from warehouse.readers.cohorts import Cohort, settle
from warehouse.readers.columns import NoItems
from warehouse.readers.keys import NO_KEY, read_key
from warehouse.readers.marks import Marker, known_items
from warehouse.readers.names import fold
from warehouse.readers.qmatrix import TRANSPOSED
from warehouse.readers.staging import Staging
from warehouse.schema.inputs import INTAKE, ITEM_RESPONSES, PATTERNS, STUDENTS


@step("Reading the responses")
def stage_responses(run: Run) -> None:
    """Stores the students, their patterns and the Q-matrix, and profiles every row for the gate."""
    with profiled(run) as (cohort, qmatrix):
        if cohort.items and qmatrix.select(cohort.items).entries.any():  # if not, the gate says why
            store_qmatrix(run, restrict(qmatrix, cohort.items))
            run.write(PATTERNS, cohort.patterns())
            run.write(STUDENTS, cohort.students())


@step("Validating the responses")
def validate_responses(run: Run) -> None:
    """Refuses the run, with every reason at once, if an expectation of severity `error` fails."""
    intake_gate.judge(run, run.warehouse)


@contextmanager
def profiled(run: Run) -> Iterator[tuple[Cohort, QMatrix]]:
    """Reads every input, and leaves in the draft all that the gate needs."""
    qmatrix, settings = final_qmatrix(run), run.study.responses
    states = count_states(qmatrix, stage_hierarchy(run, qmatrix))
    key = read_key(run.study.key, qmatrix.items, settings.tables_encoding) if run.study.key else NO_KEY
    annulled = {*known_items("annulled", settings.annulled, qmatrix.items), *key.annulled} & {*qmatrix.items}
    items = [item for item in qmatrix.items if item not in annulled]
    if not items:
        raise Refusal("Every item is annulled.")
    staging = Staging(items, key, Marker(qmatrix.items, key, settings), settings)
    with staging.db:
        cohort = _read(run, staging, qmatrix)
        run.write(INTAKE, [intake_record(cohort)])
        run.write(ITEM_RESPONSES, item_counts(cohort))
        run.note("intake", [*reading_notes(cohort, sorted(annulled)), *qmatrix_notes(run.study)])
        parameters = count_parameters(qmatrix.select(items), states)
        intake_gate.hand_over(run, profiles(cohort, qmatrix, parameters), staging.faults.listed)
        yield cohort, qmatrix


def _read(run: Run, staging: Staging, qmatrix: QMatrix) -> Cohort:
    try:
        staging.load(run.responses, run.study.files().values())
    except NoItems as refusal:
        names = set(map(fold, refusal.names))
        if 2 * sum(fold(name) in names for name in qmatrix.attributes) > len(qmatrix.attributes):
            raise Refusal(f"The Q-matrix's columns are the items of the responses. {TRANSPOSED}") from None
        raise
    return settle(staging)
