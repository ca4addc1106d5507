"""The whole ingest of real exams, and of ones with graded students, passages, or many attributes or items."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.diagnosis.degrees import GradedDesign
from benchmarks.diagnosis.designs import runs
from benchmarks.harness import (
    FULL_COHORT,
    SHARED,
    Cohort,
    Measurement,
    baseline,
    cohort,
    scratch,
    truth,
)
from benchmarks.interfaces import ingest
from cdm_engine import Truth, random_truth
from tasks.simulation.cohorts import write_cohort
from tests.service.processes import serving

PISA, ENEM, TIMSS = (SHARED / "data" / name for name in ("pisa2006-reading", "enem2021-maths", "timss2003"))
BY_COUNTRY = '[responses]\nweight = "weight"\ngroups = ["country"]\n'


def measure() -> Iterator[Measurement]:
    step = baseline(cohort())
    with serving(scratch()) as service:
        for title, (files, *options) in _exams().items():
            yield ingest(title, files, service.settings, step=step, options=options)


def _exams() -> dict[str, tuple[Cohort, *tuple[object, ...]]]:
    """Each with its further options."""
    reading = truth("reading-sim")
    in_fives = "".join(f"{item},{passage}\n" for item, passage in runs(reading.items, 5).items())
    pisa = (_in(PISA), "--study", _file("study.toml", BY_COUNTRY))
    return {
        "reading": (cohort(),),
        "reading, with passages": (
            cohort(),
            "--passages",
            _file("passages.csv", f"item,passage\n{in_fives}"),
        ),
        "graded students, 35 items, 7 skills": (
            _graded(GradedDesign(FULL_COHORT, 1, 7, 0.75, guess=0.2, alone=3)),
        ),
        "pisa2006, with weights and countries": pisa,
        "pisa2006, with passages too": (*pisa, "--passages", PISA / "passages.csv"),
        "enem2021": (_in(ENEM), "--key", ENEM / "key.csv"),
        "timss2003": (_in(TIMSS),),
        "reading with marks of 0 to 2": (_written(random_truth(reading.qmatrix, steps=2), FULL_COHORT),),
        "3000 items": (_written(_invented(3000, 4), 300),),
        "16 attributes": (_written(_invented(48, 16), 300),),
    }


def _in(folder: Path) -> Cohort:
    return Cohort(next(folder.glob("responses.*")), folder / "qmatrix.csv")


def _file(name: str, text: str) -> Path:
    (file := scratch() / name).write_text(text)
    return file


def _invented(items: int, attributes: int) -> Truth:
    required = np.eye(attributes, dtype=bool)[np.arange(items) % attributes]
    required[attributes:] |= (
        np.random.default_rng(0).random((items - attributes, attributes)) < 0.8 / attributes
    )
    return random_truth(required)


def _graded(design: GradedDesign) -> Cohort:
    rng = np.random.default_rng(2020)
    exam = design.exam(rng)
    return Cohort(*exam.write(exam.sit(exam.abilities(design.students, rng), rng), scratch()))


def _written(drawn: Truth, students: int) -> Cohort:
    responses = write_cohort(scratch(), drawn, students, seed=2020)
    return Cohort(responses, responses.with_name("qmatrix.csv"))
