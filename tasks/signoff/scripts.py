"""Scores further scripts with a stored run's calibration. Nothing is fitted."""

from pathlib import Path

import polars as pl

from tasks.intake.scores import pooled
from tasks.runtime.rows import tables_of
from tasks.runtime.stored import StoredRun
from tasks.scoring.calibration import calibration
from tasks.scoring.students import score
from warehouse.errors import Refusal
from warehouse.files import checksum
from warehouse.folders import Scratch
from warehouse.readers.keys import NO_KEY, Key, read_key
from warehouse.readers.scripts import read_scripts
from warehouse.schema.inputs import INTAKE, ITEM_RESPONSES, ITEMS, PATTERNS, STUDENTS

RESULTS = """
    select * exclude (exam, year, run_id)
    from knowledge_states
    join (pivot student_mastery on 'p_' || attribute using max(probability) group by student_id)
        using (student_id)
    order by student_id
"""


def scored(released: StoredRun, responses: Path, key: Path | None) -> Scratch:
    """The tables about students and rows of answers, with these as the only students."""
    scripts, tables = _read(released, responses, key), Scratch(released.folder.labels)
    answers = scripts.group_by("answers").agg(students=pl.len(), weight=pl.sum("weight"))
    answers = answers.sort("answers").with_row_index("pattern")
    tables.write(PATTERNS, answers)
    tables.write(STUDENTS, scripts.join(answers.select("answers", "pattern"), "answers").drop("answers"))
    for table, rows in tables_of(
        score(released.derive(calibration), pooled(answers, released.folder.read(ITEMS)))
    ):
        tables.write(table, rows)
    return tables


def _read(released: StoredRun, responses: Path, key: Path | None) -> pl.DataFrame:
    items = released.folder.read(ITEMS).sort("position")["item"].to_list()
    blanks_are = released.folder.read(INTAKE)["blanks_are"].item()
    scripts = read_scripts(responses, items, _key(released, key), released.study.responses, blanks_are)
    if scripts.is_empty():
        raise Refusal(f"{responses.name} has no script with an answer in it.")
    return scripts


def _key(released: StoredRun, file: Path | None) -> Key:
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
    items = released.folder.read(ITEM_RESPONSES)["item"].to_list()
    return read_key(file, items, released.study.responses.tables_encoding)
