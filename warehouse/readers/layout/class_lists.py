"""A teacher's class list, scored as its cohort was, with a remark on each row that needs checking."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from warehouse.folders import Folder
from warehouse.readers.faults import FileFault
from warehouse.readers.layout.account import Layout
from warehouse.readers.layout.register import ListedRow, Register
from warehouse.readers.layout.scripts import Marking
from warehouse.readers.scoring.answers import Kind
from warehouse.readers.scoring.paper import Paper
from warehouse.readers.scoring.scores import Scores
from warehouse.readers.settings import ResponseSettings
from warehouse.readers.tables.keys import Key

ROW_FAULTS = ("bad_cells", "empty_ids")  # the rules whose faults spoil only their own row
Place = tuple[str, int]  # a file and a row


class _TypedSettings(ResponseSettings, frozen=True):
    is_typed: ClassVar[bool] = True


class Remark(NamedTuple):
    """Something to check. Its kind names a sentence under `list` in the catalogue."""

    kind: str
    rows: Sequence[ListedRow]  # that it is about
    columns: Sequence[str] = ()
    value: str = ""  # of a cell that cannot be read
    scale: tuple[float, float] = (0, 0)  # of that cell's item


@dataclass(frozen=True)
class ClassList:
    names: Mapping[str, str]  # of those who are scored, by id, in the order of the list
    remarks: Sequence[Remark]


def read_class(
    path: Path, run: Folder, settings: ResponseSettings, key: Key, may_leave_out: bool
) -> tuple[Scores, Layout, ClassList]:
    """Reads and scores a class list.

    A faulty row refuses the file, unless it `may_leave_out` that student and half the class remains.
    """
    marking = Marking.of(run, _TypedSettings.model_construct(**dict(settings)), key)
    answers, layout = marking.read(path, (register := Register(marking.paper)).prepared)
    listed = {(row.file, row.row): row for row in register.rows}
    faulty = _faulty_rows(layout, listed) if may_leave_out else {}
    faults = [_named(fault, listed.get((fault.file, fault.row))) for fault in layout.faults]
    marking.check(
        path.name, replace(layout, faults=faults, fault_counts={} if faulty else layout.fault_counts)
    )
    assert answers.origins is not None
    present: list[Place] = answers.origins.select("file", "row").rows()
    scores = marking.score(answers.take(np.flatnonzero([place not in faulty for place in present])))
    scored = [listed.get(place) for place in present if place not in faulty]
    accounted = {*present, *((file, row) for file, own in layout.non_students.items() for row in own)}
    absent = [row for place, row in listed.items() if row.student_id and place not in accounted]
    remarks = [
        *(
            remark
            for place, own in faulty.items()
            for remark in _on_faults(listed[place], own, marking.paper)
        ),
        *_on_answers(scored, scores, marking.has_booklets),
        *_on_the_list([listed[place] for place in present if place in listed], absent),
    ]
    ids = scores.answers.students["student_id"]
    names = {own: row.name if row and row.name else own for own, row in zip(ids, scored, strict=True)}
    return scores, layout, ClassList(names, remarks)


def _named(fault: FileFault, row: ListedRow | None) -> FileFault:
    if not (row and row.name) or fault.value == row.name:
        return fault
    return replace(fault, column=", ".join(filter(None, (row.name, fault.column))))


def _faulty_rows(layout: Layout, listed: Mapping[Place, ListedRow]) -> dict[Place, list[FileFault]]:
    """Gives the rows to leave out, or none if the fault lies with the file as a whole."""
    faulty = defaultdict(list)
    for fault in layout.faults:
        faulty[fault.file, fault.row].append(fault)
    are_all_known = len(layout.faults) == sum(layout.fault_counts.get(rule, 0) for rule in ROW_FAULTS)
    are_in_rows = set(layout.fault_counts) <= set(ROW_FAULTS) and faulty.keys() <= listed.keys()
    are_few = 2 * len(faulty) <= layout.attendance.students
    return dict(sorted(faulty.items())) if are_all_known and are_in_rows and are_few else {}


def _on_faults(row: ListedRow, faults: Sequence[FileFault], paper: Paper) -> Iterator[Remark]:
    """Names the row's first bad cell, and the items of any others."""
    if not row.student_id:
        yield Remark("nameless", [row])
        return
    first, items = faults[0], [fault.column or "" for fault in faults]
    scale = paper.settings.min_score or 0, paper.tops.get(items[0], 0)
    yield Remark(
        "bad_answer" if items[0] in paper.keyed else "bad_mark", [row], items, first.value or "", scale
    )


def _on_answers(rows: Sequence[ListedRow | None], scores: Scores, has_booklets: bool) -> Iterator[Remark]:
    """Points out empty cells, and rows that may be absentees'. With booklets, a shared gap is a booklet."""
    marked = [(item, scores.marked[item]) for item in scores.items]
    is_blank = {item: np.isin(each.outcomes, [Kind.BLANK, Kind.NOT_REACHED]) for item, each in marked}
    has_credit = np.any([each.earned() > 0 for _, each in marked], axis=0)
    gaps = [
        (row, place, tuple(item for item in row.empty if item in is_blank and is_blank[item][place]))
        for place, row in enumerate(rows)
        if row
    ]
    sharing = Counter(items for *_, items in gaps)
    for row, place, items in gaps:
        if items and np.isfinite(scores.marked[items[-1]].earned(np.array([place]))[0]):
            yield Remark("empty_wrong", [row], items)
        elif items and (sharing[items] == 1 or not has_booklets):
            yield Remark("empty_missing", [row], items)
        if row.is_noted_absent:
            yield Remark("noted_absent", [row])
        elif not (items or has_credit[place]):
            yield Remark("no_credit", [row])


def _on_the_list(present: Sequence[ListedRow], absent: Sequence[ListedRow]) -> Iterator[Remark]:
    for column in dict.fromkeys(column for row in present for column in row.extra):
        holders = [row for row in present if column in row.extra]
        yield Remark("extra" if column else "unheaded", holders, [column])
    if namesakes := [row for row in (*present, *absent) if row.has_namesake]:
        yield Remark("namesakes", namesakes)
    if absent:
        yield Remark("absent", absent)
