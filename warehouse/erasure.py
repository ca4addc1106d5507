"""Removing one student from every version: the only rewrite that a stored folder ever undergoes.

It follows the columns that the schema marks as personal, in runs and in the products derived from them.
"""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from warehouse import catalog, schema
from warehouse.errors import Damage, Refusal
from warehouse.files import checksum, remove, replacing
from warehouse.folders import parquet
from warehouse.manifests import MANIFEST, Manifest
from warehouse.schema import Table
from warehouse.sittings import is_of, overlap, split
from warehouse.snapshot import Erasure, exam_key
from warehouse.store import Warehouse

if TYPE_CHECKING:
    import polars as pl

ExamYear = tuple[str, int]


@dataclass(frozen=True)
class StudentSearch:
    """Where a student is stored. A sitting stands for its whole exam, unless it was asked for by name."""

    cohorts: list[ExamYear]  # that hold them in any run, or did before an erasure
    unreadable: list[Path]  # damaged files that may hold them


def digest(exam: str, year: int, student_id: str) -> str:
    return hashlib.sha256(f"{exam}\n{year}\n{student_id}".encode()).hexdigest()


def is_erased(student_id: str, erasures: Collection[Erasure]) -> bool:
    return any(digest(erasure.exam, erasure.year, student_id) == erasure.digest for erasure in erasures)


def erasures_of(cohorts: Collection[ExamYear], erasures: Sequence[Erasure]) -> list[Erasure]:
    """An erasure holds for every spelling of its exam's name, and however a file is split into sittings."""
    return [
        erasure
        for erasure in erasures
        if any(year == erasure.year and overlap(exam, erasure.exam) for exam, year in cohorts)
    ]


def search(warehouse: Warehouse, student_id: str, exam: str | None, year: int | None) -> StudentSearch:
    def is_asked(cohort: ExamYear) -> bool:
        return (exam is None or is_of(cohort[0], exam)) and year in (None, cohort[1])

    erased = {
        (erasure.exam, erasure.year)
        for erasure in warehouse.snapshot().erasures
        if is_erased(student_id, [erasure])
    }
    found, unreadable = set(filter(is_asked, erased)), []
    for folder, cohorts in _cohorts_by_folder(warehouse).items():
        if not cohorts or any(map(is_asked, cohorts)):
            files, damaged = _personal_files(folder)
            unreadable += damaged
            if len(cohorts) == 1 and any(student_id in _ids(*each) for each in files.items()):
                found |= cohorts
    if not (found or unreadable):
        raise Refusal("No stored run holds that student. Give the id exactly as in the response file.")
    whole = {(name if exam_key(name) == exam_key(exam or "") else split(name)[0], of) for name, of in found}
    return StudentSearch(sorted(whole), unreadable)


def erase(warehouse: Warehouse, student_id: str, cohorts: Sequence[ExamYear], reason: str | None) -> None:
    """Logs the erasure and then carries it out. If it is interrupted, repeating it finishes the job."""
    with warehouse.lock():
        snapshot = warehouse.snapshot()
        new = [Erasure(*cohort, digest(*cohort, student_id)) for cohort in cohorts]
        snapshot = replace(snapshot, erasures=list(dict.fromkeys([*snapshot.erasures, *new])))
        for run in (run for run in snapshot.runs if erasures_of([(run.exam, run.year)], new)):
            upheld = [each for each in run.upheld if each != digest(run.exam, run.year, student_id)]
            snapshot = snapshot.with_run(replace(run, upheld=upheld)).logging("erase", run, reason=reason)
        catalog.commit(warehouse, snapshot)
        for folder, own in _cohorts_by_folder(warehouse).items():
            if erasures_of(own, new):
                _drop(folder, erasures_of(own, snapshot.erasures))
                remove(warehouse.reports(folder.name))
        warehouse.remove_orphans()


def apply_erasures(draft: Path, erasures: Sequence[Erasure]) -> None:
    """Drops erased students from a sealed draft, whose file may still list them."""
    if due := erasures_of(_cohorts(Manifest.read(draft)), erasures):
        _drop(draft, due)


