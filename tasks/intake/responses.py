"""The steps that read each student's answers, score them into patterns, and profile them for the gate."""

import json
import tomllib
from dataclasses import asdict, replace
from io import BytesIO
from pathlib import Path
from typing import Annotated, Any

import polars as pl
import tomli_w

from cdm_engine.data.qmatrix import QMatrix
from expectations.input_profiles import profiles
from tasks.intake.calibration import ANSWER_KEY, EXPORTED, ExportedPaper
from tasks.intake.gate import FILES_READ, PROFILES
from tasks.intake.hierarchy import stated_hierarchy
from tasks.intake.notes import account, qmatrix_notes, reading_notes, scoring_notes
from tasks.intake.passages import declared_passages
from tasks.intake.qmatrix import (
    FINAL_QMATRIX,
    FinalQMatrix,
    count_parameters,
    count_states,
    qmatrix_tables,
    refusing,
    restrict,
)
from tasks.runtime.steps import Artifact, Outputs, ResponseFile, Scan, WholeStudy, step
from tasks.study import Study
from warehouse.errors import Refusal
from warehouse.folders import parquet
from warehouse.readers.layout.account import Layout
from warehouse.readers.layout.columns import NoItems
from warehouse.readers.layout.reading import read_responses
from warehouse.readers.layout.survey import find_paper
from warehouse.readers.names import fold
from warehouse.readers.scoring.answers import Answers
from warehouse.readers.scoring.codebooks import pack, unpack
from warehouse.readers.scoring.paper import Paper
from warehouse.readers.scoring.scores import Scores, score
from warehouse.readers.tables.keys import NO_KEY, Key
from warehouse.readers.tables.qmatrix import TRANSPOSED
from warehouse.schema.hierarchy import HIERARCHY_EDGES
from warehouse.schema.inputs import (
    ANSWER_CODES,
    INTAKE,
    ITEM_MARKS,
    ITEM_RESPONSES,
    ITEMS,
    PATTERNS,
    QMATRIX,
    QMATRIX_STEPS,
    SCRIPTS,
    STUDENTS,
)

LAYOUT_SETTINGS = Artifact[dict[str, Any]](
    "layout.toml",
    lambda settings: tomli_w.dumps({"responses": settings}).encode(),
    lambda content: tomllib.loads(content.decode())["responses"],
    is_kept=True,
)
# The items as the response files have them. A Q-matrix, which orders `items`, may be sorted by skill.
PAPER_ORDER = Artifact[list[str]]("order.json", lambda items: json.dumps(items).encode(), json.loads)
ASSESSMENT = (LAYOUT_SETTINGS, PAPER_ORDER, INTAKE, ITEM_RESPONSES, PROFILES, ITEMS, ITEM_MARKS)
ORIGINS = Artifact[pl.DataFrame](
    "origins", parquet, lambda data: pl.read_parquet(BytesIO(data)), is_personal=True
)

QMatrixIfGiven = Annotated[QMatrix | None, FINAL_QMATRIX]


def stated_paper(
    responses: ResponseFile,
    study: WholeStudy,
    qmatrix: QMatrixIfGiven = None,
    exported: Annotated[ExportedPaper | None, EXPORTED] = None,
) -> Paper:
    """The items, key and marking rules. The Q-matrix serves only to say which columns are items."""
    listed = [*(qmatrix.items if qmatrix else ()), *(exported.items if exported else ())]
    key = study.key or (Key.from_json(exported.key.encode()) if exported else NO_KEY)
    return find_paper(responses, listed, key, study.responses, study.files().values())


def knowledge_states(
    qmatrix: FinalQMatrix, edges: Annotated[pl.DataFrame | None, HIERARCHY_EDGES] = None
) -> int:
    with refusing("The hierarchy"):
        permitted = None if edges is None else stated_hierarchy(edges, qmatrix).states
    return count_states(qmatrix, permitted)


StatedPaper = Annotated[Paper, stated_paper]
StateCount = Annotated[int | None, knowledge_states]


