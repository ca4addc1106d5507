"""How often the gate stops a clean simulated cohort, and how often one with a planted fault."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl
from scipy.special import expit, ndtr

from benchmarks.harness import Measurement
from cdm_engine import QMatrix
from expectations.input_profiles import as_frames, profiles
from expectations.runner import validate
from expectations.suites import SUITES
from warehouse.readers.layout.account import Attendance, Layout, TableLayout
from warehouse.readers.scoring.answers import FIRST_ANSWER, Answers, ItemAnswers, Kind
from warehouse.readers.scoring.paper import Paper
from warehouse.readers.scoring.scores import score
from warehouse.readers.settings import ResponseSettings
from warehouse.readers.tables.keys import EVERYONE, NO_KEY, Key

CLEAN, FAULTY = 1_000, 50  # cohorts
SCREENING = ("parts_above_chance", "parts_agree", "pages_complete", "zero_scores", "keys_unbeaten")
FORMS = ("letters", "scores", "written", "marks")  # the last two allow no guessing
BLANK = -1


@dataclass
class Cohort:
    cells: np.ndarray  # (students, items) marks or options from 0, or BLANK
    key: np.ndarray | None
    school: np.ndarray
    version: np.ndarray
    qmatrix: QMatrix


def simulate(rng: np.random.Generator, students: int, items: int, form: str) -> Cohort:
    """By one ability or by skills. Schools differ, one in ten is very weak; one item in ten is very hard."""
    school = np.arange(students) // rng.choice([25, 60, 200])
    schools = school.max() + 1
    means = rng.normal(0, 0.45, schools) - rng.uniform(1, 1.8, schools) * (rng.random(schools) < 0.1)
    ability = means[school] + rng.normal(0, 0.9, students)
    skills = min(int(rng.integers(3, 7)), items // 3)
    required = np.eye(skills, dtype=bool)[np.arange(items) % skills]
    required[skills:] |= rng.random((items - skills, skills)) < 0.15
    is_hard = rng.random(items) < 0.1
    if rng.random() < 0.5:
        difficulty = rng.normal(rng.uniform(-0.8, 0.4), 0.8, items) + 2 * is_hard
        knows = expit(rng.uniform(0.8, 2, items) * (ability[:, None] - difficulty))
    else:
        teaching = rng.normal(0, 0.3, (schools, skills))[school]
        is_held = rng.random((students, skills)) < ndtr(
            ability[:, None] + teaching + rng.uniform(-0.4, 0.9, skills)
        )
        knows = ~(~is_held @ required.T) * np.where(is_hard, 0.3, rng.uniform(0.7, 0.95, items))
    guess = rng.uniform(0.1, 0.3, items) if form in FORMS[:2] else rng.uniform(0, 0.08, items)
    right = guess + (1 - guess) * knows
    right = expit(np.log(right / (1 - right)) + rng.normal(0, 0.2, (schools, items))[school])
    cells, key = rng.binomial(rng.integers(1, 5, items) if form == "marks" else 1, right), None
    if form == "letters":
        key, appeal = rng.integers(0, 4, items), rng.dirichlet([3, 3, 3], items).cumsum(axis=1)
        lure = 1 + (rng.random((students, items, 1)) > appeal[:, :2]).sum(axis=2)
        cells = (key + (1 - cells) * lure) % 4
    cells[rng.random(cells.shape) < rng.choice([0, 0.02, 0.05]) * 2 * expit(-ability)[:, None]] = BLANK
    qmatrix = QMatrix.of(required)
    return Cohort(cells, key, school, rng.integers(0, 4, students), qmatrix)


def clean(rng: np.random.Generator) -> Cohort:
    students = int(np.exp(rng.uniform(np.log(30), np.log(20_000))))
    return simulate(rng, students, int(rng.choice([10, 12, 20, 30, 45])), str(rng.choice(FORMS)))


def other_key(rng: np.random.Generator, form: str, students: int, items: int | None = None) -> Cohort:
    """A quarter sat a version whose options are in another order: on every item, or on some easy ones."""
    cohort = simulate(rng, students, 20, "letters")
    is_theirs, right = cohort.version == 0, (cohort.cells == cohort.key).mean(axis=0)
    moved = rng.integers(0, 4, 20) if items is None else np.isin(range(20), np.argsort(-right)[5 : 5 + items])
    cohort.cells[is_theirs] = np.where(cohort.cells == BLANK, BLANK, (cohort.cells + moved) % 4)[is_theirs]
    marks = np.where(cohort.cells == BLANK, BLANK, cohort.cells == cohort.key)
    return cohort if form == "letters" else replace(cohort, cells=marks, key=None)


def one_school(rng: np.random.Generator, is_guessing: bool) -> Cohort:
    """The first 60 of 2,000 students are a school with random scores, or marked with another key."""
    cohort = simulate(rng, 2_000, 20, "letters")
    cohort.school = np.r_[np.full(60, cohort.school.max() + 1), cohort.school[60:]]
    cohort.cells[:60] = (cohort.cells[:60] + rng.integers(0, 4, (60, 20) if is_guessing else 20)) % 4
    return replace(cohort, cells=(cohort.cells == cohort.key).astype(int), key=None)


def lost_page(rng: np.random.Generator, form: str, filler: int, scripts: int) -> Cohort:
    cohort, row, item = simulate(rng, 1_000, 20, form), rng.integers(900), rng.integers(16)
    cohort.cells[row : row + scripts, item : item + 5] = filler
    return cohort


def absentees(rng: np.random.Generator, form: str, count: int, is_block: bool = False) -> Cohort:
    cohort = simulate(rng, 1_000 + count, 20, form)
    cohort.cells[slice(-count, None) if is_block else rng.choice(1_000 + count, count, replace=False)] = 0
    return cohort


def miskeyed(rng: np.random.Generator, students: int) -> Cohort:
    cohort = simulate(rng, students, 20, "letters")
    return replace(cohort, key=(cohort.key + (np.arange(20) == rng.integers(20))) % 4)


FAULTS: dict[str, Callable[[np.random.Generator], Cohort]] = {
    "A quarter of 300 sat another version, as letters": partial(other_key, form="letters", students=300),
    "The same, as scores": partial(other_key, form="scores", students=300),
    "A quarter of 1,000 have another key to one item": partial(
        other_key, form="letters", students=1_000, items=1
    ),
    "A school of 60 was marked with another key": partial(one_school, is_guessing=False),
    "A school of 60 has random scores": partial(one_school, is_guessing=True),
    "30 of 1,000 scripts lack 5 of 20 items": partial(lost_page, form="marks", filler=BLANK, scripts=30),
    "50 have zeros there": partial(lost_page, form="scores", filler=0, scripts=50),
    "40 absentees as zeros in 1,040": partial(absentees, form="scores", count=40),
    "The same, on marks with no guessing": partial(absentees, form="marks", count=40),
    "The same, in consecutive rows": partial(absentees, form="marks", count=40, is_block=True),
    "150 in 1,150, on marks with no guessing": partial(absentees, form="marks", count=150),
    "One wrong key, 300 students": partial(miskeyed, students=300),
    "One wrong key, 2,000 students": partial(miskeyed, students=2_000),
}


def measure(clean_cohorts: int = CLEAN, faulty_cohorts: int = FAULTY, seed: int = 4) -> Iterator[Measurement]:
    stopped = failures(clean, clean_cohorts, seed)
    rules = dict(Counter(rule for rules in stopped for rule in rules))
    screened = sum(bool(each & set(SCREENING)) for each in stopped)
    result = f"{screened} stopped by the screening, {sum(map(bool, stopped))} by any rule: {rules}"
    yield Measurement(f"{clean_cohorts:,} clean cohorts", result=result)
    for fault, make in FAULTS.items():
        found = sum(bool(each & set(SCREENING)) for each in failures(make, faulty_cohorts, seed))
        yield Measurement(fault, result=f"{found} of {faulty_cohorts} stopped")


def failures(make: Callable[[np.random.Generator], Cohort], cohorts: int, seed: int) -> list[set[str]]:
    """Each cohort's failed errors. Their profiles are validated together, which is far quicker."""
    found = [
        as_frames(profiled(make(np.random.default_rng([seed, n]))) | {"years": []}) for n in range(cohorts)
    ]
    failed: list[set[str]] = [set() for _ in found]
    for suite in ("cohort", "booklets", "keys", "parts", "pages"):
        rows = pl.concat(each[suite].with_columns(trial=n) for n, each in enumerate(found))
        errors = [rule for rule in SUITES[suite] if rule.severity == "error"]
        for outcome in validate(suite, rows, errors).outcomes if rows.height else ():
            for row in outcome.failed:
                failed[row["trial"]].add(outcome.rule.name)
    return failed


