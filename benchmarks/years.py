"""What a board adds to one plain year: groups, a link, a hierarchy, following, and a teacher's class."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from benchmarks.harness import COGPATH, FULL_COHORT, Cohort, Measurement, baseline, cohort, command, scratch
from tests.service.processes import serving

STUDY = '[responses]\ngroups = ["school", "sex"]\n[linking]\nanchors = "all"\n'
LINKS = "prerequisite,attribute\nA6,A2\nA6,A3\nA2,A7\nA2,A4\nA7,A5\n"
FOLLOWED, CLASS = 100_000, 30


def measure() -> Iterator[Measurement]:
    step, folder = baseline(cohort()), scratch()
    (study := folder / "study.toml").write_text(STUDY)
    with serving(scratch()) as service:

        def timed(work: str, *words: object) -> Measurement:
            done = command(COGPATH, *words, env=service.settings)
            return Measurement(work, done.seconds, step, done.peak_mb)

        def ingest(work: str, exam: str, students: int, year: int) -> Measurement:
            responses, qmatrix = with_sex(cohort(students=students, seed=year))
            files = (responses, "--qmatrix", qmatrix, "--study", study)
            return timed(work, "ingest", *files, "--exam", exam, "--year", year, *where)

        where = ("--warehouse", folder / "warehouse")
        yield ingest("reading-sim, by school and by sex, with DIF", "large", FULL_COHORT, 2020)
        yield ingest("The same, linked to the year before", "large", FULL_COHORT, 2021)
        (hierarchy := folder / "hierarchy.csv").write_text(LINKS)
        files = (cohort().responses, "--qmatrix", cohort().qmatrix, "--hierarchy", hierarchy)
        yield timed(
            "reading-sim, with a hierarchy", "ingest", *files, "--exam", "ahm", "--year", 2020, *where
        )
        for year in (2020, 2021, 2022):
            ingest("", "followed", FOLLOWED, year)
        yield timed(f"follow {FOLLOWED:,} students over three years", "follow", "--exam", "followed", *where)
        calibration = folder / "calibration.zip"
        timed("", "export", "calibration", "--exam", "large", "--year", 2020, "--out", calibration, *where)
        scored = (with_sex(cohort(students=CLASS)).responses, "--calibration", calibration)
        yield timed(f"score a class of {CLASS}, with reports", "score", *scored, "--out", folder / "class")


def with_sex(files: Cohort) -> Cohort:
    responses: Path = scratch() / "responses.csv"
    sex = pl.when(pl.int_range(pl.len()) % 2 == 0).then(pl.lit("F")).otherwise(pl.lit("M"))
    pl.read_csv(files.responses).with_columns(sex=sex).write_csv(responses)
    return files._replace(responses=responses)
