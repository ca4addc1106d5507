"""Removing one student from every version: the only rewrite that a stored run ever undergoes."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from warehouse import catalog, schema
from warehouse.errors import Refusal
from warehouse.files import checksum, remove, replacing
from warehouse.folders import parquet
from warehouse.manifests import Manifest
from warehouse.schema import STUDENT_ID
from warehouse.snapshot import Erasure
from warehouse.store import Warehouse

Cohort = tuple[str, int]  # exam and year


def cohorts_of(warehouse: Warehouse, student_id: str, exam: str | None, year: int | None) -> list[Cohort]:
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


def erase(warehouse: Warehouse, student_id: str, cohorts: Sequence[Cohort], reason: str | None) -> None:
    """Logs the erasure and then carries it out. If it is interrupted, repeating it finishes the job."""
    with warehouse.lock():
        snapshot = warehouse.snapshot()
        runs = [run for run in snapshot.runs if (run.exam, run.year) in cohorts]
        marks = [_mark(*cohort, student_id) for cohort in cohorts]
        snapshot = replace(snapshot, erasures=list(dict.fromkeys([*snapshot.erasures, *marks])))
        for run in runs:
            snapshot = snapshot.logging("erase", run, reason=reason)
        catalog.commit(warehouse, snapshot)
        for run in runs:
            apply_erasures(warehouse.folder(run).path, snapshot.erasures)
            remove(warehouse.reports(run.run_id))
        warehouse.remove_strays()


def apply_erasures(folder: Path, erasures: Sequence[Erasure]) -> None:
    """Drops erased students from a sealed folder, be it an old run or a new file that still lists them."""
    manifest = Manifest.read(folder)
    cohort = (manifest.labels["exam"], manifest.labels.get("year"))
    marks = {each for each in erasures if (each.exam, each.year) == cohort}
    for file in _files_with_ids(folder) if marks else ():
        _rewrite(file, marks)


def _rewrite(file: Path, marks: set[Erasure]) -> None:
    """At every moment the manifest vouches for the file, so a kill leaves nothing that looks like damage."""
    import polars as pl

    rows = pl.read_parquet(file.read_bytes())
    kept = [_mark(*row) not in marks for row in rows.select("exam", "year", STUDENT_ID.name).iter_rows()]
    manifest = Manifest.read(file.parent)
    if not manifest.vouches_for(file):
        raise Refusal(f"{file} differs from its manifest. Restore it from a backup, then erase again.")
    if not all(kept):
        with replacing(file) as partial:
            partial.write_bytes(parquet(rows.filter(kept)))
            files = manifest.files | {file.name: checksum(file)}
            replace(manifest, files=files, rewriting={file.name: checksum(partial)}).write(file.parent)
    replace(manifest, files=manifest.files | {file.name: checksum(file)}, rewriting={}).write(file.parent)


def _holds(folder: Path, student_id: str) -> bool:
    import polars as pl

    ids = (pl.read_parquet(file.read_bytes(), columns=[STUDENT_ID.name]) for file in _files_with_ids(folder))
    return any(student_id in frame.to_series() for frame in ids)


def _files_with_ids(folder: Path) -> list[Path]:
    names = {table.name for table in schema.tables() if STUDENT_ID.name in (c.name for c in table.columns)}
    return [folder / file for file in Manifest.read(folder).files if file.partition(".")[0] in names]


def _mark(exam: str, year: int, student_id: str) -> Erasure:
    return Erasure(exam, year, hashlib.sha256(f"{exam}\n{year}\n{student_id}".encode()).hexdigest())
