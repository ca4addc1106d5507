"""Removing one student from every version: the only rewrite that a stored folder ever undergoes.

It follows the columns that the schema marks as personal, in runs and in the products derived from them.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from warehouse import catalog, schema
from warehouse.errors import Refusal
from warehouse.files import checksum, remove, replacing
from warehouse.folders import parquet
from warehouse.manifests import Manifest
from warehouse.snapshot import Erasure, ProductEntry, RunEntry, Snapshot
from warehouse.store import Warehouse

ExamYear = tuple[str, int]


def cohorts_of(warehouse: Warehouse, student_id: str, exam: str | None, year: int | None) -> list[ExamYear]:
    """Those that hold the student in any run, or held them before an erasure."""
    snapshot = warehouse.snapshot()
    cohorts = {
        (run.exam, run.year)
        for run in snapshot.runs
        if exam in (None, run.exam) and year in (None, run.year)
        if _mark(run.exam, run.year, student_id) in snapshot.erasures
        or _holds(warehouse.folder(run).path, student_id)
    }
    if not cohorts:
        raise Refusal("No stored run holds that student. Give the id exactly as in the response file.")
    return sorted(cohorts)


def erase(warehouse: Warehouse, student_id: str, cohorts: Sequence[ExamYear], reason: str | None) -> None:
    """Logs the erasure and then carries it out. If it is interrupted, repeating it finishes the job."""
    with warehouse.lock():
        snapshot = warehouse.snapshot()
        runs = [run for run in snapshot.runs if (run.exam, run.year) in cohorts]
        marks = [_mark(*cohort, student_id) for cohort in cohorts]
        snapshot = replace(snapshot, erasures=list(dict.fromkeys([*snapshot.erasures, *marks])))
        for run in runs:
            snapshot = snapshot.logging("erase", run, reason=reason)
        catalog.commit(warehouse, snapshot)
        for entry in (entry for entry in snapshot.entries if snapshot.cohorts_in(entry) & set(cohorts)):
            apply_erasures(warehouse.folder(entry).path, snapshot, entry)
            remove(warehouse.reports(Path(entry.location).name))
        warehouse.remove_strays()


def apply_erasures(folder: Path, snapshot: Snapshot, entry: RunEntry | ProductEntry) -> None:
    """Drops erased students from a sealed folder, be it an old run or a new file that still lists them."""
    cohorts = snapshot.cohorts_in(entry)
    marks = {each for each in snapshot.erasures if (each.exam, each.year) in cohorts}
    for file, columns in _personal_files(folder).items() if marks else ():
        _rewrite(file, columns, marks)


def _rewrite(file: Path, columns: Sequence[str], marks: set[Erasure]) -> None:
    """At every moment the manifest vouches for the file, so a kill leaves nothing that looks like damage."""
    import polars as pl

    rows = pl.read_parquet(file.read_bytes())
    ids = pl.concat([rows[column] for column in columns]).drop_nulls().unique()
    cohorts = {(mark.exam, mark.year) for mark in marks}
    erased = [each for each in ids for cohort in cohorts if _mark(*cohort, each) in marks]
    is_erased = pl.any_horizontal(pl.col(columns).is_in(erased).fill_null(False))
    manifest = Manifest.read(file.parent)
    if not manifest.vouches_for(file):
        raise Refusal(f"{file} differs from its manifest. Restore it from a backup, then erase again.")
    if erased:
        with replacing(file) as partial:
            partial.write_bytes(parquet(rows.filter(~is_erased)))
            files = manifest.files | {file.name: checksum(file)}
            replace(manifest, files=files, rewriting={file.name: checksum(partial)}).write(file.parent)
    replace(manifest, files=manifest.files | {file.name: checksum(file)}, rewriting={}).write(file.parent)


def _holds(folder: Path, student_id: str) -> bool:
    import polars as pl

    frames = (
        pl.read_parquet(file.read_bytes(), columns=own) for file, own in _personal_files(folder).items()
    )
    return any(student_id in column for frame in frames for column in frame)


def _personal_files(folder: Path) -> dict[Path, list[str]]:
    """Each with its personal columns."""
    personal = {table.name: table.personal for table in schema.tables()}
    files = [name for name in Manifest.read(folder).files if name.endswith(".parquet")]
    return {folder / file: columns for file in files if (columns := personal.get(file.partition(".")[0]))}


def _mark(exam: str, year: int, student_id: str) -> Erasure:
    return Erasure(exam, year, hashlib.sha256(f"{exam}\n{year}\n{student_id}".encode()).hexdigest())
