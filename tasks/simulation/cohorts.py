"""Writes a simulated cohort as the files that an ingest takes."""

import json
from importlib.resources import files
from pathlib import Path

import numpy as np
import polars as pl

from cdm_engine import QMatrix, Truth, random_truth, simulate
from cdm_engine.data.states import state_labels
from cdm_engine.reading_exam import RENEWED, reading_truth
from tasks.intake.qmatrix import read_qmatrix, refusing
from tasks.study import Study
from warehouse.errors import Refusal

SCHOOL_SIZE = 400  # students on average; arbitrary
NOTICE = "These files are simulated by cogpath. They describe no real student, school or question.\n"


def read_truth(path: Path) -> Truth:
    try:
        with np.errstate(invalid="ignore"):
            truth = Truth.from_dict(json.loads(path.read_bytes()))
    except (ValueError, LookupError, TypeError) as error:
        raise Refusal(
            f"{path} is not a truth file ({error!r}). `cogpath simulate --help` shows the format."
        ) from None
    for name, values in (("state_shares", truth.shares), ("success", truth.success)):
        if not ((values >= 0) & (values <= 1)).all():
            raise Refusal(f"In {path}, every value under `{name}` must be a number from 0 to 1.")
    return truth


def invent_truth(qmatrix: Path, seed: int) -> Truth:
    with refusing(str(qmatrix)):
        return random_truth(read_qmatrix(qmatrix, Study()), seed=seed)


def write_cohort(folder: Path, truth: Truth, students: int, seed: int) -> Path:
    """Writes responses.csv, qmatrix.csv and true_states.csv, and gives the path of the first."""
    q, (responses, state) = truth.qmatrix, simulate(truth, students, seed)
    ids = _names("student_id", "sim-", np.arange(students), 7)
    schools = np.random.default_rng(seed).integers(max(1, students // SCHOOL_SIZE), size=students)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "README.txt").write_text(NOTICE)
    scores = pl.DataFrame(responses, q.items, orient="row")
    pl.DataFrame([ids, _names("school", "school-", schools, 4), *scores]).write_csv(folder / "responses.csv")
    _sheet(q).write_csv(folder / "qmatrix.csv")
    states = pl.Series("state", state_labels(truth.states)).gather(state)
    pl.DataFrame([ids, states]).write_csv(folder / "true_states.csv")
    return folder / "responses.csv"


def write_reading_exam(folder: Path, students: int, seed: int, truth: Truth | None = None) -> Path:
    """A cohort of the simulated reading exam, or of this version of it, with its study.toml."""
    truth = truth or reading_truth()
    responses = write_cohort(folder, truth, students, seed)
    study = files(__package__).joinpath("reading_study.toml").read_text("utf-8")
    anchors = json.dumps([item for item in truth.items if item not in RENEWED])
    linking = f"[linking]  # the other questions are new every year\nanchors = {anchors}\n"
    (folder / "study.toml").write_text(f"{study}\n{linking}", "utf-8")
    return responses


def _sheet(q: QMatrix) -> pl.DataFrame:
    """The Q-matrix as a table. It has a row for each step if any item's steps have rows of their own."""
    steps = {item: q.by_step.get(item, [row]) for item, row in zip(q.items, q.entries, strict=True)}
    rows = [(item, step, *map(int, row)) for item, own in steps.items() for step, row in enumerate(own, 1)]
    sheet = pl.DataFrame(rows, ["item", "step", *q.attributes], orient="row")
    return sheet if q.by_step else sheet.drop("step")


def _names(column: str, prefix: str, numbers: np.typing.NDArray[np.int64], digits: int) -> pl.Series:
    return (prefix + pl.Series(numbers + 1).cast(pl.String).str.zfill(digits)).alias(column)
