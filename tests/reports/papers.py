"""A simulated exam whose names are as awkward as users' can be, and ways to read a report."""

import html
import json
import re

import numpy as np
import polars as pl

from cdm_engine import QMatrix, Truth, simulate
from cdm_engine.data.states import parse_states

SCRIPT, CLIMBER, FORMULA = "<script>alert(1)</script>", "../x", "=1+1"
ODD_IDS = [SCRIPT, CLIMBER, FORMULA, "{=1+1}", "<r>x</r>", "007", "Ab", "aB", "学生甲", "x" * 200]
NAMES = {
    "A1": SCRIPT,
    "A2": "Costs $5 & $6 | [link](x) *so* very long that it could never fit on one line of any chart",
    "A3": "推理判断能力以及一个长得放不下的中文名称再加上几个字",
    "A4": FORMULA,
}
ROWS = ["1000", "0100", "0010"] * 4 + ["1000", "1000", "1001"]  # A4 has one item, which needs A1 too
ITEMS = [f"item{number:02}" for number in range(1, 15)] + ["<i>last</i>"]
STATES = ["0000", "1000", "1100", "1110", "1111", "0100", "1010", "1101"]
QUICK = """
[models]
candidates = ["GDINA", "DINA", "mixed"]
starts = 1
[pathways]
resamples = 20
"""
STUDY = f"""
{QUICK}
[responses]
groups = ["school", "class"]
blank = "missing"
[levels]
names = ["Low", {json.dumps(SCRIPT)}, "High"]
descriptors = ["Begins.", "<img src=x>", "Finishes."]
[reports]
board = "Board & <Sons>"
use = "Only for planning lessons."
[attributes]
""" + "\n".join(
    f'{key} = {{ name = {json.dumps(name)}, description = "About {key}." }}' for key, name in NAMES.items()
)


def write_paper(folder, seed, shares=(3, 3, 3, 3, 3, 1, 1, 1), study=""):
    """The arguments of `Board.ingest`. The last 40 of its 1,200 students were given no item on A3."""
    required, states = parse_states(ROWS).astype(int), parse_states(STATES)
    # Were the items all alike, the prior would learn what A4's one item is like, and settle A4 after all.
    slips, guesses = (
        np.resize([0.03, 0.25, 0.1, 0.17], (15, 1)),
        np.resize([0.05, 0.15, 0.3, 0.1, 0.25], (15, 1)),
    )
    success = np.where(required @ states.T == required.sum(axis=1, keepdims=True), 1 - slips, guesses)
    success[-1] = np.where(states[:, 0], 0.55, 0.15)
    truth = Truth(QMatrix.of(required), states, np.array(shares) / sum(shares), success)
    ids = ODD_IDS + [f"pupil-{number:04}" for number in range(len(ODD_IDS), 1200)]
    schools = ["Tiny"] * 4 + ["Small"] * 26 + [CLIMBER, SCRIPT, "North"] * 390
    scores = pl.DataFrame(simulate(truth, 1200, seed).responses, ITEMS, orient="row")
    scores = scores.with_columns(pl.when(pl.int_range(1200) < 1160).then(item) for item in ITEMS[2:12:3])
    labels = pl.DataFrame({"student_id": ids, "school": schools, "class": ["a", "b"] * 600})
    labels.hstack(scores).write_csv(folder / "responses.csv")
    entries = pl.DataFrame(required, list(NAMES), orient="row")
    entries.insert_column(0, pl.Series("item", ITEMS)).write_csv(folder / "qmatrix.csv")
    (folder / "study.toml").write_text(f'qmatrix = "qmatrix.csv"\n{study}\n{STUDY}', "utf-8")
    return {"files": folder / "responses.csv", "study": folder / "study.toml"}


def write_marks(folder, students=900):
    """Marks out of 3 in three booklets, with no Q-matrix. Gives `Board.ingest`'s arguments."""
    rng = np.random.default_rng(3)
    chances = 1 / (1 + np.exp(np.linspace(-1, 1, 12) - 1.2 * rng.normal(size=(students, 1))))
    marks = pl.DataFrame(rng.binomial(3, chances), [f"q{n}" for n in range(1, 13)], orient="row")
    booklet = pl.int_range(students) % 3
    marks.select(
        student_id=pl.int_range(1, students + 1),
        school=pl.when(pl.int_range(students) < 400).then(pl.lit("North")).otherwise(pl.lit("South")),
        **{item: pl.when(booklet != place // 4).then(item) for place, item in enumerate(marks.columns)},
    ).write_csv(folder / "responses.csv")
    (folder / "study.toml").write_text('[responses]\ngroups = ["school"]\nblank = "missing"')
    return {"files": folder / "responses.csv", "study": folder / "study.toml"}


def text(page):
    """What a reader sees, with single spaces."""
    return " ".join(html.unescape(re.sub(r"<style>.*?</style>|<[^>]*>", " ", page, flags=re.DOTALL)).split())


def table_rows(part):
    """The text of each cell, for each row of the tables in a part of a page."""
    rows = re.findall(r"<tr\b.*?</tr>", part, flags=re.DOTALL)
    return [[*map(text, re.findall(r"<t[dh]\b.*?</t[dh]>", row, flags=re.DOTALL))] for row in rows]


def section(page, name):
    return page.partition(f'<section id="{name}">')[2].partition("</section>")[0]
