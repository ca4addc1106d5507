"""Eleven years of one exam: what each further year costs, and the guide's queries with ten stored."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import duckdb

from benchmarks.harness import (
    COGPATH,
    FULL_COHORT,
    Cohort,
    Finished,
    Measurement,
    command,
    scratch,
    timed,
    truth,
)
from benchmarks.years import with_sex
from tasks.simulation.cohorts import write_cohort
from tests.service.processes import serving

GUIDE = Path(__file__).parents[1] / "docs" / "guide.md"
EXAM, FIRST_YEAR = "maths", 2024  # as in the guide
RENAMED = {"North": "school-0001", "algebra": "A1"}  # the guide's school and skill, in the simulated exam
ANCHORS = [f"item{number:02}" for number in range(1, 21) if number % 4]
STUDY = f'qmatrix = "qmatrix.csv"\n[responses]\ngroups = ["school", "sex"]\n[linking]\nanchors = {ANCHORS}\n'


def measure(students: int = FULL_COHORT, years: int = 11) -> Iterator[Measurement]:
    warehouse, seconds = scratch(), []
    with serving(scratch()) as service:
        for number in range(1, years + 1):
            if number == years:
                yield from _queries(warehouse, f"{years - 1} cohorts of {students:,}")
            done = _ingest(warehouse, FIRST_YEAR + number - 1, students, service.settings)
            seconds.append(done.seconds)
            ratio = f"{seconds[-1] / seconds[1]:.2f} times the second" if number > 2 else ""
            yield Measurement(f"ingest year {number}", done.seconds, peak_mb=done.peak_mb, result=ratio)
    direct = command(
        COGPATH, "compare", "--from", FIRST_YEAR, "--to", FIRST_YEAR + 2, "--warehouse", warehouse
    )
    link = direct.output.splitlines()[0]
    yield Measurement("cogpath compare, with a new link", direct.seconds, peak_mb=direct.peak_mb, result=link)


def _ingest(warehouse: Path, year: int, students: int, env: Mapping[str, str]) -> Finished:
    folder = scratch()
    written = write_cohort(folder, truth("reading-sim"), students, year)
    responses = with_sex(Cohort(written, folder / "qmatrix.csv")).responses
    (folder / "study.toml").write_text(STUDY)
    options = ("--exam", EXAM, "--year", year, "--study", folder / "study.toml", "--warehouse", warehouse)
    return command(COGPATH, "ingest", responses, *options, env=env)


def _queries(warehouse: Path, stored: str) -> Iterator[Measurement]:
    """Each on a new connection to the catalog, as an analyst's client would open it."""

    values, cohort = scratch() / "values.parquet", ("--exam", EXAM, "--year", FIRST_YEAR + 1)
    done = command(COGPATH, "export", "plausible_values", *cohort, "--out", values, "--warehouse", warehouse)
    yield Measurement(f"{stored}: cogpath export plausible_values", done.seconds, peak_mb=done.peak_mb)

    def answer(query: str) -> int:
        with duckdb.connect(warehouse / "warehouse.duckdb", read_only=True) as connection:
            return len(connection.sql(query).fetchall())

    section = GUIDE.read_text("utf-8").partition("\n## Asking in SQL\n")[2].partition("\n## ")[0]
    for name, ours in (RENAMED | {values.name: str(values)}).items():
        section = section.replace(f"'{name}'", f"'{ours}'")
    for question, query in re.findall(r"### (.*?)\n.*?```sql\n(.*?)```", section, re.DOTALL):
        seconds, rows = timed(lambda query=query: answer(query), repeats=3)
        yield Measurement(f"{stored}: {question}", seconds, result=f"{rows:,} rows")
