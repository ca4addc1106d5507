"""A simulated reading exam.

Its Q-matrix and its 17 common states are those of a published study of a 2020 university entrance
exam in English. Every probability is invented.
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri, softmax

from cdm_engine.arrays import numbered
from cdm_engine.data.qmatrix import QMatrix
from cdm_engine.data.states import all_states, state_labels
from cdm_engine.model.simulation import Truth, random_truth

REQUIRED = "6 6 6 57 127 1257 567 67 167 16 457 47 126 567 7 3 34 3 3 34"  # each item's attributes
RENEWED = ("item03", "item09", "item14", "item19")  # new questions each year; the rest are anchors
PERCENTAGES = {
    "0000000": 10, "0000010": 17, "0100010": 6, "0100011": 9, "0110011": 10, "0110111": 7, "0111111": 6,
    "1111111": 16, "1000000": 2, "0010010": 1.5, "0110010": 1.5, "0101011": 2, "0101110": 1, "0101111": 1.5,
    "0111110": 1, "1101011": 1.5, "1101111": 5,
}  # fmt: skip
RARE_PERCENTAGE = 2  # spread over all states
# Graded skills correlate about as in ECPE, and are as sharp as in PISA 2000 reading.
CORRELATION, SHARPNESS, POINTS = 0.75, 6.0, 2**15


def reading_truth(year: int = 0) -> Truth:
    """The exam `year` years after its first sitting. Each cohort knows a little more than the last."""
    entries = np.array([[str(k) in item for k in range(1, 8)] for item in REQUIRED.split()])
    items = tuple(f"item{number:02}" for number in range(1, len(entries) + 1))
    qmatrix, states = QMatrix(items, numbered("A", 7), entries), all_states(7)
    shares = np.array([PERCENTAGES.get(label, 0) for label in state_labels(states)]) + RARE_PERCENTAGE / 128
    shares *= np.exp(0.04 * year * states.sum(axis=1))
    first, this = random_truth(qmatrix), random_truth(qmatrix, seed=year)
    success = np.where(np.isin(items, RENEWED)[:, None], this.success, first.success)
    return replace(first, shares=shares / shares.sum(), success=success)


def demo_truth(year: int = 0) -> Truth:
    """That year's exam with written answers, for students who hold skills by degrees."""
    return by_degrees(with_written_answers(reading_truth(year)))


def with_written_answers(truth: Truth) -> Truth:
    """The paper with two more questions on each skill alone, marked 0 to 2. They determine every skill."""
    q = truth.qmatrix
    entries = np.tile(np.eye(len(q.attributes), dtype=bool), (2, 1))
    items = tuple(f"item{len(q.items) + number:02}" for number in range(1, len(entries) + 1))
    written = random_truth(QMatrix(items, q.attributes, entries), steps=2)
    return replace(
        truth,
        qmatrix=QMatrix(q.items + items, q.attributes, np.vstack([q.entries, entries])),
        success=np.vstack([truth.success, written.success]),
        categories={**truth.categories, **written.categories},
    )


def by_degrees(truth: Truth, sharpness: float = SHARPNESS) -> Truth:
    """The same exam and mastery, with the partial mastery of Shang, Erosheva and Xu (2021).

    A student's skills z are normal, and mastered above 0. At each step they hold skill k with probability
    logistic(sharpness z_k), and succeed as the resulting state does. So `truth` must have every state.
    """
    factors = np.random.RandomState(0).standard_normal((POINTS, 1 + len(truth.mastery)))
    skills = (
        ndtri(truth.mastery) + CORRELATION**0.5 * factors[:, :1] + (1 - CORRELATION) ** 0.5 * factors[:, 1:]
    )
    chances = softmax(sharpness * truth.states @ skills.T, axis=0)  # (states, points)
    return replace(
        truth, states=skills > 0, shares=np.full(POINTS, 1 / POINTS), success=truth.success @ chances
    )
