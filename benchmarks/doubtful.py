"""Diagnoses under a Q-matrix with wrong cells, and the cells that are questioned in a right one.

A discrete student's mastery is known. A graded one masters a skill if they lie above the cut that leaves the
published share above it. Only skills that both fits determine are counted, since others get no verdict.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from benchmarks.diagnosis.degrees import GradedDesign
from benchmarks.diagnosis.designs import Design, judged, real_exam
from benchmarks.harness import FULL_COHORT, Measurement
from cdm_engine import Patterns, Posterior, QMatrix, classify, pool, simulate
from cdm_engine.data.survey import Sampled, Sampling
from cdm_engine.inference.diagnosis import diagnosing, specified
from cdm_engine.inference.review import review_qmatrix
from cdm_engine.inference.sampling import draw_discrete
from cdm_engine.statistics import reliability

SEED = 35_000
DIAGNOSED = (
    Design(500, 4, "mixed", 5, "correlated"),
    Design(5000, 3, "mixed", 5, "correlated"),
    Design(2000, 3, "all-of", 4, "independent", top_mark=2),
    Design(50_000, 2, "mixed", 4, "correlated"),
    Design(5000, 5, "reading-sim"),
    GradedDesign(500, 4, 4, 0.6),
    GradedDesign(5000, 3, 4, 0.7, "all-of", 0.2, "skewed"),
    GradedDesign(50_000, 1, 3, 0.6, guess=0.2),
)
REVIEWED = (
    Design(0, 5, "mixed", 5, "correlated"),
    Design(0, 5, "all-of", 4, "chained"),
    Design(0, 5, "any-of", 5, "independent", top_mark=3),
    Design(0, 5, "mixed", 7, "scattered"),
    Design(0, 5, "mixed", 5, "correlated", ability=0.7),
    Design(0, 5, "reading-sim"),
    GradedDesign(0, 5, 4, 0.6),
    GradedDesign(0, 5, 5, 0.7, "all-of", 0.2, "skewed"),
    GradedDesign(0, 5, 7, 0.9, guess=0.2),
    GradedDesign(0, 5, 3, 0.4, "all-of", shape="two-humped", top_mark=3),
    GradedDesign(0, 5, 5, 0.7, given=0.5),
)
REAL = (
    "ecpe",
    "fractions",
    "fraction15",
    "pisa2000-reading",
    "pisa2006-reading",
    "pirls2016-reading",
    "czmatura",
    "timss2003",
    "timss2007-marks",
    "timss2011-booklets",
)
SIZES = (200, 2000, 20_000, FULL_COHORT)


class Cohort(NamedTuple):
    students: Sampled
    qmatrix: QMatrix
    masters: Callable[[np.ndarray], np.ndarray]  # (students, skills), given the published mastery


def cohort(design: Design | GradedDesign, rng: np.random.Generator) -> Cohort:
    if isinstance(design, Design):
        truth = design.truth(rng)
        marks, state = simulate(truth, design.students, int(rng.integers(2**31)))
        return Cohort(sampled(pool(marks, items=truth.items)), truth.qmatrix, lambda _: truth.states[state])
    exam = design.exam(rng)
    abilities = exam.abilities(design.students, rng)
    patterns = pool(exam.sit(abilities, rng), items=exam.qmatrix.items)
    return Cohort(sampled(patterns), exam.qmatrix, lambda mastery: abilities > exam.cuts(mastery))


def sampled(patterns: Patterns) -> Sampled:
    return Sampled(patterns, Sampling.of(patterns))


def flipped(qmatrix: QMatrix, share: float, rng: np.random.Generator) -> QMatrix:
    """With this share of the cells wrong, at random, but with no row or column left empty."""
    while True:
        order = rng.permutation(qmatrix.entries.size).reshape(qmatrix.entries.shape)
        entries = qmatrix.entries ^ (order < round(share * order.size))
        if entries.any(axis=0).all() and entries.any(axis=1).all():
            return replace(qmatrix, entries=entries)


def _diagnosed(sat: Cohort, qmatrix: QMatrix) -> np.ndarray:
    """(3, skills): the real accuracy, the claimed one, and whether it is determined."""
    patterns = sat.students.patterns
    posterior: Posterior = diagnosing(sat.students, draw_discrete(sat.students, specified(patterns, qmatrix)))
    found = classify(patterns, posterior)
    right = (found.states[found.state] == sat.masters(posterior.mastery)).mean(axis=0)
    claimed = [each.accuracy for each in reliability(patterns, posterior).attributes]
    return np.array([right, claimed, posterior.is_determined])


def wrong_cells(seed: int, designs: tuple[Design | GradedDesign, ...] = DIAGNOSED) -> Iterator[Measurement]:
    for design in designs:
        found: dict[float, list[np.ndarray]] = {0.1: [], 0.2: []}
        for number in range(design.cohorts):
            rng = np.random.default_rng([seed + number, design.students])
            sat = cohort(design, rng)
            true = _diagnosed(sat, sat.qmatrix)
            for share, rows in found.items():
                reviewed = review_qmatrix(sat.students, flipped(sat.qmatrix, share, rng)).qmatrix
                is_left = reviewed.working.entries != sat.qmatrix.entries
                right, claimed, is_determined = _diagnosed(sat, reviewed) if is_left.any() else true
                is_counted = is_determined * true[2] * reviewed.holds_together
                rows.append(np.array([true[0] - right, claimed - right, is_left.mean(axis=0), is_counted]))
        for share, rows in found.items():
            lost, excess, left, is_counted = np.hstack(rows)
            lost, excess = (np.average(each, weights=is_counted) for each in (lost, excess))
            yield judged(
                f"{design}, {share:.0%} of cells wrong",
                f"accuracy {-lost:+.3f} against the true matrix's; claim {excess:+.3f}; "
                f"{left.mean():.1%} still wrong; {is_counted.sum():.0f} of {len(left)} skills determined",
                lost <= 0.01 and excess <= 0.02 if share == 0.1 else excess <= 0.03,
            )


def right_cells(seed: int, sizes: tuple[int, ...] = SIZES) -> Iterator[Measurement]:
    for design in REVIEWED:
        questioned, seconds = [], 0.0
        for students in sizes:
            shares = []
            for number in range(design.cohorts):
                sat = cohort(
                    replace(design, students=students), np.random.default_rng([seed + number, students])
                )
                started = time.process_time()
                shares.append((review_qmatrix(sat.students, sat.qmatrix).rows != sat.qmatrix.entries).mean())
                seconds = max(seconds, time.process_time() - started)
            questioned.append(np.mean(shares))
        figures = ", ".join(f"{share:.2%} with {n:,}" for share, n in zip(questioned, sizes, strict=True))
        work = f"A right Q-matrix: {str(design).partition(', ')[2]}"
        yield replace(judged(work, f"questioned {figures}", max(questioned) < 0.01), seconds=seconds)


def meaningless_skills(seed: int, cohorts: int = 6) -> Iterator[Measurement]:
    """The last skill's items are drawn at random: in place of its own, or for a skill that does not exist."""
    for design, is_invented in product(
        (Design(3000, 0, "mixed", 4, "correlated"), GradedDesign(3000, 0, 4, 0.6)), (False, True)
    ):
        kept = []
        for number in range(cohorts):
            sat = cohort(design, rng := np.random.default_rng(seed + number))
            true = sat.qmatrix.entries
            entries = np.column_stack([true if is_invented else true[:, :-1], rng.permutation(true[:, -1])])
            entries[~entries.any(axis=1), 0] = True
            reviewed = review_qmatrix(sat.students, QMatrix.of(entries, sat.qmatrix.items)).qmatrix
            posterior = draw_discrete(sat.students, specified(sat.students.patterns, reviewed))
            kept.append(posterior.is_determined[-1])
        work = f"{'An invented' if is_invented else 'A shuffled'} skill: {str(design).partition(', ')[2]}"
        yield Measurement(work, result=f"determined in {sum(kept)} of {cohorts} exams")


def real_exams() -> Iterator[Measurement]:
    for name in REAL:
        marks, qmatrix = real_exam(name)
        passages = {item: item[:4] for item in qmatrix.items} if name.startswith(("pisa", "pirls")) else None
        review = review_qmatrix(sampled(pool(marks, items=qmatrix.items, passages=passages)), qmatrix)
        questioned, apart = len(list(review.changes())), (~review.qmatrix.holds_together).sum()
        yield Measurement(
            name, result=f"{questioned} of {review.rows.size} cells; {apart} skills do not hold together"
        )


def measure() -> Iterator[Measurement]:
    yield from right_cells(SEED)
    yield from wrong_cells(SEED)
    yield from meaningless_skills(SEED)
    yield from real_exams()
