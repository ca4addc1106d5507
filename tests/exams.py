"""A small simulated exam, as files."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from cdm_engine import QMatrix, Truth, simulate
from cdm_engine.data.states import parse_states

# Two ends of a study file. The first skips the rival models. The second skips the graded model too.
GDINA_ALONE = """
[models]
candidates = ["GDINA"]
starts = 1
[pathways]
resamples = 20
split_half = false
[ahm]
propose = false
"""
DINA_ALONE = GDINA_ALONE.replace("GDINA", "DINA")
SHARES = {
    "000": 0.22,
    "100": 0.22,
    "110": 0.22,
    "111": 0.22,
    "010": 0.04,
    "101": 0.04,
    "001": 0.02,
    "011": 0.02,
}


@dataclass(frozen=True)
class Exam:
    responses: Path
    qmatrix: Path


def write_small_exam(folder, seed=0, students=600):
    """12 DINA items on A1 to A3, which are mostly learnt in that order."""
    required = np.vstack([*[np.eye(3)] * 3, 1 - np.eye(3)]).astype(int)
    qmatrix, states = QMatrix.of(required), parse_states(SHARES)
    success = np.where(required @ states.T == required.sum(axis=1, keepdims=True), 0.88, 0.15)
    truth = Truth(qmatrix, states, np.array(list(SHARES.values())), success)
    items = [f"item{number:02}" for number in range(1, 13)]
    ids = pl.Series("student_id", [f"pupil-{number:05}" for number in range(students)])
    exam = Exam(folder / "responses.csv", folder / "qmatrix.csv")
    folder.mkdir(parents=True, exist_ok=True)
    scores = pl.DataFrame(simulate(truth, students, seed).responses, items, orient="row")
    scores.insert_column(0, ids).write_csv(exam.responses)
    entries = pl.DataFrame(required, list(qmatrix.attributes), orient="row")
    entries.insert_column(0, pl.Series("item", items)).write_csv(exam.qmatrix)
    return exam
