"""The products that are kept in step with each exam's current runs."""

from collections.abc import Sequence

from warehouse.folders import Folder
from warehouse.publishing import Product, Publisher
from warehouse.schema.growth import GROWTH
from warehouse.snapshot import RunEntry, Snapshot
from warehouse.store import Warehouse


def publisher(warehouse: Warehouse) -> Publisher:
    products = [Product("comparison", _years, _link), Product(GROWTH, _followed, _follow)]
    return Publisher(warehouse, products, _renew_reports)


def _renew_reports(warehouse: Warehouse, before: Snapshot) -> None:
    """Rewrites each stored report whose run has become current, or whose standard's status has changed."""
    after = warehouse.snapshot()
    for run in (run for run in after.runs if run.is_current and before.accepted_run(run.run_id)):
        was = before.find(run.run_id).is_current, before.replaced_standard(run.run_id)
        if was != (True, after.replaced_standard(run.run_id)):
            from tasks.reports.pages.cohort import renew_cohort_report

            renew_cohort_report(warehouse, run)


def _years(snapshot: Snapshot, exam: str) -> list[RunEntry]:
    runs = snapshot.current_runs(exam)
    return runs if len(runs) > 1 else []


def _link(warehouse: Warehouse, runs: Sequence[Folder], comparison: Folder) -> None:
    from tasks.products.comparison.writing import write_comparison
    from tasks.release.checking import require_valid

    write_comparison(warehouse, runs, comparison)
    require_valid(comparison, "comparison", runs)


def _followed(snapshot: Snapshot, exam: str) -> list[RunEntry]:
    runs = snapshot.followed_runs(exam)
    return runs if len(runs) > 1 else []


def _follow(warehouse: Warehouse, runs: Sequence[Folder], growth: Folder) -> None:
    from tasks.products.growth.writing import write_growth
    from tasks.release.checking import require_valid
    from warehouse.disclosure import keep_growth_figures

    write_growth(runs, growth)
    keep_growth_figures(warehouse, runs, growth)
    require_valid(growth, GROWTH)
