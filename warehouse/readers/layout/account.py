"""The layout as a value: how the files were read, and what became of every row."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from warehouse.readers.faults import FileFault
from warehouse.readers.scoring.answers import Kind
from warehouse.readers.scoring.scores import Scores

Rows = Mapping[str, list[int]]  # by file, as a spreadsheet numbers them
COLUMNS = ("item_column", "answer_column", "mark_column", "booklet")
TEXT_FORMAT = ("encoding", "delimiter")


@dataclass(frozen=True)
class TableLayout:
    """How one file or sheet was read. Columns are given by heading, under the names of their settings."""

    items: list[str]  # in its order
    id: list[str] = field(default_factory=list)  # empty if it has no ids
    item_column: str | None = None
    answer_column: str | None = None
    mark_column: str | None = None
    booklet: str | None = None
    encoding: str | None = None
    delimiter: str | None = None


@dataclass(frozen=True)
class Attendance:
    rows_read: int  # of students, whether or not they sat
    absentees: int
    zero_weights: int
    students: int


@dataclass(frozen=True)
class Layout:
    """The account of the files. With a row per answer, a student's sitting counts as its first row."""

    tables: Mapping[str, TableLayout]
    attendance: Attendance
    absences: int = 0  # rows; a student may be absent from one sitting of several
    first_absences: Rows = field(default_factory=dict)
    non_students: Rows = field(default_factory=dict)
    doubtful: Rows = field(default_factory=dict)  # they are among the students
    unused: list[str] = field(default_factory=list)  # columns, sheets and items that were not read
    like_items: list[str] = field(default_factory=list)  # those among them that could be items
    unread_files: list[str] = field(default_factory=list)
    has_restored_zeros: bool = False
    fault_counts: Mapping[str, int] = field(default_factory=dict)  # by rule
    faults: list[FileFault] = field(default_factory=list)  # the first ones; they quote ids

    @property
    def rows(self) -> int:
        return self.attendance.rows_read + sum(map(len, self.non_students.values()))

    @property
    def other_sittings(self) -> int:
        """The number of rows that have answers, but are of a sitting that was not chosen."""
        sat = self.attendance
        return sat.rows_read - self.absences - sat.zero_weights - sat.students

    def as_settings(self, scores: Scores) -> dict[str, Any]:
        """Gives all that was inferred as `[responses]`, but for what differs between the files."""
        paper, tables = scores.paper, self.tables.values()
        by_row = ["file", "row"] if len(tables) > 1 else ["row"]
        found = {name: {getattr(each, name) for each in tables} for name in COLUMNS}
        found |= {name: {getattr(each, name) for each in tables} - {None} for name in TEXT_FORMAT}
        found["id"] = {ids[0] if len(ids := each.id or by_row) == 1 else tuple(ids) for each in tables}
        marked = {item: scores.marked[item] for item in scores.items if item not in paper.cuts}
        tops = {item: each.top for item, each in marked.items() if item not in paper.keyed or each.top != 1}
        lowest = min((each.marks[0] for each in marked.values()), default=0)
        settings = {name: own.pop() for name, own in found.items() if len(own) == 1} | {
            "items": list(paper.items),
            "options": sorted(map(str.upper, paper.options)) if paper.keyed else None,
            "max_score": paper.tops | tops or None,
            "min_score": paper.settings.min_score or lowest or None,
            "blank": scores.blanks_are if scores.count(Kind.BLANK) else None,
        }
        return {name: own for name, own in settings.items() if own is not None}
