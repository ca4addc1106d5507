"""How often items are named as an undeclared passage: where there is none, and where there is one."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import polars as pl
from scipy.special import expit

from benchmarks.diagnosis.degrees import GradedDesign
from benchmarks.diagnosis.designs import KINDS, Design, Exam, judged, real_exam
from benchmarks.harness import FULL_COHORT, SHARED, Measurement
from cdm_engine import QMatrix, Truth, fit_2pl, fit_posterior, pool, simulate
from cdm_engine.statistics import Margins, undeclared_passages

LIMIT = 0.05
# By students: the exams of each kind, and how many of them are also diagnosed, which takes far longer
EXAMS = {40: (50, 10), 300: (50, 10), 3000: (50, 10), 30_000: (20, 3), FULL_COHORT: (4, 1)}
RUNS = "each skill a run of items that need no other"
STRUCTURES = ("independent", "correlated", "chained", "scattered")


def measure(seed: int) -> Iterator[Measurement]:
    rng = np.random.default_rng(seed)
    for (kind, draw), layout in product({"discrete": _discrete, "graded": _graded}.items(), LAYOUTS):
        alone, diagnosed = dict[int, list[bool]](), dict[int, list[bool]]()
        for students, (count, with_skills) in EXAMS.items():
            for number in range(count):
                exam = LAYOUTS[layout](draw(students, rng, layout == RUNS), rng)
                alone.setdefault(students, []).append(bool(named(exam)))
                if number < with_skills:
                    diagnosed.setdefault(students, []).append(bool(named(exam, diagnose=True)))
        for how, found in {"without": alone, "with": diagnosed}.items():
            work = f"Items named with no passages: {kind} students, {layout}, {how} the Q-matrix"
            counts = ", ".join(f"{sum(own)} of {len(own)} at {n:,}" for n, own in found.items())
            yield judged(work, counts, np.concatenate([*found.values()]).mean() <= LIMIT)
    for size, effect in product((2, 6), (1.0, 1.5, 2.0)):
        yield Measurement(
            f"One ability, 3,000 students, and one passage of {size} items with an effect of {effect}",
            result=f"named in {sum(bool(named(_with_passage(size, effect, rng))) for _ in range(20))} of 20",
        )
    stems = pl.read_csv(SHARED / "data/czmatura/passages.csv").group_by("passage", maintain_order=True).all()
    for diagnose in (False, True):
        runs = named(real_exam("czmatura"), diagnose)
        work = f"czmatura's stems, {'with' if diagnose else 'without'} its Q-matrix"
        yield judged(work, "; ".join(map(", ".join, runs)), runs == stems["item"].to_list())


def named(exam: Exam, diagnose: bool = False) -> list[list[str]]:
    """What an ingest would name, with the Q-matrix or without."""
    patterns = pool(exam.responses, items=exam.qmatrix.items)
    skills = fit_posterior(patterns, exam.qmatrix).by_point if diagnose else None
    return undeclared_passages(Margins.of(patterns), fit_2pl(patterns), skills)


def _discrete(students: int, rng: np.random.Generator, is_simple: bool) -> Exam:
    items, structure = rng.choice([*KINDS, "mixed"]), rng.choice(STRUCTURES)
    truth = Design(students, 1, items, rng.integers(3, 7), structure, rng.choice([1, 1, 3])).truth(rng)
    if is_simple:  # two to eight items for each attribute alone
        alone = np.flatnonzero(truth.qmatrix.entries.sum(axis=1) == 1).repeat(rng.integers(1, 5))
        success = truth.success[[truth.item_steps.spans[truth.items[n]][0] for n in alone]]
        truth = Truth(QMatrix.of(truth.qmatrix.entries[alone]), truth.states, truth.shares, success)
    return Exam(simulate(truth, students, rng.integers(2**31)).responses, truth.qmatrix)


def _graded(students: int, rng: np.random.Generator, is_simple: bool) -> Exam:
    design = GradedDesign(
        students,
        1,
        skills=rng.integers(3, 6),
        correlation=rng.choice([0.3, 0.6, 0.85]),
        items=rng.choice(["additive", "all-of"]),
        guess=rng.choice([0, 0.2]),
        shape=rng.choice(["normal", "skewed", "two-humped"]),
        top_mark=rng.choice([1, 1, 3]),
        given=rng.choice([1, 1, 0.5]),
    )
    paper = design.exam(rng)
    exam = Exam(paper.sit(paper.abilities(students, rng), rng), paper.qmatrix)
    return _in_order(exam, np.flatnonzero(paper.qmatrix.entries.sum(axis=1) == 1)) if is_simple else exam


def _in_order(exam: Exam, order: np.ndarray) -> Exam:
    return Exam(exam.responses[:, order], exam.qmatrix.select([exam.qmatrix.items[n] for n in order]))


def _shuffled(exam: Exam, rng: np.random.Generator) -> Exam:
    return _in_order(exam, rng.permutation(len(exam.qmatrix.items)))


def _by_skill(exam: Exam, _: np.random.Generator) -> Exam:
    """Items go by their first skill, and those that need the same skills stand together."""
    return _in_order(exam, np.lexsort(~exam.qmatrix.entries.T[::-1]))


LAYOUTS = {"items shuffled": _shuffled, "each skill's items together": _by_skill, RUNS: _by_skill}


def _with_passage(size: int, effect: float, rng: np.random.Generator) -> Exam:
    logits = rng.normal(size=(3000, 1)) * rng.uniform(0.9, 2, 30) + rng.normal(size=30)
    logits[:, 10 : 10 + size] += effect * rng.normal(size=(3000, 1))
    return Exam(rng.random(logits.shape) < expit(logits), QMatrix.of(np.ones((30, 1))))
