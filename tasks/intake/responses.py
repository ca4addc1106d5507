"""Reads and scores the responses, and profiles every row for the gate."""

from typing import Annotated

import polars as pl

from cdm_engine.qmatrix import QMatrix
from expectations.answer_profiles import intake_record, item_counts
from expectations.input_profiles import profiles
from tasks.intake.gate import FAULTS, PROFILES
from tasks.intake.hierarchy import stated_hierarchy
from tasks.intake.limits import count_parameters, count_states, qmatrix_tables, restrict
from tasks.intake.notes import qmatrix_notes, reading_notes
from tasks.intake.qmatrix import FinalQMatrix, refusing
from tasks.runtime.sources import ResponseFile
from tasks.runtime.steps import Outputs, step
from tasks.study import Study, WholeStudy
from warehouse.errors import Refusal
from warehouse.readers.cohorts import Cohort, settle
from warehouse.readers.columns import NoItems
from warehouse.readers.keys import NO_KEY, read_key
from warehouse.readers.marks import Marker, known_items
from warehouse.readers.names import fold
from warehouse.readers.qmatrix import TRANSPOSED
from warehouse.readers.staging import Staging
from warehouse.schema.hierarchy import HIERARCHY_EDGES
from warehouse.schema.inputs import INTAKE, ITEM_RESPONSES, ITEMS, PATTERNS, QMATRIX, STUDENTS


@step("Reading the responses", INTAKE, ITEM_RESPONSES, PROFILES, FAULTS, ITEMS, QMATRIX, PATTERNS, STUDENTS)
def stage_responses(
    responses: ResponseFile,
    study: WholeStudy,
    qmatrix: FinalQMatrix,
    edges: Annotated[pl.DataFrame | None, HIERARCHY_EDGES] = None,
) -> Outputs:
    settings = study.responses
    with refusing("The hierarchy"):
        permitted = None if edges is None else stated_hierarchy(edges, qmatrix).states
    states = count_states(qmatrix, permitted)
    key = read_key(study.key, qmatrix.items, settings.tables_encoding) if study.key else NO_KEY
    annulled = {*known_items("annulled", settings.annulled, qmatrix.items), *key.annulled} & {*qmatrix.items}
    items = [item for item in qmatrix.items if item not in annulled]
    if not items:
        raise Refusal("Every item is annulled.")
    staging = Staging(items, key, Marker(qmatrix.items, key, settings), settings)
    with staging.db:
        cohort = _read(responses, study, staging, qmatrix)
        yield INTAKE, [intake_record(cohort)]
        yield ITEM_RESPONSES, item_counts(cohort)
        yield from reading_notes(cohort, sorted(annulled))
        yield from qmatrix_notes(study)
        yield PROFILES, profiles(cohort, qmatrix, count_parameters(qmatrix.select(items), states))
        yield FAULTS, staging.faults.listed
        if cohort.items and qmatrix.select(cohort.items).entries.any():
            yield from qmatrix_tables(restrict(qmatrix, cohort.items))
            yield PATTERNS, cohort.patterns()
            yield STUDENTS, cohort.students()
        else:  # the gate says why
            yield from ((table, []) for table in (ITEMS, QMATRIX, PATTERNS, STUDENTS))


def _read(responses: ResponseFile, study: Study, staging: Staging, qmatrix: QMatrix) -> Cohort:
    try:
        staging.load(responses, study.files().values())
    except NoItems as refusal:
        names = set(map(fold, refusal.names))
        if 2 * sum(fold(name) in names for name in qmatrix.attributes) > len(qmatrix.attributes):
            raise Refusal(f"The Q-matrix's columns are the items of the responses. {TRANSPOSED}") from None
        raise
    return settle(staging)
