"""Response files in, answers out."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from warehouse.readers.answers import Answers
from warehouse.readers.faults import FileFault
from warehouse.readers.paper import Paper
from warehouse.readers.staging import Staging
from warehouse.readers.students import Attendance, select_students


@dataclass(frozen=True)
class Reading:
    """What the files were like."""

    attendance: Attendance
    items_by_file: Mapping[str, dict[str, None]]  # as ordered sets
    unused: list[str]  # columns and items that were not read
    encodings: Mapping[str, str]  # by text file
    fault_counts: Mapping[str, int]  # by rule
    faults: list[FileFault]  # the first ones; they quote ids

    def files_with(self, item: str) -> list[str]:
        return [file for file, items in self.items_by_file.items() if item in items]


def read_responses(path: Path, paper: Paper, skipped: Collection[Path] = ()) -> tuple[Answers, Reading]:
    """From a file or a folder. `skipped` are the study's other files, which may lie in the folder too."""
    staging = Staging(paper)
    with staging.db:
        staging.load(path, skipped)
        attendance = select_students(staging)
        columns = ["place", "student_id", "booklet as booklet_sat", "weight_of(weight) as weight"]
        students = staging.db.sql(f"select {', '.join([*columns, *staging.groups])} from sat").pl()
    items = staging.coder.finish(students.drop_in_place("place").to_numpy())
    groups = dict(zip(staging.groups, paper.settings.groups, strict=True))
    return Answers(students.rename(groups), items), Reading(
        attendance,
        {file: dict.fromkeys(sorted(found)) for file, found in staging.found.items()},
        list(staging.unused),
        staging.encodings,
        dict(staging.faults.counts),
        staging.faults.listed,
    )