def unfinished(warehouse: Warehouse) -> Iterator[Path]:
    """Lists the files that still hold an erased student."""
    erasures = warehouse.snapshot().erasures
    for folder, cohorts in _cohorts_by_folder(warehouse).items():
        if due := erasures_of(cohorts, erasures):
            files = _personal_files(folder)[0]
            yield from (file for file, columns in files.items() if erased_among(_ids(file, columns), due))


def _drop(folder: Path, erasures: Sequence[Erasure]) -> None:
    for file, columns in _personal_files(folder)[0].items():
        _rewrite(file, columns, erasures)


def _rewrite(file: Path, columns: Sequence[str], erasures: Sequence[Erasure]) -> None:
    """Drops the students' rows. The manifest accepts both versions meanwhile, so a kill leaves no damage."""
    import polars as pl

    manifest = Manifest.read(file.parent)
    others = {name: value for name, value in manifest.rewriting.items() if name != file.name}
    if erased := erased_among(_ids(file, columns), erasures):
        is_theirs = pl.any_horizontal(pl.col(columns).is_in(erased).fill_null(False))
        with replacing(file) as partial:
            partial.write_bytes(parquet(pl.read_parquet(file.read_bytes()).filter(~is_theirs)))
            files = manifest.files | {file.name: checksum(file)}
            replace(manifest, files=files, rewriting=others | {file.name: checksum(partial)}).write(
                file.parent
            )
    if erased or file.name in manifest.rewriting:
        replace(manifest, files=manifest.files | {file.name: checksum(file)}, rewriting=others).write(
            file.parent
        )


def _ids(file: Path, columns: Sequence[str]) -> "pl.Series":
    import polars as pl

    return pl.concat(pl.read_parquet(file.read_bytes(), columns=list(columns)).get_columns()).drop_nulls()


def erased_among(ids: "pl.Series", erasures: Sequence[Erasure]) -> list[str]:
    cohorts = {(erasure.exam, erasure.year) for erasure in erasures}
    digests = {erasure.digest for erasure in erasures}
    return [each for each in ids.unique() for cohort in cohorts if digest(*cohort, each) in digests]


def _personal_files(folder: Path) -> tuple[dict[Path, list[str]], list[Path]]:
    """Gives a folder's sound files that name students, with their id columns; and its damaged ones."""
    try:
        manifest = Manifest.read(folder)
    except Damage:
        return {}, [folder / MANIFEST] if folder.exists() else []
    personal = {table.name: _id_columns(table) for table in schema.tables()}
    files = {
        file: own
        for file in sorted(folder.glob("*.parquet"))
        if (own := personal.get(file.name.partition(".")[0]))
    }
    whole = {file: columns for file, columns in files.items() if manifest.vouches_for(file)}
    return whole, [file for file in files if file not in whole]


def _id_columns(table: Table) -> list[str]:
    """Gives the columns of ids. Other personal columns hold answers, which may read like someone's id."""
    return [name for name in table.personal if name in table.key] or table.personal


def _cohorts_by_folder(warehouse: Warehouse) -> dict[Path, set[ExamYear]]:
    """Maps every stored folder, listed or not, to the cohorts that it may hold: none if that is unknown."""
    found = {warehouse.folder(run).path: {(run.exam, run.year)} for run in warehouse.snapshot().runs}
    for folder in (*warehouse.folders(), *warehouse.unlisted()):
        try:
            found[folder] = found.get(folder) or _cohorts(Manifest.read(folder))
        except Damage:
            found[folder] = set()
    return found


def _cohorts(manifest: Manifest) -> set[ExamYear]:
    years = [manifest.labels["year"]] if "year" in manifest.labels else list(manifest.inputs)
    cohorts = (str(each).partition(" ") for each in years)  # a product's may name another exam
    return {(exam or str(manifest.labels["exam"]), int(year)) for year, _, exam in cohorts}
