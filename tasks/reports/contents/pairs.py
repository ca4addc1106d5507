"""Two years of a comparison, with the rows that belong to them."""

from dataclasses import dataclass

from tasks.analysis.pathways.profiles import is_clear_order, is_firm
from tasks.runtime.stored import StoredRow, Tables
from warehouse.schema import Table
from warehouse.schema.comparisons import (
    ABILITY_SCALES,
    ANCHOR_ITEMS,
    COHORT_CHANGES,
    COHORT_LINKS,
    COMPARISON_FINDINGS,
    LEVEL_CHANGES,
    LINKED_LEVELS,
    MASTERY_TREND,
    ORDER_CHANGES,
    STATE_CHANGES,
)


@dataclass(frozen=True)
class YearPair:
    tables: Tables
    link: StoredRow

    @property
    def years(self) -> tuple[int, int]:
        return self.link.from_year, self.link.to_year

    @property
    def label(self) -> str:
        return " → ".join(map(str, self.years))

    @property
    def is_linked(self) -> bool:
        return bool(self.link.link != "unlinked")

    @property
    def changes(self) -> list[StoredRow]:
        """The changes in mastery. Years that are not linked have none."""
        return self._own(COHORT_CHANGES) if self.is_linked else []

    @property
    def determined(self) -> list[StoredRow]:
        return [row for row in self.changes if row.is_determined]

    @property
    def levels(self) -> list[StoredRow]:
        return [row for row in self._own(LEVEL_CHANGES) if row.change is not None]

    @property
    def levels_year(self) -> int:
        """The year whose levels both years' students are counted in."""
        return int(next(row.base_year for row in self.tables[LINKED_LEVELS] if row.year == self.link.to_year))

    @property
    def states(self) -> list[StoredRow]:
        return [row for row in self._own(STATE_CHANGES) if row.change is not None]

    @property
    def drifted(self) -> list[StoredRow]:
        """The anchors that drifted, the furthest first."""
        return sorted((row for row in self.anchors if row.has_drifted), key=lambda row: -abs(row.drift or 0))

    @property
    def anchors(self) -> list[StoredRow]:
        return self._own(ANCHOR_ITEMS)

    @property
    def orders(self) -> dict[int, dict[str, bool]]:
        """Each year's order of the skills that both determine, with whether each one's place is firm.

        A year's is empty if no order can be concluded, and there are none with fewer than two such skills.
        """
        rows = self._own(ORDER_CHANGES)
        sides = zip(self.years, ("from", "to"), strict=True)
        return {year: _order(rows, side) for year, side in sides if len(rows) > 1}

    @property
    def order_change(self) -> str:
        """`same`, `other` or `unclear`, going by the skills whose place is firm in both years."""
        before, after = self.orders.values()
        is_kept = [
            [*before].index(name) == [*after].index(name)
            for name in before
            if before[name] and after.get(name)
        ]
        return (
            "other" if not all(is_kept) else "same" if is_kept and len(is_kept) == len(before) else "unclear"
        )

    @property
    def findings(self) -> list[StoredRow]:
        return self._own(COMPARISON_FINDINGS)

    def _own(self, table: Table) -> list[StoredRow]:
        return [row for row in self.tables[table] if (row.from_year, row.to_year) == self.years]


def _order(rows: list[StoredRow], side: str) -> dict[str, bool]:
    ranked = sorted(rows, key=lambda row: getattr(row, f"{side}_step"))
    supports = {
        row.attribute: getattr(row, f"{side}_support") if row.is_determined else None for row in ranked
    }
    is_clear = is_clear_order([*supports.values()])
    return {name: is_firm(support) for name, support in supports.items() if is_clear}


def pairs(tables: Tables) -> list[YearPair]:
    return [YearPair(tables, link) for link in tables[COHORT_LINKS]]


@dataclass(frozen=True)
class Trend:
    """The change from the first year that the links reach to the last year."""

    years: tuple[int, int]
    mastery: list[StoredRow]
    ability: StoredRow | None


def trend(tables: Tables) -> Trend | None:
    """The overall trend, or None unless it spans more than one link."""
    last = max(tables[ABILITY_SCALES], key=lambda row: row.year)
    rows = [row for row in (last, *tables[MASTERY_TREND]) if row.year == last.year and row.change is not None]
    first = min((row.base_year for row in rows), default=None)
    if first is None or (first, last.year) in (pair.years for pair in pairs(tables)):
        return None
    whole = [row for row in rows if row.base_year == first]
    return Trend(
        (first, last.year), [row for row in whole if row is not last], last if last in whole else None
    )


def direction(low: float, high: float) -> str:
    """A rise or a fall is claimed only where the change's interval leaves out zero."""
    return "rose" if low > 0 else "fell" if high < 0 else "unclear"


def movement(change: StoredRow) -> str:
    """How an attribute's mastery changed, as part of a catalogue's key."""
    if change.change_low is None:
        return "not_linked"
    return direction(change.change_low, change.change_high) if change.is_determined else "undetermined"
