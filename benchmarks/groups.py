"""How often groups' intervals cover the truth, and how often a group is told that it has changed.

A cohort has two regions of 2,000, eight districts of 500 and 48 further schools. All schools have 25
students, and in a survey those of the regions and districts are drawn afresh each year. A year later each
group has gained 0, 0.2 or 0.6 standard deviations. It then sits 15 anchors, each moved by chance, and 15 new
items that are 0.7 logits harder. A continuous student's true mastery lies above the cut that leaves the first
cohort's published share above it. Each rate is followed by its standard error over the cohorts.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from benchmarks.harness import Measurement
from benchmarks.linking import ANCHORS, HARDER
from benchmarks.students import CORRELATION, QMATRIX, Paper
from cdm_engine import fit_2pl, fit_posterior, pool
from cdm_engine.arrays import BoolArray, FloatArray, IntArray, weighted_quantiles
from cdm_engine.data.survey import Replicates, Sample, Sampling, Z
from cdm_engine.groups import disattenuated, group_mastery, group_means, level_shares
from cdm_engine.groups.changes import Figures, ability_errors, margins, mastery_errors
from cdm_engine.linking import Calibration, Link, abilities_on_standard, link_cohorts, on_standard

Design = Literal["simple", "clustered", "replicates"]
Tally = dict[str, list[tuple[int, int]]]  # per cohort: how many held, of how many

SIZES = np.repeat([2000, 500, 25], [2, 8, 48])
GROUP = np.repeat(np.arange(len(SIZES)), SIZES)  # each student's
SCHOOL = np.arange(len(GROUP)) // 25
MEMBERS = [np.flatnonzero(group == GROUP) for group in range(len(SIZES))]
MEANS = np.concatenate([[0.3, -0.3], np.linspace(-0.8, 0.8, 8), np.linspace(-1.2, 1.2, 48)])
GAINS = [0, 0.2], [0, 0, 0.2, 0.6] * 2, [0, 0, 0.2, 0.6] * 12  # they move on by one group with each repeat
SCHOOL_DEVIATIONS = {"simple": 0, "clustered": 0.4, "replicates": 0.25}  # of their means, within a stratum
ANCHOR_MOVES = 0.1  # a standard deviation, in logits
BOUNDARIES = [9, 15, 21, 27]  # of the grades
SHIFTS = np.linspace(-3.5, 3.5, 29)  # at which the grades' true shares are tabulated


class OneAbility(Paper):
    def abilities(self, students: int, gap: ArrayLike, rng: np.random.Generator) -> FloatArray:
        return np.asarray(gap + rng.normal(size=(students, 1)) * np.ones(3))


@dataclass(frozen=True, eq=False)
class Cohort:
    """Replicates come with strata of two schools, which differ in mean and weight, and a paired jackknife."""

    paper: Paper
    design: Design
    seed: int
    gains: FloatArray | None = None  # by group, in the second year

    @cached_property
    def expected(self) -> FloatArray:
        """(students,) each one's mean ability, but for their school's."""
        strata = np.random.default_rng(0).normal(0, 0.4 * (self.design == "replicates"), len(SCHOOL))
        return np.asarray((MEANS + (0 if self.gains is None else self.gains))[GROUP] + strata[SCHOOL // 2])

    @property
    def school_deviations(self) -> FloatArray:
        return np.asarray(SCHOOL_DEVIATIONS[self.design] * (SIZES > 25))

    @cached_property
    def means(self) -> FloatArray:
        effects = np.random.default_rng([self.seed, self.gains is None, 2]).normal(size=len(SCHOOL))
        return np.asarray(self.expected + self.school_deviations[GROUP] * effects[SCHOOL])

    @cached_property
    def sample(self) -> Sample:
        rows = np.arange(len(GROUP))
        if self.design == "simple":
            return Sample(rows, np.ones(len(rows)))
        weights = np.random.default_rng(1).lognormal(0, 0.3, len(rows))[SCHOOL // 2]
        weights /= weights.mean()
        replicates = Replicates.of_zones(weights, SCHOOL // 2 % 40, SCHOOL % 2 == 1)
        return Sample(rows, weights, SCHOOL, replicates if self.design == "replicates" else None)

    def groups(self, rows: IntArray) -> list[Sample]:
        return [self.sample._replace(rows=rows).take(each) for each in MEMBERS]

    def answers(self) -> FloatArray:
        if self.gains is None:
            return self.paper.answers(len(GROUP), self.seed, self.means[:, None])
        easier = HARDER + np.random.default_rng([self.seed, 1]).normal(0, ANCHOR_MOVES, len(HARDER))
        return self.paper.answers(len(GROUP), self.seed + 500, self.means[:, None], easier)

    def calibration(self) -> Calibration:
        rows, weights, clusters, replicates = self.sample
        patterns = pool(self.answers(), weights, items=QMATRIX.items)
        sampling = Sampling.of(patterns, weights, clusters, rows, replicates)
        has_skills = not isinstance(self.paper, OneAbility)
        posterior = fit_posterior(patterns, QMATRIX, sampling=sampling) if has_skills else None
        return Calibration(patterns, posterior, fit_2pl(patterns), sampling=sampling)

    def populations(self) -> Iterator[tuple[FloatArray, FloatArray]]:
        """Each group's mean abilities and their weights. They are of all the schools that it could draw."""
        nodes, weights = np.polynomial.hermite_e.hermegauss(7)
        for own, deviation in zip(MEMBERS, self.school_deviations, strict=True):
            shares = np.outer(self.sample.weights[own[::25]], weights).ravel()
            yield (self.expected[own[::25], None] + deviation * nodes).ravel(), shares / shares.sum()

    def true_mastery(self, cuts: FloatArray) -> FloatArray:
        return np.array([weights @ ndtr(means[:, None] - cuts) for means, weights in self.populations()])

    def true_cuts(self, mastery: FloatArray) -> FloatArray:
        if self.paper.kind == "discrete":
            return np.zeros(3)
        rng = np.random.default_rng([self.paper.seed, self.seed])
        abilities = self.paper.abilities(len(GROUP), self.means[:, None], rng)
        return weighted_quantiles(abilities.T, self.sample.weights, 1 - mastery)


