"""Stores a copy of a released run in which a few scripts are new or re-marked, and nobody else differs."""

import shutil
from dataclasses import replace
from pathlib import Path

import polars as pl

from cdm_engine.findings import Finding
from expectations.results import check_results, refuse_failures
from tasks.comparing import publisher
from tasks.linking.cohorts import CALIBRATION, Cohort
from tasks.reports.announcing import report_cohort
from tasks.run import Run
from tasks.signoff.scoring import pattern_tables, scored
from warehouse import schema
from warehouse.errors import Refusal
from warehouse.files import checksum
from warehouse.fingerprints import fingerprint
from warehouse.folders import Folder
from warehouse.manifests import Manifest
from warehouse.schema.amendments import AMENDMENTS
from warehouse.schema.inputs import PATTERNS, STUDENTS
from warehouse.snapshot import RunEntry
from warehouse.store import Warehouse

NOTICE = Finding(
    "info",
    "amendments",
    "The scripts in `amendments` were scored afterwards with the released calibration. "
    "Figures for the cohort and its groups are as released, and do not count them.",
)


def amend(warehouse: Warehouse, current: RunEntry, responses: Path, key: Path | None) -> RunEntry:
    """The new run is held for approval."""
    released = Cohort(warehouse.folder(current))
    added = {CALIBRATION: released.calibration_id, "amends": current.run_id, "scripts": checksum(responses)}
    entry = RunEntry(current.exam, current.year, fingerprint(added))
    with scored(warehouse, released, responses, key) as scripts, warehouse.draft() as draft:
        run = replace(scripts, id=entry.run_id, folder=Folder(draft, entry.labels))
        numbers = _numbers(released.folder, scripts.folder)
        _copy(released, scripts.folder, numbers.filter("is_new"), run)
        _replace_students(released, scripts.folder, numbers, run)
        run.note("amendments", [NOTICE])
        refuse_failures(check_results(run.folder, "run"))
        Manifest(entry.labels, released.manifest.inputs | added, released.manifest.settings).seal(draft)
        publisher(warehouse).publish(entry, draft, hold=True)
        report_cohort.fn(run)
    return warehouse.snapshot().find(entry.run_id)


def _numbers(released: Folder, scripts: Folder) -> pl.DataFrame:
    """The `number` of each of the scripts' patterns in the amended run, where new ones come last."""
    known = released.read(PATTERNS).select("answers", number="pattern")
    is_new = pl.col("number").is_null()
    return (
        scripts.read(PATTERNS)
        .join(known, "answers", "left", maintain_order="left")
        .select("pattern", is_new=is_new, number=pl.coalesce("number", known.height - 1 + is_new.cum_sum()))
    )


def _copy(released: Cohort, scripts: Folder, new: pl.DataFrame, run: Run) -> None:
    """Part by part, so that rows keep their order. New patterns count nobody: no figure rests on them."""
    tables = {table.name: table for table in schema.tables("run")}
    for name in released.manifest.files:
        stem, *part, suffix = name.split(".")
        if suffix != "parquet":
            shutil.copyfile(released.folder.path / name, run.folder.path / name)
            continue
        rows = pl.read_parquet((released.folder.path / name).read_bytes())
        if tables[stem] in pattern_tables() and tables[stem] is not STUDENTS:
            more = _renumbered(pl.read_parquet((scripts.path / name).read_bytes()), new)
            more = more.with_columns(students=0, weight=0) if tables[stem] is PATTERNS else more
            rows = pl.concat([rows, more], how="vertical_relaxed")
        run.write(tables[stem], rows.drop(*run.folder.labels), ".".join(part))


def _replace_students(released: Cohort, scripts: Folder, numbers: pl.DataFrame, run: Run) -> None:
    before, given = released.folder.read(STUDENTS), _renumbered(scripts.read(STUDENTS), numbers)
    given = given.cast(before.schema).join(before, before.columns, "anti", nulls_equal=True)
    if given.is_empty():
        raise Refusal(f"Run {released.run_id} already has these scripts, with the same marks.")
    run.write(STUDENTS, pl.concat([before.join(given, "student_id", "anti"), given]).sort("student_id"))
    kind = pl.when(pl.col("student_id").is_in(before["student_id"].implode())).then(pl.lit("re-marked"))
    rows = given.select(
        "student_id", kind=kind.otherwise(pl.lit("late")), amended_run_id=pl.lit(released.run_id)
    )
    run.write(AMENDMENTS, pl.concat([released.folder.read(AMENDMENTS), rows]))


def _renumbered(rows: pl.DataFrame, numbers: pl.DataFrame) -> pl.DataFrame:
    joined = rows.join(numbers, "pattern", maintain_order="left")
    return joined.with_columns(pattern="number").select(rows.columns)
