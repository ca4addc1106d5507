"""Keeps each exam's comparison of cohorts in step with its current runs."""

from collections.abc import Sequence

from warehouse.folders import Folder
from warehouse.publishing import Publisher
from warehouse.store import Warehouse


def publisher(warehouse: Warehouse) -> Publisher:
    return Publisher(warehouse, _link)


def _link(warehouse: Warehouse, runs: Sequence[Folder], comparison: Folder) -> None:
    from expectations.results import check_results, refuse_failures
    from tasks.linking.comparison import write_comparison

    write_comparison(warehouse, runs, comparison)
    refuse_failures(check_results(comparison, "comparison"))
