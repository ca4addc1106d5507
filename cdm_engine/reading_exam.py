"""A simulated reading exam.

Its Q-matrix and its 17 common states are those of a published study of a 2020 university entrance
exam in English. Every probability is invented.
"""

from dataclasses import replace

import numpy as np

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
