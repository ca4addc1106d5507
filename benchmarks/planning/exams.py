"""What the two halves of this benchmark share: the seed, and the sitting of a simulated exam."""

import numpy as np

from benchmarks.diagnosis.degrees import GradedExam
from cdm_engine import Patterns, Truth, pool, simulate

SEED = 2027  # the methods were developed on other seeds
Exam = Truth | GradedExam


def sat(exam: Exam, students: int, rng: np.random.Generator) -> tuple[Patterns, np.ndarray]:
    """The answers, and each student's true state or abilities."""
    if isinstance(exam, GradedExam):
        abilities = exam.abilities(students, rng)
        return pool(exam.sit(abilities, rng), items=exam.qmatrix.items, passages=exam.passages), abilities
    marks, state = simulate(exam, students, int(rng.integers(2**31)))
    return pool(
        marks, items=exam.items, categories=exam.categories, passages=exam.passages.of_item
    ), exam.states[state]
