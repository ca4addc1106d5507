"""Many years of one exam at once."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from prefect import flow

from flows.endings import attended, completed
from flows.fields import Name, OptionalPath, RequiredPath, warehouse_of
from flows.ingest import ingest_year
from flows.subflows import outcomes, subflows
from flows.workers import cohorts_at_once
from tasks.study import Study
from warehouse.errors import Refusal
from warehouse.provenance import declares_anchors
from warehouse.store import Warehouse

PLACEHOLDER = "{year}"


@flow(name="backfill", flow_run_name="{exam} backfill", persist_result=False)
@attended
def backfill_years(
    responses: RequiredPath,
    exam: Name,
    years: list[int],
    qmatrix: OptionalPath = None,
    study: OptionalPath = None,
    key: OptionalPath = None,
    hierarchy: OptionalPath = None,
    anchors: OptionalPath = None,
    hold: bool = False,
    warehouse: OptionalPath = None,
    calibration: OptionalPath = None,
    passages: OptionalPath = None,
) -> list[str]:
    """Ingest several years of one exam, oldest first. A year that is refused does not stop the others.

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
        warehouse: The warehouse's folder, as a full path. If it is empty, the service's own.
        calibration: An exported calibration of the same paper, to publish on.
        passages: The file of items that share a passage or a stem.
    """
    if PLACEHOLDER not in str(responses):
        raise Refusal(f"Put {PLACEHOLDER} in the responses' path, where each file has its year.")
    if not years:
        raise Refusal("Give at least one year.")
    files = {"responses": responses, "study": study, "qmatrix": qmatrix, "key": key}
    files |= {"hierarchy": hierarchy, "anchors": anchors, "calibration": calibration, "passages": passages}
    store = Warehouse.create(warehouse_of(warehouse))
    ingest = partial(ingest_year, exam=exam, hold=hold, warehouse=store.root)
    calls = {str(year): partial(ingest, year=year, **_of(year, files)) for year in sorted(years)}
    at_once = 1 if any(_is_linked(_of(year, files)) for year in years) else cohorts_at_once()
    ingests = subflows(calls, at_once, store)
    ending = outcomes(ingests, store)
    return completed([each.result() for each in ingests.values()], *ending)


def _is_linked(files: Mapping[str, Path]) -> bool:
    """Says whether a year declares anchors, and so needs the one before. Its ingest reports a bad study."""
    with suppress(Refusal):
        return declares_anchors(Study.load(files.get("study"), anchors=files.get("anchors")).settings())
    return False


def _of(year: int, files: Mapping[str, Path | None]) -> dict[str, Any]:
    return {role: Path(str(path).replace(PLACEHOLDER, str(year))) for role, path in files.items() if path}
