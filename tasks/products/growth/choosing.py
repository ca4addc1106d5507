"""Chooses the runs whose students are followed, and puts them in order.

Nothing is stored until all is checked.
"""

from collections.abc import Collection, Sequence
from itertools import groupby

from tasks.intake.opening import require_common_students
from tasks.runtime.stored import StoredRun
from warehouse.errors import Refusal
from warehouse.readers.layout.students import in_time
from warehouse.readers.names import fold, listing
from warehouse.schema.inputs import STUDENTS
from warehouse.sittings import is_of, split
from warehouse.snapshot import RunEntry
from warehouse.store import Warehouse


def chosen_runs(
    warehouse: Warehouse, exams: Sequence[str], years: Collection[int] = (), order: Sequence[str] = ()
) -> list[RunEntry]:
    """The current runs of these exams and their sittings, earliest first."""
    current = [
        run for run in warehouse.snapshot().runs if run.is_current and run.year in (years or [run.year])
    ]
    runs = [run for run in current if any(is_of(run.exam, exam) for exam in exams)]
    absent: list[str | int] = [exam for exam in exams if not any(is_of(run.exam, exam) for run in runs)]
    if absent := absent + [year for year in years if all(run.year != year for run in runs)]:
        raise Refusal(f"There is no current run of {listing(absent)}. `cogpath runs` lists what is stored.")
    if len(runs) < 2:
        raise Refusal("Following students needs two sittings or years, and there is one. Ingest another.")
    by_year = groupby(sorted(runs, key=lambda run: run.year), lambda run: run.year)
    runs = [run for _, own in by_year for run in _in_order(warehouse, list(own), order)]
    folders = {f"{run.exam} {run.year}": warehouse.folder(run) for run in runs}
    require_common_students({name: each.read(STUDENTS)["student_id"] for name, each in folders.items()})
    return runs


def _in_order(warehouse: Warehouse, runs: list[RunEntry], order: Sequence[str]) -> list[RunEntry]:
    """Orders one year's runs in time by their sittings' labels.

    Whole exam names serve instead if the labels repeat, or if `order` gives those.
    """
    if len(runs) == 1:
        return runs
    labels = [split(run.exam)[1] or run.exam for run in runs]
    if len(set(map(fold, labels))) < len(runs) or {fold(run.exam) for run in runs} <= set(map(fold, order)):
        labels = [run.exam for run in runs]
    stated = (StoredRun(warehouse.folder(run)).study.responses.sitting_order for run in runs)
    if in_order := in_time(labels, order or max(stated, key=len)):
        return [runs[labels.index(label)] for label in in_order]
    raise Refusal(
        f"The order of {listing(labels, 20)} in {runs[0].year} is not known. "
        "List them all with --order, earliest first, parted by commas. Nothing was stored."
    )