def profiled(cohort: Cohort) -> dict:
    """Half of the cohorts have no Q-matrix to excuse a school that lacks a skill."""
    items, students = cohort.qmatrix.items, len(cohort.cells)
    texts, key = tuple("01234"), NO_KEY
    if cohort.key is not None:
        texts = tuple("ABCD")
        key = Key({EVERYONE: {item: frozenset("abcd"[k]) for item, k in zip(items, cohort.key, strict=True)}})
    codes = np.where(cohort.cells == BLANK, Kind.BLANK, cohort.cells + FIRST_ANSWER).astype(np.uint8).T.copy()
    people = {
        "student_id": np.arange(students),
        "booklet_sat": cohort.version,
        "weight": 1.0,
        "school": cohort.school,
    }
    answers = Answers(
        pl.DataFrame(people).with_columns(pl.exclude("weight").cast(pl.String)),
        {item: ItemAnswers(texts, row) for item, row in zip(items, codes, strict=True)},
        pl.DataFrame(
            {
                "file": pl.Series(["r.csv"] * students, dtype=pl.Enum(["r.csv"])),
                "row": np.arange(students) + 2,
            }
        ),
    )
    files = {"r.csv": dict.fromkeys(items)}
    layout = Layout(
        {name: TableLayout([*own]) for name, own in files.items()}, Attendance(students, 0, 0, students)
    )
    paper = Paper(items, key, ResponseSettings(groups=("school",)))
    return profiles(score(answers, paper), layout, cohort.qmatrix if students % 2 else None, None)
