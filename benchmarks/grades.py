"""How right equated grade boundaries and their errors are, also for students who do not follow the model.

The later paper keeps a third of the items, and its others are 0.6 logits harder. The true boundary is the
total that as many reach on it as reach the old boundary on the old paper, among 400,000 of the later year.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import expit

from benchmarks.harness import Measurement
from cdm_engine import Fit2PL, fit_2pl, pool
from cdm_engine.arrays import FloatArray
from cdm_engine.linking import Calibration, abilities_on_standard, link_cohorts
from cdm_engine.linking.equating import Equating, Form, ItemMarks, link_error

KINDS = ("one ability", "marks", "guessing", "three abilities", "discrete skills")
ITEMS, ANCHORS, HARDER = 36, 12, 0.6
NAMES = [f"q{n}" for n in range(ITEMS)]
BELOW = (0.15, 0.4, 0.7, 0.9)  # the shares of the earlier cohort under each boundary
SIZES = {1_000: 30, 20_000: 6}  # students a year, and pairs of years
GAPS = (0.0, 0.5)  # between the cohorts, in standard deviations
POPULATION = 400_000


@dataclass(frozen=True)
class Exam:
    kind: str
    seed: int

    def marks(self, students: int, gap: float, is_later: bool, rng: np.random.Generator) -> FloatArray:
        paper = np.random.default_rng(self.seed)
        slopes, difficulty = paper.uniform(0.8, 2, ITEMS), paper.normal(-0.3, 0.8, ITEMS)
        difficulty = difficulty + is_later * HARDER / slopes * (np.arange(ITEMS) >= ANCHORS)
        ability = rng.normal(size=(students, 1))
        if self.kind in ("three abilities", "discrete skills"):
            ability = (0.84 * ability + 0.54 * rng.normal(size=(students, 3)))[:, np.arange(ITEMS) % 3]
        ability = np.sign(ability + gap) if self.kind == "discrete skills" else ability + gap
        draws, logits = rng.random((students, ITEMS)), slopes * (ability - difficulty)
        if self.kind == "marks":  # Samejima's graded responses, out of 1 to 3
            return sum((draws < expit(logits - h)) * (np.arange(ITEMS) % 3 >= h) for h in range(3)).astype(
                float
            )
        floor = 0.2 * (self.kind == "guessing")
        return (draws < floor + (1 - floor) * expit(logits)).astype(float)


def measure(seed: int = 2500) -> Iterator[Measurement]:
    rng = np.random.default_rng(seed)
    for kind, (students, pairs) in product(KINDS, SIZES.items()):
        trials = [_trial(Exam(kind, seed + n), students, GAPS[n % 2], rng) for n in range(pairs)]
        misses, errors, is_within = np.hstack([each for each in trials if each is not None])
        result = (
            f"bias {misses.mean():+.2f}, RMSE {np.sqrt((misses**2).mean()):.2f} and stated error "
            f"{np.sqrt((errors**2).mean()):.2f} marks; covered {np.mean(abs(misses) <= 1.96 * errors):.0%}; "
            f"share within one mark's {int(is_within.sum())} of {len(misses)}"
        )
        yield Measurement(f"{kind}: {pairs} pairs of {students:,}", result=result)


def _trial(exam: Exam, students: int, gap: float, rng: np.random.Generator) -> FloatArray | None:
    """For each boundary: its miss, its stated error, and whether the share above it is within one mark's."""
    years = [exam.marks(students, later * gap, later, rng) for later in (False, True)]
    before, after = (Calibration(own, None, fit_2pl(own)) for own in (pool(x, items=NAMES) for x in years))
    link = link_cohorts(before, after, {name: name for name in NAMES[:ANCHORS]})
    if not link.scale:
        return None
    ability = abilities_on_standard(before, after, link)
    forms = _form(years[0], before.abilities), _form(years[1], ability)
    equating = Equating(*forms, ability.means[0], ability.deviations[0], link_error(before, after, link))
    stated = np.quantile(years[0].sum(axis=1), BELOW).round()
    found, errors = equating.boundaries(stated)
    old, new = (exam.marks(POPULATION, gap, later, rng).sum(axis=1).astype(int) for later in (False, True))
    wanted, shares = np.array([np.mean(old < each) for each in stated]), np.bincount(new) / POPULATION
    below, rounded = np.append(0, shares.cumsum()), found.round().astype(int)
    one_mark = np.maximum(shares[rounded - 1], shares[rounded])
    true = np.interp(wanted, below, np.arange(len(below)))
    return np.array([found - true, errors, abs(below[rounded] - wanted) <= one_mark])


def _form(marks: FloatArray, ability: Fit2PL) -> Form:
    tallies = (np.unique(column, return_counts=True) for column in marks.T)
    return Form(
        ability,
        {
            name: ItemMarks.of(*each, ability.categories[name])
            for name, each in zip(NAMES, tallies, strict=True)
        },
        np.ones((1, len(NAMES)), bool),
        np.ones(1),
    )
