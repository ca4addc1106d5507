"""Writes the comparison of an exam's cohorts."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from tasks.analysis.models.linked_runs import LinkableRun
from tasks.products.comparison import changes, groups, trends
from tasks.products.comparison.pairs import LinkedPair, compare_years
from tasks.runtime.rows import Row, english, store
from warehouse.folders import Folder
from warehouse.schema import Table
from warehouse.schema import comparisons as tables
from warehouse.store import Warehouse


def write_comparison(
    warehouse: Warehouse, runs: Sequence[Folder], comparison: Folder, span: tuple[int, int] | None = None
) -> None:
    """Compares `runs`, which are in order of year.

    If a `span` is given, only those two years are compared: through the links between them, or else directly.
    """
    cohorts = [LinkableRun(run) for run in runs]
    pairs = list(compare_years(warehouse, cohorts))
    placed = trends.place(cohorts, pairs)
    levels = {year: trends.LinkedLevels.of(each, placed) for year, each in placed.items()}
    shown = pairs
    if span and (whole := trends.spanning(pairs, *span)):
        shown = [whole]
    elif span:
        write_comparison(warehouse, [each.folder for each in cohorts if each.year in span], comparison)
        return
    words = english({name: own for cohort in cohorts for name, own in cohort.study.skill_names.items()})
    by_pair: dict[Table, Callable[[LinkedPair], Iterator[Row]]] = {
        tables.COHORT_LINKS: changes.link_rows,
        tables.COHORT_CHANGES: changes.attribute_rows,
        tables.ANCHOR_ITEMS: changes.anchor_rows,
        tables.STATE_CHANGES: changes.state_rows,
        tables.LEVEL_CHANGES: partial(trends.level_change_rows, levels=levels),
        tables.ORDER_CHANGES: changes.order_rows,
        tables.COMPARISON_FINDINGS: partial(changes.finding_rows, words=words),
    }
    for table, rows in by_pair.items():
        store(comparison, table, [pair.years | row for pair in shown for row in rows(pair)], words)
    comparison.write(tables.MASTERY_TREND, list(trends.trend_rows(cohorts, pairs)))
    comparison.write(tables.GROUP_CHANGES, groups.group_changes(placed, pairs))
    comparison.write(tables.ABILITY_SCALES, list(trends.scale_rows(placed, pairs)))
    comparison.write(tables.LINKED_LEVELS, [row for each in levels.values() for row in each.rows()])
