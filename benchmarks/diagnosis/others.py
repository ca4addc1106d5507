"""Groups and later years of graded students, against their true shares above the standard's cuts.

A group is a fifth of the standard's cohort. A later year keeps two thirds of the items, and has harder ones.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from benchmarks.diagnosis.degrees import GradedDesign, GradedExam
from benchmarks.diagnosis.designs import judged
from benchmarks.harness import FULL_COHORT, Measurement
from cdm_engine import fit_2pl, fit_posterior, pool
from cdm_engine.data.survey import Sample
from cdm_engine.groups import group_mastery
from cdm_engine.linking import Calibration, link_cohorts, on_standard

DESIGNS = (
    GradedDesign(500, 8, 3, 0.7),
    GradedDesign(2000, 4, 4, 0.5, "all-of", 0.2),
    GradedDesign(10_000, 2, 3, 0.6, guess=0.2),
    GradedDesign(10_000, 1, 4, 0.8, "all-of", top_mark=2),
    GradedDesign(10_000, 1, 7, 0.75, given=0.67),
    GradedDesign(10_000, 1, 3, 0.7, shape="skewed"),
    GradedDesign(10_000, 1, 3, 0.7, shape="two-humped"),
    GradedDesign(FULL_COHORT, 1, 3, 0.7),
)
GAPS = (-1, 0, 0.5, 1)  # in standard deviations, on every skill
HARDER = 0.5  # logits
LARGE = 10_000  # students


class Found(NamedTuple):
    """(skills,) of one group or year; or, stacked, of many."""

    error: np.ndarray  # in its share above the cuts
    covered: np.ndarray  # a group's share, or a year's change


def measure(seed: int, designs: tuple[GradedDesign, ...] = DESIGNS) -> Iterator[Measurement]:
    largest, covered = 0.0, []
    for design in designs:
        for kind, work in (("groups", _groups), ("later years", _years)):
            rows = [row for number in range(design.cohorts) for row in work(design, seed + number)]
            found = Found(*map(np.array, zip(*rows, strict=True)))
            error = np.abs(found.error).max()
            result = f"shares err by {np.abs(found.error).mean():.3f}, at most {error:.3f}"
            yield Measurement(f"{design}: {kind}", result=f"{result}; covered {found.covered.mean():.0%}")
            if design.shape == "normal":
                largest = max(largest, error * (design.students >= LARGE))
                covered += list(found.covered.ravel()) * (design.students <= LARGE and work is _years)
    yield judged("Error in a normal group's or year's share, at most 0.03", f"{largest:.3f}", largest <= 0.03)
    yield judged("Their changes covered, at least 92%", f"{np.mean(covered):.1%}", np.mean(covered) >= 0.92)


def _groups(design: GradedDesign, seed: int) -> Iterator[Found]:
    """The truth is among the students who sat, since its cohort's cuts are set among them too."""
    rng = np.random.default_rng([seed, design.students, design.skills])
    exam, is_inside = design.exam(rng), np.arange(design.students) % 5 == 0
    abilities = exam.abilities(design.students, rng) + (-1) ** seed * is_inside[:, None]
    patterns = pool(exam.sit(abilities, rng), items=exam.qmatrix.items)
    posterior = fit_posterior(patterns, exam.qmatrix, seed=seed)
    held = abilities > np.quantile(abilities, 1 - posterior.mastery, axis=0).diagonal()
    groups = [Sample(patterns.index[each], np.ones(each.sum())) for each in (is_inside, ~is_inside)]
    for found, members in zip(
        group_mastery(patterns, posterior, groups), (is_inside, ~is_inside), strict=True
    ):
        (share, low, high), true = found.mastery, held[members].mean(axis=0)
        yield Found(share - true, (low <= true) & (true <= high))


def _years(design: GradedDesign, seed: int) -> Iterator[Found]:
    rng = np.random.default_rng([seed, design.students, design.skills])
    exam = design.exam(rng)
    before = _calibrated(exam, exam.abilities(design.students, rng), rng)
    cuts, is_new = exam.cuts(before.posterior.mastery), np.arange(len(exam.qmatrix.items)) % 3 == 2
    paper = exam._replace(easiness=exam.easiness - HARDER * is_new[exam.steps.owners, None])
    anchors = {item: item for item in np.array(exam.qmatrix.items)[~is_new].tolist()}
    for gap in GAPS:
        after = _calibrated(paper, exam.abilities(design.students, rng) + gap, rng)
        link = link_cohorts(before, after, anchors)
        true = exam.shares_above(cuts - gap)
        changes = [each.estimate for each in link.attributes]
        low, high = np.transpose([(each.low, each.high) for each in changes])
        change = true - before.posterior.mastery
        yield Found(on_standard(before, after, link).mastery - true, (low <= change) & (change <= high))


def _calibrated(exam: GradedExam, abilities: np.ndarray, rng: np.random.Generator) -> Calibration:
    patterns = pool(exam.sit(abilities, rng), items=exam.qmatrix.items)
    return Calibration(patterns, fit_posterior(patterns, exam.qmatrix), fit_2pl(patterns))
