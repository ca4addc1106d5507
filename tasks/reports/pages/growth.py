"""The reports of growth: for the board, which names nobody; for a class; and for a student."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from tasks.reports.charts.moves_map import moves_map
from tasks.reports.charts.pathway_map import PathwayMap
from tasks.reports.contents.growth import GrowthResults, is_contradicted, is_gain
from tasks.reports.contents.growth_headlines import doubts, headlines, unmeasured
from tasks.reports.contents.student_growth import Followed, FollowedStudents
from tasks.reports.pages.bundles import file_stems, write_zip
from tasks.reports.pages.classes import GroupValues
from tasks.reports.pages.rendering import render
from tasks.runtime.stored import grouped
from warehouse.destinations import filling
from warehouse.errors import Refusal
from warehouse.schema.growth import GROUP_TRANSITIONS, STATE_MOVES, STUDENT_GROWTH

LISTED_MOVES = 8
NEEDS = ("not_yet", "lost", "lacking")  # the verdicts that call for a lesson
URGENCY = ("fell", "rose", "unclear")  # the order of a class's changes in ability


class Need(NamedTuple):
    """The students who lack a skill at the later of two sittings."""

    attribute: str
    students: dict[str, list[str]]  # by their verdict

    @property
    def size(self) -> int:
        return sum(map(len, self.students.values()))


def growth_report(
    growth: GrowthResults, ids: Sequence[str] = (), groups: Mapping[str, str] | None = None
) -> str:
    if len(ids) > 1 or (ids and groups):
        raise Refusal(
            "A report of growth is for the board, for one --group of students, or for one --student."
        )
    if not (ids or groups):
        return _board_page(growth)
    followed = FollowedStudents(growth)
    rows = followed.members(groups or {})
    if ids:
        rows = rows.filter(pl.col("sittings") > 1, student_id=ids[0])
    students = list(followed.of(_require_some(rows)["student_id"]))
    return _class_page(growth, groups, students) if groups else next(_student_pages(growth, students))


def write_growth_reports(
    growth: GrowthResults, each: str, by: Sequence[str], within: Mapping[str, str], folder: Path
) -> int:
    """Writes a page for each `group`, or a ZIP file of pages for each `student` who sat twice.

    Gives the number of pages.
    """
    if each == "group" and not by:
        raise Refusal("Say which groups get a report each, as in --by school.")
    followed = FollowedStudents(growth)
    rows = _require_some(followed.members(within, by).filter(pl.col("sittings") > (each == "student")))
    parts = rows.partition_by(rows.columns[2:], as_dict=True) if by else {("students",): rows}
    with filling(folder) as draft:
        for (key, own), stem in zip(parts.items(), file_stems(list(parts)), strict=True):
            students = followed.of(own["student_id"])
            if each == "group":
                page = _class_page(growth, {**within, **dict(zip(by, key, strict=True))}, list(students))
                (draft / f"{stem}.html").write_text(page, "utf-8")
            else:
                write_zip(draft / f"{stem}.zip", own["student_id"], _student_pages(growth, students))
    return len(parts) if each == "group" else rows.height


def _require_some(rows: pl.DataFrame) -> pl.DataFrame:
    if rows.is_empty():
        raise Refusal(
            "No such student sat two of the sittings. Give ids and groups as the response file has them."
        )
    return rows


def _board_page(growth: GrowthResults) -> str:
    changed = [row for row in growth.tables[STATE_MOVES] if row.from_state != row.to_state]
    moves, picture = grouped(changed, lambda row: row.from_sitting), moves_map(growth)
    verdicts = (
        growth.tables.folder.read(STUDENT_GROWTH).group_by("from_sitting", "attribute", "verdict").len()
    )
    return _page(
        "board",
        growth,
        headlines=headlines(growth),
        counts=Counter({row[:-1]: row[-1] for row in verdicts.rows()}),
        is_contradicted=is_contradicted,
        moves=[row for own in moves.values() for row in own[:LISTED_MOVES]],
        groups=grouped(growth.tables[GROUP_TRANSITIONS], lambda row: row.grouped_by),
        picture=picture,
        profiles=PathwayMap(growth.runs[0]).drawn if picture else [],
        gains=[row for row in changed if is_gain(row.from_state, row.to_state)],
    )


def _class_page(growth: GrowthResults, group: GroupValues, students: list[Followed]) -> str:
    """A class's page. Its lessons are from the latest two sittings between which any has a verdict."""
    pairs = [pair for pair in reversed(growth.measured) if any(pair in each.skills for each in students)]
    counts = Counter(
        (earlier, skill.attribute, skill.verdict)
        for each in students
        for (earlier, _), skills in each.skills.items()
        for skill in skills
    )
    missed = {
        sitting: [each.student_id for each in students if sitting not in each.reports]
        for sitting in reversed(growth.sittings)
    }
    place = growth.sittings.index
    changes = sorted(
        (row for each in students for row in each.abilities),
        key=lambda row: (-place(row.to_sitting), -place(row.from_sitting), URGENCY.index(row.direction)),
    )
    own = (row for column in group for row in growth.abilities.get(column, []) if len(group) == 1)
    return _page(
        "class",
        growth,
        unmeasured=unmeasured(growth),
        doubts=doubts(growth),
        group=group,
        students=students,
        reports={each.student_id: each.reports for each in students},
        missed={sitting: ids for sitting, ids in missed.items() if ids},
        changes=grouped(changes, lambda row: (row.from_sitting, row.to_sitting)),
        pairs=pairs,
        counts=counts,
        needs=_needs(students, pairs[0]) if pairs else [],
        abilities=[row for row in own if (row.group_name or "") == (group[row.grouped_by] or "")],
    )


def _student_pages(growth: GrowthResults, students: Iterable[Followed]) -> Iterator[str]:
    cautions = {"unmeasured": unmeasured(growth), "doubts": doubts(growth)}
    return (_page("student", growth, student=student, **cautions) for student in students)


def _needs(students: list[Followed], pair: tuple[str, str]) -> list[Need]:
    """The students who lack each skill. The skill on which most are stuck comes first."""
    needs: dict[str, Need] = {}
    for verdict in NEEDS:
        for student in students:
            for name in student.with_verdict(pair, verdict):
                needs.setdefault(name, Need(name, {})).students.setdefault(verdict, []).append(
                    student.student_id
                )
    return sorted(needs.values(), key=lambda need: (-len(need.students.get("not_yet", ())), -need.size))


def _page(reader: str, growth: GrowthResults, **context: Any) -> str:
    return render(f"growth/{reader}.html", growth.runs[-1], growth=growth, words=growth.words, **context)
