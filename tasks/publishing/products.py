"""The products that are kept in step with each exam's current runs."""

from collections.abc import Sequence

from warehouse.folders import Folder
from warehouse.publishing import Product, Publisher
from warehouse.snapshot import RunEntry, Snapshot
from warehouse.store import Warehouse


def publisher(warehouse: Warehouse) -> Publisher:
    return Publisher(warehouse, [Product("comparison", _years, _link)])


def _years(snapshot: Snapshot, exam: str) -> list[RunEntry]:
    runs = snapshot.current_runs(exam)
    return runs if len(runs) > 1 else []


def _link(warehouse: Warehouse, runs: Sequence[Folder], comparison: Folder) -> None:
    from tasks.linking.comparison import write_comparison
    from tasks.publishing.checking import require_valid

    write_comparison(warehouse, runs, comparison)
    require_valid(comparison, "comparison")
