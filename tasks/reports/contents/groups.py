"""The cohort report's tables of groups. Hidden groups are only counted."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import quantiles
from typing import NamedTuple

from tasks.reports.contents.results import Results
from tasks.runtime.stored import StoredRow, by, grouped
from tasks.wording.sentences import number, percent
from warehouse.schema.groups import GROUP_GAPS, GROUP_LEVELS

MOST_GROUPS = 30  # a column with more would not fit a page, so it is summarised
PLACES = {"total": 1, "ability": 2, "mastery": 1}


class GroupFigure(NamedTuple):
    value: float
    write: Callable[[float], str]
    ends: tuple[str, str] | None = None


class GroupTable(NamedTuple):
    intro: str | None
    headings: list[str]
    cells: dict[StoredRow, list[GroupFigure]]  # by group

    def spread(self) -> list[list[str]]:
        """Each heading, with the first, fifth and ninth decile of the groups' figures under it."""
        return [
            [
                heading,
                *map(
                    column[0].write, quantiles((each.value for each in column), method="inclusive", n=10)[::4]
                ),
            ]
            for heading, column in zip(self.headings, zip(*self.cells.values(), strict=True), strict=True)
        ]


@dataclass(frozen=True)
class ColumnTables:
    column: str
    sheets: list[GroupTable]
    shown: int
    hidden: int

    @property
    def is_summarised(self) -> bool:
        return self.shown > MOST_GROUPS


def groupings(results: Results) -> Iterator[ColumnTables]:
    for column, groups in results.groups.items():
        shown = [group for group in groups if not group.is_hidden]
        sheets = [_means(results, shown), _mastery(results, shown), *_gaps(results, shown)] if shown else []
        yield ColumnTables(
            column, [each for each in sheets if each.headings], len(shown), len(groups) - len(shown)
        )


def _key(row: StoredRow) -> tuple[str, str | None]:
    return row.grouped_by, row.group_name


def _means(results: Results, groups: list[StoredRow]) -> GroupTable:
    """Each group's stored means, and its share of each level."""
    meaningful = ("total",) if results.shown_by_answers == "nothing" else ("total", "ability")
    measures = [name for name in meaningful if getattr(groups[0], f"mean_{name}") is not None]
    levels = grouped(results.tables[GROUP_LEVELS] if results.has_levels else [], _key)
    cells = {
        group: [_estimate(group, f"mean_{name}", PLACES[name]) for name in measures]
        + [_share(row, "share") for row in levels.get(_key(group), [])]
        for group in groups
    }
    names = [results.levels[row.level].name for row in levels.get(_key(groups[0]), [])]
    return GroupTable(None, [*(results.words(f"groups.{name}") for name in measures), *names], cells)


def _mastery(results: Results, groups: list[StoredRow]) -> GroupTable:
    """Each group's mastery. Figures kept from an earlier run lack any skill that only this run determines."""
    rows = {group: by("attribute", results.group_mastery.get(_key(group), [])) for group in groups}
    known = [name for name in results.determined if name in rows[groups[0]]]
    cells = {group: [_share(own[name], "mastery") for name in known] for group, own in rows.items()}
    return GroupTable(results.words("groups.mastery"), results.names(known), cells)


def _gaps(results: Results, groups: list[StoredRow]) -> Iterator[GroupTable]:
    t, keyed = results.words, {_key(group): group for group in groups}
    own = [row for row in results.tables[GROUP_GAPS] if _key(row) in keyed]
    for other, rows in grouped(own, lambda row: row.allowing_for).items():
        by_group = grouped(rows, lambda row: keyed[_key(row)])
        headings = [
            t.skill(row.attribute) if row.attribute else t(f"groups.{row.measure}")
            for row in next(iter(by_group.values()))
        ]
        cells = {
            group: [
                _estimate(row, "gap", PLACES[row.measure], 100 if row.attribute else 1, "+") for row in gaps
            ]
            for group, gaps in by_group.items()
        }
        yield GroupTable(t("groups.within", column=other), headings, cells)


def _share(row: StoredRow, column: str) -> GroupFigure:
    return _estimate(row, column, 0, 100)._replace(write=percent)


def _estimate(row: StoredRow, column: str, places: int, scale: float = 1, sign: str = "") -> GroupFigure:
    def write(value: float) -> str:
        return number(scale * value, places, sign)

    low, high = (getattr(row, f"{column}_{end}") for end in ("low", "high"))  # an old run may have none
    return GroupFigure(getattr(row, column), write, None if low is None else (write(low), write(high)))
