"""Ordinary response files, drawn at random, and whether each is read as it was written."""

import csv
from collections import Counter
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.special import expit

from tasks.intake.contents import GATE, READING
from tasks.intake.years import OTHER_YEARS
from tasks.runtime.inputs import Inputs
from tasks.runtime.steps import PROGRESS, RESPONSES
from tasks.runtime.work import Work
from tasks.study import Study
from warehouse.errors import Refusal
from warehouse.folders import Scratch
from warehouse.marks import pattern_marks
from warehouse.schema.inputs import STUDENTS

SYLLABLES = ["ma", "x", "jo", "li", "an", "ke", "y", "su", "m", "ra", "no", "el", "mi", "n", "ta"]
NAMES = sorted({"".join(each).title() for size in (2, 3) for each in product(SYLLABLES, repeat=size)})
WORDS = ["Paris", "12", "3/4", "oxygen", "0.5", "1066", "x + 2", "Lyon", "7", "carbon"]


def draw(seed):
    """The ids, the cells, the marks that they earn, and the key."""
    rng = np.random.default_rng(seed)
    students, items = int(5 * 400 ** rng.random()), rng.integers(6, 31)
    logits = rng.uniform(0.8, 1.6, items) * rng.normal(size=(students, 1)) + rng.normal(0.3, 0.8, items)
    kind = rng.choice(["marks", "letters", "written"], p=[0.6, 0.25, 0.15])
    if kind == "marks":
        worth = rng.choice([1, 1, 2, 3, 4, 5, 6, 8, 10, 15, 20, 25, 50, 100], rng.choice([1, items]))
        marks = rng.binomial(worth, expit(logits + rng.normal(0, 0.5, logits.shape)))
        cells, key = marks.astype(str), None
    else:
        options = np.array([*"ABCD"] if kind == "letters" else WORDS)
        right = rng.integers(len(options), size=items)
        marks = (rng.random(logits.shape) < 0.15 + 0.85 * expit(logits)).astype(int)
        cells = options[(right + (1 - marks) * rng.integers(1, len(options), marks.shape)) % len(options)]
        key = options[right]
    numbers = rng.permutation(students) + rng.choice([0, 1, 1001, 20240001])
    ids = [rng.choice(NAMES, students, replace=False), numbers.astype(str), np.char.mod("S%04d", numbers)]
    ids = ids[rng.choice(3, p=[0.5, 0.25, 0.25])]
    totals = marks.sum(axis=1)
    order = np.argsort([totals, -totals, ids, numbers, np.arange(students)][rng.integers(5)], kind="stable")
    return ids[order], cells[order], marks[order], key


def outcome(seed):
    """`read`, or the question that was asked. A lost student or a changed mark fails an assertion."""
    ids, cells, marks, key = draw(seed)
    items = [f"q{number}" for number in range(1, cells.shape[1] + 1)]
    tables = {"responses": [["student_id", *items], *np.column_stack([ids, cells])]}
    tables |= {} if key is None else {"key": [["item", "key"], *zip(items, key, strict=True)]}
    with TemporaryDirectory() as folder:
        files = {name: Path(folder, f"{name}.csv") for name in tables}
        for name, rows in tables.items():
            with files[name].open("w", newline="") as file:
                csv.writer(file).writerows(rows)
        given = {RESPONSES: files.pop("responses"), OTHER_YEARS: [], PROGRESS: lambda *_: None}
        work = Work(Inputs(Scratch(), Study(**files), given))
        try:
            work.in_turn([*READING, *GATE])
        except Refusal as refusal:
            return str(refusal).partition(":")[0][:60]
    students = work.inputs.read(STUDENTS)
    found = pattern_marks(work.inputs.folder).select(items)[students["pattern"]].rows()
    assert dict(zip(students["student_id"], found, strict=True)) == dict(
        zip(ids, map(tuple, marks), strict=True)
    ), seed
    return "read"


def outcomes(seeds):
    return Counter(map(outcome, seeds))
