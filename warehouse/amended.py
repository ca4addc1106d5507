"""The scripts that approved amendments put into a run, and whether another run has them too."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from warehouse.erasure import digest
from warehouse.folders import Folder
from warehouse.integrity import naming_damage
from warehouse.marks import pattern_marks
from warehouse.schema.amendments import AMENDMENTS
from warehouse.schema.inputs import STUDENTS
from warehouse.snapshot import RunEntry

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class AmendedScripts:
    upheld: list[str] = field(default_factory=list)  # digests of the students whose scripts both runs have
    lost: int = 0  # scripts that the other run lacks, or has otherwise


def amended_scripts(run: RunEntry, folder: Folder, other: Folder) -> AmendedScripts:
    """Compares the run's late and re-marked scripts with the same students' scripts in the `other` run."""
    if not (run.upheld or folder.has(AMENDMENTS)):
        return AmendedScripts()
    with naming_damage(folder.path, other.path):
        ids = _amended_ids(run, folder)
        ours, theirs = _scripts(folder, ids), _scripts(other, ids)
    shared = [column for column in ours.columns if column in theirs.columns]
    same = ours.join(theirs, shared, "semi", nulls_equal=True)["student_id"]
    return AmendedScripts([digest(run.exam, run.year, each) for each in same], ours.height - len(same))


def _amended_ids(run: RunEntry, folder: Folder) -> list[str]:
    own = folder.read(AMENDMENTS)["student_id"].to_list() if folder.has(AMENDMENTS) else []
    upheld, everyone = set(run.upheld), folder.read(STUDENTS)["student_id"] if run.upheld else ()
    return [*own, *(each for each in everyone if digest(run.exam, run.year, each) in upheld)]


def _scripts(folder: Folder, ids: list[str]) -> "pl.DataFrame":
    """Gives each student's weight and groups, and a column of marks per item, which another run may lack."""
    import polars as pl

    students = folder.read(STUDENTS).filter(pl.col("student_id").is_in(ids))
    marks = pattern_marks(folder).select(pl.all().gather(students["pattern"]).name.prefix("mark of "))
    return students.drop("pattern").hstack(marks)
