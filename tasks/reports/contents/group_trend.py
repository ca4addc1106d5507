"""A group's own trend, for its teachers' report: the stored changes that end in the report's year."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from tasks.reports.contents.results import Results
from tasks.runtime.stored import StoredRow, grouped, row_type
from tasks.wording.sentences import Words
from warehouse.folders import Folder
from warehouse.schema.comparisons import GROUP_CHANGES
from warehouse.schema.groups import KEY


@dataclass(frozen=True)
class EarlierYear:
    year: int
    rows: list[StoredRow]  # mean ability, and then the attributes in the report's order
    words: Words

    def name(self, row: StoredRow) -> str:
        return self.words.skill(row.attribute) if row.attribute else self.words("group_trend.ability")

    def names(self, verdict: str) -> list[str]:
        return list(map(self.name, self.having(verdict)))

    def having(self, *verdicts: str) -> list[StoredRow]:
        return [row for row in self.rows if row.verdict in verdicts]

    @property
    def compared(self) -> list[StoredRow]:
        return self.having("rose", "fell", "unclear")

    @property
    def obstacle(self) -> str:
        """Why nothing is compared."""
        return next((str(row.verdict) for row in self.having("renamed", "absent", "hidden")), "unlinked")


class GroupTrends:
    def __init__(self, results: Results, comparison: Folder | None) -> None:
        """`comparison` is the current one that this run is in, if there is any."""
        rows = (
            comparison.read_or_empty(GROUP_CHANGES).filter(to_year=results.run.year) if comparison else None
        )
        self.by_group: dict[tuple[str | None, ...], pl.DataFrame] = (
            {} if rows is None else rows.partition_by(KEY, as_dict=True)
        )
        self.order, self.words = [None, *results.attributes], results.words

    def of(self, group: Mapping[str, str | None]) -> list[EarlierYear] | None:
        """The earlier years, latest first. It is None if no group has a trend, as in a first year.

        A hidden group has none, and nor has one that is defined by several columns.
        """
        if not (self.by_group and group):
            return None
        frame = self.by_group.get(next(iter(group.items()))) if len(group) == 1 else None
        rows = [] if frame is None else [row_type(GROUP_CHANGES)(**row) for row in frame.to_dicts()]
        rows.sort(key=lambda row: (-row.from_year, self.order.index(row.attribute)))
        by_year = grouped(rows, lambda row: int(row.from_year))
        return [EarlierYear(year, own, self.words) for year, own in by_year.items()]
