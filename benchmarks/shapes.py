"""The whole ingest of exams with graded students, with marks, with many attributes, and with many items."""

from collections.abc import Iterator

import numpy as np

from benchmarks.diagnosis.degrees import GradedDesign
from benchmarks.harness import FULL_COHORT, SHARED, Cohort, Measurement, baseline, cohort, scratch, truth
from benchmarks.interfaces import ingest
from cdm_engine import Truth, random_truth
from tasks.simulation.cohorts import write_cohort
from tests.service.processes import serving


def measure() -> Iterator[Measurement]:
    step, timss = baseline(cohort()), SHARED / "data" / "timss2003"
    exams = {
        "graded students, 42 items, 7 skills": _graded(GradedDesign(FULL_COHORT, 1, 7, 0.75, guess=0.2)),
        "reading with marks of 0 to 2": _written(
            random_truth(truth("reading-sim").qmatrix, steps=2), FULL_COHORT
        ),
        "timss2003": Cohort(timss / "responses.csv", timss / "qmatrix.csv"),
        "3000 items": _written(_invented(3000, 4), 300),
        "16 attributes": _written(_invented(48, 16), 300),
    }
    with serving(scratch()) as service:
        for title, files in exams.items():
            yield ingest(title, files, service.settings, step=step)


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
