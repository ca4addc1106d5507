"""Writes the comparison of an exam's cohorts."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from tasks.linking import changes, trends
from tasks.linking.cohorts import Cohort
from tasks.linking.pairs import Compared, compare_years
from tasks.runtime.rows import english, store
from warehouse.folders import Folder
from warehouse.schema import Table
from warehouse.schema import comparisons as tables
from warehouse.store import Warehouse


def write_comparison(warehouse: Warehouse, runs: Sequence[Folder], comparison: Folder) -> None:
    """`runs` are in order of year."""
    cohorts = [Cohort(run) for run in runs]
    pairs = list(compare_years(warehouse, cohorts))
    placed = trends.place(cohorts, pairs)
    words = english({name: own for cohort in cohorts for name, own in cohort.study.skill_names.items()})
    by_pair: dict[Table, Callable[[Compared], Iterator[changes.Row]]] = {
        tables.COHORT_LINKS: changes.link_rows,
        tables.COHORT_CHANGES: changes.attribute_rows,
        tables.ANCHOR_ITEMS: changes.anchor_rows,
        tables.STATE_CHANGES: changes.state_rows,
        tables.LEVEL_CHANGES: partial(trends.level_change_rows, placed=placed),
        tables.ORDER_CHANGES: changes.order_rows,
        tables.COMPARISON_FINDINGS: partial(changes.finding_rows, words=words),
    }
    for table, rows in by_pair.items():
        store(comparison, table, [pair.years | row for pair in pairs for row in rows(pair)], words)
    comparison.write(tables.MASTERY_TREND, list(trends.trend_rows(cohorts, pairs)))
    comparison.write(tables.ABILITY_SCALES, [each.scale_row() for each in placed.values()])
    comparison.write(tables.LINKED_LEVELS, [row for each in placed.values() for row in each.level_rows()])
