"""Many years of one exam at once."""

from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from functools import partial
from pathlib import Path
from typing import Any

from prefect import flow

from flows.ingest import ingest_year
from flows.workers import cohorts_at_once
from tasks.runtime.cancelling import mark_cancelled
from tasks.runtime.run import abandon_open_runs
from warehouse.errors import Refusal

PLACEHOLDER = "{year}"


@flow(
    name="backfill", flow_run_name="{exam} backfill", persist_result=False, on_cancellation=[mark_cancelled]
)
def backfill_years(
    responses: Path,
    exam: str,
    years: list[int],
    qmatrix: Path | None = None,
    study: Path | None = None,
    key: Path | None = None,
    hierarchy: Path | None = None,
    anchors: Path | None = None,
    hold: bool = False,
    warehouse: Path | None = None,
) -> list[str]:
    """Ingest several years of one exam. A year that is refused does not stop the others.

    Args:
        responses: The response files, with {year} where the year goes: /data/reading-{year}.csv.
        exam: The exam's name.
        years: The years to ingest.
        qmatrix: The Q-matrix. This path and the following ones may hold {year} too.
        study: A TOML file with any further settings.
        key: The answer key, if the responses are letters.
        hierarchy: The file of prerequisites among the attributes.
        anchors: The file of items that are the same question in other years.
        hold: Store the runs for approval, without making them current.
        warehouse: The warehouse's folder.
    """
    if PLACEHOLDER not in str(responses):
        raise Refusal(f"Put {PLACEHOLDER} in the responses' path, where each file has its year.")
    files = {"responses": responses, "study": study, "qmatrix": qmatrix, "key": key}
    files |= {"hierarchy": hierarchy, "anchors": anchors}
    ingest = partial(ingest_year, exam=exam, hold=hold, warehouse=warehouse)
    ingests = _side_by_side({year: partial(ingest, year=year, **_of(year, files)) for year in sorted(years)})
    _refuse_failures(ingests)
    return [each.result() for each in ingests.values()]


def _of(year: int, files: Mapping[str, Path | None]) -> dict[str, Any]:
    return {role: Path(str(path).replace(PLACEHOLDER, str(year))) for role, path in files.items() if path}


def _side_by_side(ingests: Mapping[int, Callable[[], str]]) -> dict[int, Future[str]]:
    with ThreadPoolExecutor(cohorts_at_once()) as threads:
        futures = {year: threads.submit(copy_context().run, ingest) for year, ingest in ingests.items()}
        try:
            wait(futures.values())
        finally:  # a cancellation interrupts this thread alone
            threads.shutdown(wait=False, cancel_futures=True)
            while running := [future for future in futures.values() if future.running()]:
                abandon_open_runs()
                wait(running, timeout=0.2)
    return futures


def _refuse_failures(ingests: Mapping[int, Future[str]]) -> None:
    if failures := {year: fault for year, each in ingests.items() if (fault := each.exception())}:
        stored = ", ".join(str(year) for year in ingests if year not in failures) or "none"
        lines = [f"{year}: {fault}" for year, fault in failures.items()]
        details = [fault.details for fault in failures.values() if isinstance(fault, Refusal)]
        raise Refusal("\n".join([*lines, f"Years stored: {stored}."]), "\n".join(filter(None, details)))
