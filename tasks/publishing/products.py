"""The products that are kept in step with each exam's current runs."""

from collections.abc import Sequence

from warehouse.folders import Folder
from warehouse.publishing import Product, Publisher
from warehouse.schema.growth import GROWTH
from warehouse.snapshot import RunEntry, Snapshot
from warehouse.store import Warehouse


def publisher(warehouse: Warehouse) -> Publisher:
    return Publisher(warehouse, [Product("comparison", _years, _link), Product(GROWTH, _followed, _follow)])


def _years(snapshot: Snapshot, exam: str) -> list[RunEntry]:
    runs = snapshot.current_runs(exam)
    return runs if len(runs) > 1 else []


def _link(warehouse: Warehouse, runs: Sequence[Folder], comparison: Folder) -> None:
    from tasks.linking.comparison import write_comparison
    from tasks.publishing.checking import require_valid

    write_comparison(warehouse, runs, comparison)
    require_valid(comparison, "comparison")


def _followed(snapshot: Snapshot, exam: str) -> list[RunEntry]:
    runs = snapshot.followed_runs(exam)
    return runs if len(runs) > 1 else []


def _follow(warehouse: Warehouse, runs: Sequence[Folder], growth: Folder) -> None:
    from tasks.following.keeping import keep_released_groups
    from tasks.following.product import write_growth
    from tasks.publishing.checking import require_valid

    write_growth(runs, growth)
    keep_released_groups(warehouse, runs, growth)
    require_valid(growth, GROWTH)
