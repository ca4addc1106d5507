"""Reading stores what each student gave. Scoring turns that into patterns, and profiles it for the gate."""

from pathlib import Path
from typing import Annotated

import polars as pl

from cdm_engine.qmatrix import QMatrix
from expectations.input_profiles import profiles
from tasks.intake.gate import FILES_READ, PROFILES
from tasks.intake.hierarchy import stated_hierarchy
from tasks.intake.limits import count_parameters, count_states, qmatrix_tables, restrict
from tasks.intake.notes import qmatrix_notes, reading_notes, scoring_notes
from tasks.intake.qmatrix import FinalQMatrix, refusing
from tasks.runtime.sources import ResponseFile
from tasks.runtime.steps import Outputs, step
from tasks.study import Study, WholeStudy
from warehouse.errors import Refusal
from warehouse.readers.answers import Answers
from warehouse.readers.codebooks import StoredAnswers, pack, unpack
from warehouse.readers.columns import NoItems
from warehouse.readers.keys import NO_KEY, read_key
from warehouse.readers.marks import known_items
from warehouse.readers.names import fold
from warehouse.readers.paper import Paper
from warehouse.readers.qmatrix import TRANSPOSED
from warehouse.readers.reading import Reading, read_responses
from warehouse.readers.scoring import Scores, score
from warehouse.schema.hierarchy import HIERARCHY_EDGES
from warehouse.schema.inputs import (
    ANSWER_CODES,
    INTAKE,
    ITEM_MARKS,
    ITEM_RESPONSES,
    ITEMS,
    PATTERNS,
    QMATRIX,
    SCRIPTS,
    STUDENTS,
)

ASSESSMENT = (INTAKE, ITEM_RESPONSES, PROFILES, ITEMS, ITEM_MARKS, QMATRIX)


def stated_paper(study: WholeStudy, qmatrix: FinalQMatrix) -> Paper:
    """The Q-matrix only says which columns are items."""
    settings, items = study.responses, qmatrix.items
    key = read_key(study.key, items, settings.tables_encoding) if study.key else NO_KEY
    annulled = {*known_items("annulled", settings.annulled, items), *key.annulled} & {*items}
    if len(annulled) == len(items):
        raise Refusal("Every item is annulled.")
    return Paper(items, key, settings, frozenset(annulled))


def knowledge_states(
    qmatrix: FinalQMatrix, edges: Annotated[pl.DataFrame | None, HIERARCHY_EDGES] = None
) -> int:
    with refusing("The hierarchy"):
        permitted = None if edges is None else stated_hierarchy(edges, qmatrix).states
    return count_states(qmatrix, permitted)


StatedPaper = Annotated[Paper, stated_paper]
StateCount = Annotated[int, knowledge_states]


@step("Reading the responses", SCRIPTS, ANSWER_CODES, FILES_READ)
def read_answers(
    responses: ResponseFile,
    study: WholeStudy,
    qmatrix: FinalQMatrix,
    _states: StateCount,  # so that a model past the limits is refused before any response is read
    paper: StatedPaper,
) -> Outputs:
    answers, reading = _read(responses, study, qmatrix, paper)
    yield from zip((SCRIPTS, ANSWER_CODES), pack(answers), strict=True)
    yield from _described(reading, study)


@step("Scoring the answers", *ASSESSMENT, PATTERNS, STUDENTS)
def score_answers(
    scripts: Annotated[pl.DataFrame, SCRIPTS],
    codes: Annotated[pl.DataFrame, ANSWER_CODES],
    reading: Annotated[Reading, FILES_READ],
    qmatrix: FinalQMatrix,
    states: StateCount,
    paper: StatedPaper,
) -> Outputs:
    scores = score(unpack(StoredAnswers(scripts, codes)), paper)
    yield from _assessed(scores, reading, qmatrix, states)
    yield PATTERNS, scores.patterns
    yield STUDENTS, scores.students()


@step("Reading and scoring the responses", FILES_READ, *ASSESSMENT)
def survey_responses(
    responses: ResponseFile, study: WholeStudy, qmatrix: FinalQMatrix, states: StateCount, paper: StatedPaper
) -> Outputs:
    """What the gate needs of the two steps above, without the tables by student, which take most memory."""
    answers, reading = _read(responses, study, qmatrix, paper)
    yield from _described(reading, study)
    yield from _assessed(score(answers, paper), reading, qmatrix, states)


def _read(responses: Path, study: Study, qmatrix: QMatrix, paper: Paper) -> tuple[Answers, Reading]:
    try:
        return read_responses(responses, paper, study.files().values())
    except NoItems as refusal:
        names = set(map(fold, refusal.names))
        if 2 * sum(fold(name) in names for name in qmatrix.attributes) > len(qmatrix.attributes):
            raise Refusal(f"The Q-matrix's columns are the items of the responses. {TRANSPOSED}") from None
        raise


def _described(reading: Reading, study: Study) -> Outputs:
    yield FILES_READ, reading
    yield from reading_notes(reading, study.responses)
    yield from qmatrix_notes(study)


def _assessed(scores: Scores, reading: Reading, qmatrix: QMatrix, states: int) -> Outputs:
    yield INTAKE, [scores.intake(reading.attendance)]
    yield ITEM_RESPONSES, scores.item_responses()
    yield from scoring_notes(scores)
    parameters = count_parameters(qmatrix.select(scores.paper.counted), states)
    yield PROFILES, profiles(scores, reading, qmatrix, parameters)
    if scores.items and qmatrix.select(scores.items).entries.any():
        yield from qmatrix_tables(restrict(qmatrix, scores.items))
    else:  # the gate says why
        yield from ((table, []) for table in (ITEMS, ITEM_MARKS, QMATRIX))