def measure(seed: int = 9000, pairs: int = 12) -> Iterator[Measurement]:
    papers = {
        "discrete": Paper("discrete", seed),
        "graded": Paper("continuous", seed),
        "one ability": OneAbility("continuous", seed),
    }
    for (name, paper), design in product(papers.items(), get_args(Design)):
        tally: Tally = defaultdict(list)
        for repeat in range(10 * pairs):
            _levels(tally, Cohort(paper, design, seed + repeat))
        for repeat in range(pairs * (8 if isinstance(paper, OneAbility) else 1)):
            gains = np.concatenate([np.roll(each, repeat) for each in GAINS])
            _two_years(tally, *(Cohort(paper, design, seed + repeat, each) for each in (None, gains)))
        yield from (rate(f"{name}, {design}: {what}", each) for what, each in sorted(tally.items()))


def rate(title: str, counts: list[tuple[int, int]]) -> Measurement:
    held, cases = np.transpose(counts)
    share = held.sum() / cases.sum()
    error = np.std(held - share * cases, ddof=1) * np.sqrt(len(cases)) / cases.sum()
    return Measurement(title, result=f"{share:.1%} ({100 * error:.1f}) of {cases.sum():,}")


def _count(tally: Tally, what: str, holds: BoolArray, among: BoolArray | bool = True) -> None:
    """By the size of group. `holds` has a row for each."""
    for size in np.unique(SIZES[among]):
        own = holds[(size == SIZES) & among]
        tally[f"{what}, groups of {size:,}"].append((int(own.sum()), own.size))


def _grades(answers: FloatArray) -> IntArray:
    return np.digitize(answers.sum(axis=1), BOUNDARIES)


@cache
def _true_grades(paper: Paper) -> FloatArray:
    """(grades, shifts), from 40,000 students at each."""
    grades = (_grades(paper.answers(40_000, n, shift)) for n, shift in enumerate(SHIFTS))
    return np.transpose([np.bincount(each, minlength=len(BOUNDARIES) + 1) / len(each) for each in grades])