@step("Reading the responses", SCRIPTS, ANSWER_CODES, ORIGINS, FILES_READ, ANSWER_KEY)
def read_answers(
    responses: ResponseFile,
    study: WholeStudy,
    paper: StatedPaper,
    qmatrix: QMatrixIfGiven = None,
    _states: StateCount = None,  # so that a model past the limits is refused before any response is read
) -> Outputs:
    answers, layout = _read(responses, study, qmatrix, paper)
    answers = answers.by_id()
    yield from zip((SCRIPTS, ANSWER_CODES), pack(answers), strict=True)
    yield ANSWER_KEY, paper.key
    yield ORIGINS, answers.origins
    yield from _described(layout, study)


@step("Scoring the answers", *ASSESSMENT, PATTERNS, STUDENTS)
def score_answers(
    scripts: Annotated[pl.LazyFrame, Scan(SCRIPTS)],
    codes: Annotated[pl.DataFrame, ANSWER_CODES],
    origins: Annotated[pl.DataFrame, ORIGINS],
    layout: Annotated[Layout, FILES_READ],
    study: WholeStudy,
    paper: StatedPaper,
    qmatrix: QMatrixIfGiven = None,
    states: StateCount = None,
) -> Outputs:
    scores = score(replace(unpack(scripts, codes), origins=origins), paper)
    yield from _assessed(scores, layout, study, qmatrix, states)
    yield PATTERNS, scores.patterns
    yield STUDENTS, scores.students()


@step("Reading and scoring the responses", FILES_READ, *ASSESSMENT)
def survey_responses(
    responses: ResponseFile,
    study: WholeStudy,
    paper: StatedPaper,
    qmatrix: QMatrixIfGiven = None,
    states: StateCount = None,
) -> Outputs:
    """Reads and scores for the gate alone. It builds no table by student, since those take most memory."""
    answers, layout = _read(responses, study, qmatrix, paper)
    yield from _described(layout, study)
    yield from _assessed(score(answers, paper), layout, study, qmatrix, states)


@step("Keeping the Q-matrix of the items taken", QMATRIX, QMATRIX_STEPS)
def stage_qmatrix(qmatrix: FinalQMatrix, items: Annotated[pl.DataFrame, ITEMS]) -> Outputs:
    taken = [item for item in items["item"] if item in qmatrix.items]
    if taken and qmatrix.select(taken).entries.any():
        yield from qmatrix_tables(restrict(qmatrix, taken))
    else:  # the gate says why
        yield from ((table, []) for table in (QMATRIX, QMATRIX_STEPS))


def _read(responses: Path, study: Study, qmatrix: QMatrix | None, paper: Paper) -> tuple[Answers, Layout]:
    try:
        return read_responses(responses, paper, study.files().values())
    except NoItems as refusal:
        names, attributes = set(map(fold, refusal.names)), qmatrix.attributes if qmatrix else ()
        if 2 * sum(fold(name) in names for name in attributes) > len(attributes):
            raise Refusal(f"The Q-matrix's columns are the items of the responses. {TRANSPOSED}") from None
        raise


def _described(layout: Layout, study: Study) -> Outputs:
    yield FILES_READ, layout
    yield from reading_notes(layout, study.responses)
    yield from qmatrix_notes(study)


def _assessed(
    scores: Scores, layout: Layout, study: Study, qmatrix: QMatrix | None, states: int | None
) -> Outputs:
    yield INTAKE, [asdict(layout.attendance) | scores.intake()]
    yield LAYOUT_SETTINGS, layout.as_settings(scores)
    yield account(layout, scores)
    yield ITEM_RESPONSES, scores.item_responses()
    yield ITEMS, scores.item_rows(declared_passages(study, scores, layout))
    in_files = (item for table in layout.tables.values() for item in table.items)
    yield PAPER_ORDER, list(dict.fromkeys([*in_files, *scores.items]))
    yield ITEM_MARKS, scores.item_marks()
    yield from scoring_notes(scores, qmatrix.items if qmatrix else None)
    parameters = None
    if qmatrix and states:
        if not (counted := [item for item in qmatrix.items if item in scores.marked]):
            raise Refusal("Every item of the Q-matrix is annulled.")
        parameters = count_parameters(qmatrix.select(counted), states)
    yield PROFILES, profiles(scores, layout, qmatrix, parameters)
