"""Scores further scripts with a stored run's calibration. Nothing is fitted."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from tasks.hierarchy import scoring as hierarchy
from tasks.linking.cohorts import Cohort
from tasks.models.classification import diagnose_patterns
from tasks.pathways.levels import place_patterns
from tasks.run import Run
from warehouse import schema
from warehouse.errors import Refusal
from warehouse.files import checksum
from warehouse.folders import Folder
from warehouse.readers.keys import NO_KEY, Key, read_key
from warehouse.readers.scripts import read_scripts
from warehouse.schema import PATTERN, Table
from warehouse.schema.inputs import INTAKE, ITEM_RESPONSES, ITEMS, PATTERNS, STUDENTS
from warehouse.store import Warehouse

RESULTS = """
    select * exclude (exam, year, run_id)
    from knowledge_states
    join (pivot student_mastery on 'p_' || attribute using max(probability) group by student_id)
        using (student_id)
    order by student_id
"""


@contextmanager
def scored(warehouse: Warehouse, released: Cohort, responses: Path, key: Path | None) -> Iterator[Run]:
    """A scratch run with the released cohort's figures and fits, whose only students are these."""
    scripts = _read(released, responses, key)
    answers = scripts.group_by("answers").agg(students=pl.len(), weight=pl.sum("weight"))
    answers = answers.sort("answers").with_row_index("pattern")
    exam, by_pattern = str(released.folder.labels["exam"]), {table.name for table in pattern_tables()}
    with warehouse.draft() as draft:
        for name in released.manifest.files:
            if name.partition(".")[0] not in by_pattern:
                shutil.copyfile(released.folder.path / name, draft / name)
        folder = Folder(draft, released.folder.labels)
        run = Run(warehouse, exam, released.year, released.run_id, released.study, responses, {}, folder)
        run.write(PATTERNS, answers)
        run.write(STUDENTS, scripts.join(answers.select("answers", "pattern"), "answers").drop("answers"))
        diagnose_patterns(run)
        place_patterns(run)
        hierarchy.diagnose_patterns(run)
        yield run


def pattern_tables() -> list[Table]:
    return [table for table in schema.tables("run") if PATTERN in table.columns]


def _read(released: Cohort, responses: Path, key: Path | None) -> pl.DataFrame:
    items = released.folder.read(ITEMS).sort("position")["item"].to_list()
    blanks_are = released.folder.read(INTAKE)["blanks_are"].item()
    scripts = read_scripts(responses, items, _key(released, key), released.study.responses, blanks_are)
    if scripts.is_empty():
        raise Refusal(f"{responses.name} has no script with an answer in it.")
    return scripts


def _key(released: Cohort, file: Path | None) -> Key:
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
