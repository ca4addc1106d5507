"""The cohort report, every student's report, and exports, for the full reading cohort."""

import sys
from collections.abc import Iterator
from pathlib import Path
from zipfile import ZipFile

from benchmarks.harness import COGPATH, FULL_COHORT, Measurement, baseline, cohort, command, scratch

SMALL_COHORT = 3000
# What the step adds to an ingest, which has already imported the flow.
STEP = """
import sys, time, types, flows.ingest, tasks.release.announcing
from warehouse.store import Warehouse
warehouse = Warehouse.open(sys.argv[1])
run = types.SimpleNamespace(warehouse=warehouse, id=warehouse.snapshot().runs[0].run_id)
started = time.perf_counter()
tasks.release.announcing.write_report.fn(run)
print(time.perf_counter() - started)
"""


def measure() -> Iterator[Measurement]:
    yield _cohort_report(_ingested(SMALL_COHORT), SMALL_COHORT)
    warehouse = _ingested(FULL_COHORT)
    yield _cohort_report(warehouse, FULL_COHORT)
    yield from everyone(warehouse)


def everyone(warehouse: Path) -> Iterator[Measurement]:
    out, run = scratch(), ("--exam", "reading", "--year", 2020, "--warehouse", warehouse)
    step = baseline(cohort())
    done = command(COGPATH, "report", *run, "--each", "student", "--by", "school", "--out", out / "students")
    bundles = list((out / "students").iterdir())
    reports, size = sum(map(_count, bundles)), sum(file.stat().st_size for file in bundles)
    result = f"{reports:,} reports in {len(bundles):,} ZIP files, {size / 1e6:,.0f} MB"
    yield Measurement("Every student's report, by school", done.seconds, step, done.peak_mb, result)
    others = {
        "The technical report": ("report", "--technical", "--out", out / "technical.html"),
        "Every school's report": ("report", "--each", "group", "--by", "school", "--out", out / "schools"),
        "`student_mastery` as CSV": ("export", "student_mastery", "--out", out / "mastery.csv"),
        "`knowledge_states` as Excel": ("export", "knowledge_states", "--out", out / "states.xlsx"),
        "The warehouse as one DuckDB file": ("export", "--out", out / "all.duckdb"),
    }
    for work, words in others.items():
        done = command(COGPATH, *words, *run)
        yield Measurement(work, done.seconds, step, done.peak_mb)


def _ingested(students: int) -> Path:
    folder = scratch()
    command(COGPATH, "simulate", folder / "exam", "--students", students)
    files = (folder / "exam" / "responses.csv", "--study", folder / "exam" / "study.toml")
    run = ("--exam", "reading", "--year", 2020, "--warehouse", folder / "warehouse")
    command(COGPATH, "ingest", *files, *run, env={"PREFECT_HOME": str(folder / "prefect")})
    return folder / "warehouse"


def _cohort_report(warehouse: Path, students: int) -> Measurement:
    seconds = float(command(sys.executable, "-c", STEP, warehouse).output)
    [page] = warehouse.glob("reports/*/cohort.html")
    work = f"The cohort report of {students:,} students, imports included"
    return Measurement(work, seconds, result=f"{page.stat().st_size / 1e3:.0f} kB")


def _count(file: Path) -> int:
    with ZipFile(file) as bundle:
        return len(bundle.namelist())