def _levels(tally: Tally, cohort: Cohort) -> None:
    grades, curves, covered = _grades(cohort.answers()), _true_grades(cohort.paper), []
    for group, (means, weights) in zip(cohort.groups(cohort.sample.rows), cohort.populations(), strict=True):
        _, low, high = level_shares(group, grades, len(curves))
        true = np.array([weights @ np.interp(means, SHIFTS, curve) for curve in curves])
        covered.append((low <= true) & (true <= high))
    _count(tally, "a grade's share covered", np.array(covered))


def _two_years(tally: Tally, first: Cohort, second: Cohort) -> None:
    before, own = first.calibration(), second.calibration()
    link = link_cohorts(before, own, ANCHORS)
    posterior = on_standard(before, own, link) if own.fit else None
    after = Calibration(own.patterns, posterior, abilities_on_standard(before, own, link))
    years = {first: before, second: after}
    gains = second.gains
    assert gains is not None
    changes = [_ability_changes(tally, years, link, gains), *_mastery_changes(tally, years, link)]
    is_told = np.any(
        [np.abs(change) > margins(error, np.array(len(changes))) for change, error in changes], 0
    )
    for gain in np.unique(gains):
        _count(tally, f"told of a change after a gain of {gain}", is_told, gains == gain)


def _parts(cohort: Cohort) -> FloatArray:
    return np.array([cohort.sample.weights[each].sum() for each in MEMBERS]) / len(GROUP)


def _ability_changes(
    tally: Tally, years: dict[Cohort, Calibration], link: Link, gains: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Discrete students have no true ability, so for them only a change of 0 is known."""
    sides = []
    for cohort, year in years.items():
        model, (rows, weights, *_) = year.abilities, cohort.sample
        theta = disattenuated(
            model.abilities(year.students.patterns)[0][:, None], weights, model.deviations[None] ** 2
        )
        means = np.array([group_means(each, np.tile(theta, 2)) for each in cohort.groups(rows)])
        sides.append(Figures(means[:, 0, 1], means[:, 1, 1], _parts(cohort)))
    assert link.scale is not None
    (before, after), first = sides, next(iter(years))
    errors = ability_errors(before, after, np.add(link.scale.sampling, link.scale.linking), link.scale.mean)
    within = 1 if isinstance(first.paper, OneAbility) else CORRELATION + (1 - CORRELATION) / 3
    true = gains / np.sqrt(within + np.cov(first.means, aweights=first.sample.weights))
    is_known = (gains == 0) | (first.paper.kind != "discrete")
    _count(
        tally, "change in ability covered", np.abs(after.value - before.value - true) < Z * errors, is_known
    )
    return after.value - before.value, errors


def _mastery_changes(
    tally: Tally, years: dict[Cohort, Calibration], link: Link
) -> Iterator[tuple[FloatArray, FloatArray]]:
    if not link.determined:
        return
    first, sides, truths, covered = next(iter(years)), [], [], []
    cuts = first.true_cuts(years[first].posterior.mastery)
    for cohort, year in years.items():
        patterns = year.students.patterns
        found = group_mastery(patterns, year.posterior, cohort.groups(patterns.index))
        value, low, high, error = np.transpose(
            [(*each.mastery, each.sampling_error) for each in found], (1, 2, 0)
        )
        truths.append(true := cohort.true_mastery(cuts).T)
        _count(tally, "mastery covered", ((low <= true) & (true <= high)).T)
        sides.append([Figures(*each, _parts(cohort)) for each in zip(value, error, strict=True)])
    for each, before, after, true in zip(link.attributes, *sides, truths[1] - truths[0], strict=True):
        assert each.estimate is not None
        errors = mastery_errors(before, after, each.estimate.variance, each.estimate.after)
        covered.append(np.abs(after.value - before.value - true) < Z * errors)
        yield after.value - before.value, errors
    _count(tally, "change in mastery covered", np.transpose(covered))
