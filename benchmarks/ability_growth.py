"""Growth in one ability against simulated truths:

    python -m benchmarks.ability_growth [COHORTS [SEED [DESIGN ...]]]

The items are those of `benchmarks.diagnosis.degrees`, so marks, guessing and several skills all depart from
the fitted model. With several skills, the true ability is their sum, weighted by the paper's slopes.
"""

import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from benchmarks.diagnosis.degrees import GradedDesign, GradedExam
from cdm_engine import fit_2pl, pool
from cdm_engine.arrays import FloatArray, IntArray
from cdm_engine.inference.intervals import CredibleInterval
from cdm_engine.linking import Calibration, Link, link_cohorts
from cdm_engine.transitions import MISSED, AbilityGrowth, Panel, Sitting, fit_ability_growth, one_ability

POPULATION = 100_000  # students, who fix the true standard deviation within 0.3%
ONE = GradedDesign(0, 1, 4, 1.0)  # 4 skills that are the same ability
GROUPS = 4  # equally likely; only the first stands still


@dataclass(frozen=True)
class Design:
    exam: GradedDesign = ONE
    students: int = 500
    sittings: int = 2
    scatter: float = 0.4  # the standard deviation of students' changes about their group's
    anchors: int = 1  # every so many items is one
    leavers: float = 0  # the share with the lowest totals, who sit only once
    schools: int = 0  # which differ in their growth, and whose students are weighted
    drift: float = 0  # the standard deviation of the anchors' moves, in logits; and one moves by 1.5


DESIGNS = {
    "plain": Design(),
    "class": Design(students=40),
    "large": Design(students=3000),
    "together": Design(scatter=0),
    "skewed": Design(replace(ONE, shape="skewed")),
    "two-humped": Design(replace(ONE, shape="two-humped")),
    "short": Design(replace(ONE, skills=2, alone=2), 350),
    "guessing": Design(replace(ONE, guess=0.2)),
    "skills": Design(replace(ONE, correlation=0.7)),
    "all-three": Design(replace(ONE, correlation=0.7, guess=0.2, shape="skewed"), 3000),
    "marks-passages": Design(replace(ONE, top_mark=3, passage=4, effect=0.8)),
    "booklets": Design(replace(ONE, given=0.5), 350, sittings=4),
    "few-anchors": Design(anchors=3),
    "leavers": Design(leavers=1 / 3),
    "schools": Design(students=1000, schools=40, anchors=2),
    "drift": Design(students=1000, anchors=2, drift=0.15),
    "large-drift": Design(students=4000, anchors=3, drift=0.15),
}


class Followed(NamedTuple):
    growth: AbilityGrowth
    abilities: FloatArray  # (sittings, students) the true ones, in the first sitting's standard deviations
    shifts: FloatArray  # (groups,) the true mean change from each sitting to the next
    groups: IntArray


def followed(design: Design, shift: float, seed: int) -> Followed:
    """A cohort whose mean rises by `shift`, screened and followed as `cogpath follow` does."""
    rng = np.random.default_rng(seed)
    exam, size = design.exam.exam(rng), design.students
    composite = exam.slopes.sum(axis=0) / exam.slopes.sum()
    unit = (exam.abilities(POPULATION, rng) @ composite).std()
    groups, schools = rng.integers(GROUPS, size=size), rng.integers(max(design.schools, 1), size=size)
    shifts = shift * (np.arange(GROUPS) > 0) * GROUPS / (GROUPS - 1)
    skills = [exam.abilities(size, rng)]
    for _ in range(design.sittings - 1):
        common = unit * shifts[groups] + 0.25 * bool(design.schools) * rng.standard_normal(size)[schools]
        skills.append(skills[-1] + common[:, None] + design.scatter * exam.abilities(size, rng))
    answers = [exam.sit(skills[0], rng), *(_moved(exam, design, rng).sit(each, rng) for each in skills[1:])]
    stays = np.nansum(answers[0], axis=1) >= np.quantile(np.nansum(answers[0], axis=1), design.leavers)
    weights = rng.lognormal(0, 0.5 * bool(design.schools), size)
    sittings, calibrations = [], []
    for t, marks in enumerate(answers):
        sat, items = stays | (t == 0), exam.qmatrix.items
        patterns = pool(marks[sat], weights[sat], items=items, passages=exam.passages)
        calibrations.append(own := Calibration(patterns, None, fit_2pl(patterns)))
        rows = np.where(sat, sat.cumsum() - 1, MISSED)
        sittings.append(Sitting(patterns, one_ability(items), rows, own.abilities.passages))
    names = {item: item for item in exam.qmatrix.items[:: design.anchors]}
    links = {(t, t + 1): link_cohorts(*pair, names) for t, pair in enumerate(pairwise(calibrations))}
    panel = Panel.of(sittings, ties(links), None, weights, schools if design.schools else None)
    drifted = sum(bool(each.has_drifted) for link in links.values() for each in link.anchors)
    return Followed(fit_ability_growth(panel, drifted), np.array(skills) @ composite / unit, shifts, groups)


def ties(links: dict[tuple[int, int], Link]) -> dict[tuple[int, str], tuple[int, str]]:
    return {(t, item): (s, item) for (s, t), link in links.items() for item in link.stable}


def _moved(exam: GradedExam, design: Design, rng: np.random.Generator) -> GradedExam:
    moves = design.drift * rng.standard_normal(exam.easiness.shape)
    moves[0] += 1.5 * bool(design.drift)
    return exam._replace(easiness=exam.easiness + moves)


def covers(found: CredibleInterval, truth: FloatArray | float) -> float:
    return float(np.mean((found.low <= truth) & (truth <= found.high)))


def judged(design: Design, shift: float, seed: int) -> dict[str, float]:
    """One group and one pair of sittings count, so that the cohorts' figures are independent."""
    growth, abilities, shifts, groups = followed(design, shift, seed)
    t, group = seed // 2 % (design.sittings - 1), seed // 2 % GROUPS
    students = np.flatnonzero(growth.has_answers[t : t + 2].all(axis=0))
    whole, each = growth.cohort.change(t, t + 1), growth.of_students(students, t, t + 1)
    own = growth.of_group(np.flatnonzero(groups == group)).change(t, t + 1)
    found = {
        "cohort": covers(whole, shift),
        "group": covers(own, shifts[group]),
        "student": covers(each, np.diff(abilities, axis=0)[t, students]),
        "converged": growth.converged,
        "standard error": float(whole.high - whole.low) / 3.92,
    }
    if shift:
        return found | {"bias": float(whole.estimate) - shift}
    found |= {"claimed": float(growth.cohort.change(0, -1).low > 0), "group claimed": float(own.low > 0)}
    return found | ({} if design.scatter else {"students claimed": float(np.mean(each.low > 0))})


def main(cohorts: int = 100, seed: int = 30_000, names: Sequence[str] = ()) -> None:
    """Every other cohort does not grow, and the rest rise by 0.4 at each sitting."""
    everything = []
    for name in names or DESIGNS:
        first, started = seed + cohorts * list(DESIGNS).index(name), time.process_time()
        found = [judged(DESIGNS[name], 0.4 * (own % 2), own) for own in range(first, first + cohorts)]
        print(name, _means(found), f"{time.process_time() - started:.0f} s", flush=True)
        everything += found
    print("all", _means(everything))


def _means(found: Sequence[dict[str, float]]) -> str:
    figures = dict.fromkeys(figure for each in found for figure in each)
    return " ".join(
        f"{name} {np.mean([each[name] for each in found if name in each]):.3f};" for name in figures
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:3]), names=sys.argv[3:])
