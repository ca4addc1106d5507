"""The reports of growth: for the board, which names nobody; for a class; and for a student."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from tasks.products.growth.roster import Roster, SittingRun
from tasks.reports.charts.pathway_map import moves_map
from tasks.reports.contents.growth import GrowthResults
from tasks.reports.pages.rendering import render
from tasks.runtime.stored import by, grouped
from warehouse.errors import Refusal
from warehouse.readers.names import listing
from warehouse.schema.growth import GROUP_TRANSITIONS, STATE_MOVES, STUDENT_GROWTH

LISTED_MOVES = 8


class SittingPair(NamedTuple):
    """The growth of some students between a sitting and the next."""

    earlier: str
    later: str
    students: dict[str, list[dict[str, Any]]]  # their rows of `student_growth`, for the measured attributes
    counts: dict[str, Counter[str]]  # of each verdict, by attribute
    reasons: list[str]


def growth_report(
    growth: GrowthResults, ids: Sequence[str] = (), groups: Mapping[str, str] | None = None
) -> str:
    if len(ids) > 1 or (ids and groups):
        raise Refusal(
            "A report of growth is for the board, for one --group of students, or for one --student."
        )
    if ids:
        return _page("student", growth, subject=ids[0], sitting_pairs=_sitting_pairs(growth, list(ids)))
    if groups:
        subject = growth.words.listing(f"{column} {value}" for column, value in groups.items())
        return _page(
            "class", growth, subject=subject, sitting_pairs=_sitting_pairs(growth, _members(growth, groups))
        )
    changed = (row for row in growth.tables[STATE_MOVES] if row.from_state != row.to_state)
    moves = grouped(changed, lambda row: row.from_sitting)
    return _page(
        "board",
        growth,
        subject="",
        by=by,
        moves=[row for own in moves.values() for row in own[:LISTED_MOVES]],
        groups=grouped(growth.tables[GROUP_TRANSITIONS], lambda row: row.grouped_by),
        picture=moves_map(growth),
    )


def _page(reader: str, growth: GrowthResults, **context: Any) -> str:
    return render(f"growth/{reader}.html", growth.runs[-1], growth=growth, words=growth.words, **context)


def _members(growth: GrowthResults, groups: Mapping[str, str]) -> list[str]:
    roster = Roster([SittingRun(run.tables.folder) for run in growth.runs])  # type: ignore[arg-type]
    if unknown := [column for column in groups if column not in roster.groupings]:
        raise Refusal(f"There is no group named {listing(unknown)}. `groups` under [responses] names them.")
    is_member = pl.all_horizontal(roster.group(column) == value for column, value in groups.items())
    return roster.ids.to_frame().filter(is_member).to_series().to_list()


def _sitting_pairs(growth: GrowthResults, ids: list[str]) -> list[SittingPair]:
    """These students' growth between each sitting and the next, latest first."""
    rows = growth.tables.folder.read(STUDENT_GROWTH).filter(pl.col("student_id").is_in(ids))
    if rows.is_empty():
        raise Refusal(
            "No such student sat two of the sittings. Give ids and groups as the response file has them."
        )
    sitting_pairs = []
    for (earlier, later), transitions in reversed(growth.intervals.items()):
        if (own := rows.filter(from_sitting=earlier)).height:
            measured = own.drop_nulls("probability_gained").to_dicts()
            by_attribute = grouped(measured, lambda row: row["attribute"])
            counts = {name: Counter(row["verdict"] for row in each) for name, each in by_attribute.items()}
            students = grouped(measured, lambda row: row["student_id"])
            sitting_pairs.append(SittingPair(earlier, later, students, counts, growth.reasons(transitions)))
    return sitting_pairs
