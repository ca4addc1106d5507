"""Scores further scripts with a stored run's calibration. Nothing is fitted."""

from collections.abc import Sequence
from pathlib import Path

from tasks.intake.scores import read_marks
from tasks.runtime.rows import tables_of
from tasks.runtime.stored import StoredRun
from tasks.scoring.calibration import calibration
from tasks.scoring.students import score
from warehouse.errors import Refusal
from warehouse.files import checksum
from warehouse.folders import Scratch
from warehouse.readers.codebooks import pack
from warehouse.readers.keys import NO_KEY, Key, read_key
from warehouse.readers.names import fold
from warehouse.readers.paper import Paper
from warehouse.readers.scoring import Scores
from warehouse.readers.scripts import read_scripts
from warehouse.readers.settings import PerItem
from warehouse.schema.inputs import (
    ANSWER_CODES,
    INTAKE,
    ITEM_MARKS,
    ITEM_RESPONSES,
    ITEMS,
    PATTERNS,
    SCRIPTS,
    STUDENTS,
)

RESULTS = """
    select * exclude (exam, year, run_id)
    from knowledge_states
    left join (pivot student_mastery on 'p_' || attribute using max(probability) group by student_id)
        using (student_id)
    order by student_id
"""


def scored(released: StoredRun, responses: Path, key: Path | None) -> Scratch:
    """The tables about students and rows of answers, with these as the only students."""
    scores, tables = _read(released, responses, key), Scratch(released.folder.labels)
    tables.write(PATTERNS, scores.patterns)
    tables.write(STUDENTS, scores.students())
    for table, frame in zip((SCRIPTS, ANSWER_CODES), pack(scores.answers), strict=True):
        tables.write(table, frame)
    for table, rows in tables_of(
        score(
            released.derive(calibration),
            read_marks(scores.patterns, *map(released.folder.read, (ITEMS, ITEM_MARKS))),
        )
    ):
        tables.write(table, rows)
    return tables


def _read(released: StoredRun, responses: Path, key: Path | None) -> Scores:
    """Answers to the items that the run left out are kept, as annulled ones are."""
    folder, settings = released.folder, released.study.responses
    analysed = folder.read(ITEMS).sort("position")["item"].to_list()
    known = [
        item
        for table in (ANSWER_CODES, ITEM_RESPONSES)
        if folder.has(table)
        for item in folder.read(table)["item"]
    ]
    items = tuple(dict.fromkeys([*analysed, *known]))
    credit = {name: _of_items(getattr(settings, name), items) for name in ("correct_from", "max_score")}
    left_out = frozenset(items[len(analysed) :])
    paper = Paper(items, _key(released, key, items), settings.model_copy(update=credit), left_out)
    scores = read_scripts(responses, paper, folder.read(INTAKE)["blanks_are"].item())
    if scores.patterns.is_empty():
        raise Refusal(f"{responses.name} has no script with an answer in it.")
    return scores


def _of_items(value: PerItem, items: Sequence[str]) -> PerItem:
    """The study may also have named items that the run does not list."""
    if not isinstance(value, dict):
        return value
    names = set(map(fold, items))
    return {item: each for item, each in value.items() if fold(item) in names}


def _key(released: StoredRun, file: Path | None, items: Sequence[str]) -> Key:
    """Another key would mark these scripts differently from everyone else's."""
    used = released.manifest.inputs.get("key")
    if (file and checksum(file)) != used:
        raise Refusal(
            f"Give the very key file that run {released.run_id} was marked with, as --key. "
            "To change the key, ingest the whole cohort again."
            if used
            else f"Run {released.run_id} was given scores, not letters, so it takes no --key."
        )
    if file is None:
        return NO_KEY
    return read_key(file, items, released.study.responses.tables_encoding)
