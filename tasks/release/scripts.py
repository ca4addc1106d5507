"""Scores further scripts with a stored run's calibration. Nothing is fitted."""

from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tasks.analysis.scoring import calibration, score
from tasks.intake.calibration import ANSWER_KEY
from tasks.intake.notes import account
from tasks.intake.scores import read_marks
from tasks.reports.contents.remarks import for_teacher
from tasks.runtime.rows import english, tables_of
from tasks.runtime.stored import StoredRun
from warehouse.folders import Scratch
from warehouse.integrity import require_whole
from warehouse.migration import older_runs
from warehouse.readers.layout.account import Layout
from warehouse.readers.layout.class_lists import ClassList, read_class
from warehouse.readers.layout.scripts import items_read, read_scripts, settings_for_scripts
from warehouse.readers.names import listing
from warehouse.readers.scoring.codebooks import pack
from warehouse.readers.scoring.scores import Scores
from warehouse.readers.settings import ResponseSettings
from warehouse.readers.tables.keys import NO_KEY, Key, read_key
from warehouse.schema.inputs import (
    ANSWER_CODES,
    ITEM_MARKS,
    ITEMS,
    PATTERNS,
    SCRIPTS,
    STUDENTS,
)
from warehouse.snapshot import RunEntry
from warehouse.store import Warehouse

MOST_REMARKS = 60  # in the terminal; by judgement, enough for any class
RESULTS = """
    select * exclude (exam, year, run_id)
    from knowledge_states
    left join (pivot student_mastery on 'p_' || attribute using max(probability) group by student_id)
        using (student_id)
    left join (pivot student_mastery on 'score_' || attribute using max(skill_score) group by student_id)
        using (student_id)
    left join (pivot student_mastery on 'error_' || attribute using max(skill_score_error)
        group by student_id) using (student_id)
    order by student_id
"""


class ScriptFile(NamedTuple):
    path: Path
    key: Path | None = None
    settings: ResponseSettings | None = None  # by default, those of the cohort's file
    tell: Callable[[str], None] = lambda _: None  # is told how the file was read


def current_run(warehouse: Warehouse, exam: str, year: int) -> tuple[StoredRun, RunEntry]:
    entry = warehouse.snapshot().require_current(exam, year)
    released = StoredRun(warehouse.folder(entry))
    require_whole(released.folder.path)
    return released, entry


def scored(released: StoredRun, given: ScriptFile) -> Scratch:
    """Scores the scripts. Gives the run's tables by student and by pattern, for these students alone."""
    settings = settings_for_scripts(released.study.responses, given.settings)
    scores, layout = read_scripts(given.path, released.folder, settings, answer_key(released, given.key))
    _tell_how_read(given, settings, layout, scores)
    return _tables(released, scores)


def scored_class(released: StoredRun, given: ScriptFile, may_leave_out: bool) -> tuple[Scratch, ClassList]:
    """Scores a list that may have been typed by hand. It `may_leave_out` a student whose row is faulty."""
    settings = settings_for_scripts(released.study.responses, given.settings)
    key = answer_key(released, given.key)
    scores, layout, class_list = read_class(given.path, released.folder, settings, key, may_leave_out)
    _tell_how_read(given, settings, layout, scores)
    for line in islice(for_teacher(class_list, english({})), MOST_REMARKS):
        given.tell(line)
    if (rest := len(class_list.remarks) - MOST_REMARKS) > 0:
        given.tell(f"There are {rest:,} more to check. With --out, the class page lists them all.")
    return _tables(released, scores), class_list


def _tell_how_read(given: ScriptFile, settings: ResponseSettings, layout: Layout, scores: Scores) -> None:
    given.tell(english({}).finding(account(layout, scores)))
    stated = given.settings.model_dump(exclude_defaults=True) if given.settings else {}
    if unused := [name for name, own in stated.items() if own != settings.model_dump()[name]]:
        given.tell(f"The calibration decides the marking, so these settings are not used: {listing(unused)}.")


def _tables(released: StoredRun, scores: Scores) -> Scratch:
    tables = Scratch(released.folder.labels)
    tables.write(ITEM_MARKS, scores.item_marks())
    tables.write(PATTERNS, scores.patterns)
    tables.write(STUDENTS, scores.students())
    for table, frame in zip((SCRIPTS, ANSWER_CODES), pack(scores.answers), strict=True):
        tables.write(table, frame)
    for table, rows in tables_of(
        score(
            released.derive(calibration),
            read_marks(scores.patterns, released.folder.read(ITEMS), tables.read(ITEM_MARKS)),
        )
    ):
        tables.write(table, rows)
    return tables


def answer_key(released: StoredRun, file: Path | None) -> Key:
    """The key that marked the run, since another would mark these scripts differently."""
    if not file and released.folder.has_attachment(ANSWER_KEY.file()):
        return ANSWER_KEY.decode(released.folder.attachment(ANSWER_KEY.file()))
    older_runs.require_key_file(released.folder, file)
    return (
        read_key(file, items_read(released.folder), released.study.responses.tables_encoding)
        if file
        else NO_KEY
    )
