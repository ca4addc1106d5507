"""One simulated paper, as rows of text that a test can spoil or save in another way."""

import csv
import io

import numpy as np

ITEMS = [f"item{number:02}" for number in range(1, 21)]
KEY = list("DBACBDCADBCABDACDABC")
REQUIRED = np.tile([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [0, 1, 1]], (4, 1))


def scores(students=300, seed=0):
    rng = np.random.default_rng(seed)
    logits = 1.3 * rng.normal(size=(students, 1)) + np.linspace(-0.7, 1.2, len(ITEMS))
    return (rng.random(logits.shape) < 0.2 + 0.8 / (1 + np.exp(-logits))).astype(int)


def letters(right, seed=0):
    """The key where `right` is 1, and elsewhere one of the other three options."""
    steps = np.random.default_rng(seed).integers(1, 4, right.shape) * (1 - right)
    return np.array(list("ABCD"))[(np.array(["ABCD".index(key) for key in KEY]) + steps) % 4]


def ids(students):
    return [f"{number:05}" for number in range(1, students + 1)]


def rows(cells):
    """With a header, so that `rows(cells)[n]` is row n + 1 of the file."""
    return [
        ["student_id", *ITEMS],
        *([i, *map(str, row)] for i, row in zip(ids(len(cells)), cells, strict=True)),
    ]


def with_column(table, heading, values):
    return [[*row, str(value)] for row, value in zip(table, [heading, *values], strict=True)]


def qmatrix_rows(required=REQUIRED, attributes=("A1", "A2", "A3")):
    return [["item", *attributes], *([i, *map(str, row)] for i, row in zip(ITEMS, required, strict=True))]


def key_rows(key=KEY):
    return [["item", "key"], *map(list, zip(ITEMS, key, strict=True))]


def as_text(table, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(table)
    return text.getvalue()


def answers(cells):
    """What staging should give for these scores: each student's string of 0, 1 and . by their id."""
    return {i: "".join(map(str, row)) for i, row in zip(ids(len(cells)), cells, strict=True)}
