"""Observed-score equating of two linked papers (Kolen and Brennan, 2014, chapter 6).

The ability model gives each paper's distribution of totals among the later cohort. Two totals are equivalent
if they have the same percentile rank there.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.data.categories import Categories
from cdm_engine.inference.conditional import conditional
from cdm_engine.inference.tilts import Tilt, influence
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.linking.anchors import Calibration
from cdm_engine.linking.results import Link
from cdm_engine.model.ability import Fit2PL, normal_shares
from cdm_engine.model.space import LINEAR_SCALE, QUADRATIC_SCALE

# The limits bound time and memory, and were set by judgement.
FINEST = 100  # parts of a mark that are told apart
MOST_TOTALS = 2000  # past so many, fractions of a mark are rounded more coarsely
LEAST_SHARE = 1e-9  # at any total, so that every percentile rank has one total
MOST_BOOKLETS = 100  # past so many sets of items given, a systematic sample stands for them
STEP = 0.1  # standard deviations: it spans several totals, whose shares are uneven


class ItemMarks(NamedTuple):
    marks: FloatArray  # (marks,)
    chances: FloatArray  # (marks, categories): of each mark, given the model's category

    @classmethod
    def of(cls, marks: FloatArray, students: FloatArray, categories: Categories) -> "ItemMarks":
        """Tabulates the students with each mark. NaN is for those not given the item."""
        is_seen = np.isfinite(marks) & (students > 0)
        values = np.append(marks[is_seen], categories.floors)  # for a category that nobody is in
        counts = np.append(students[is_seen], np.full(categories.n_steps + 1, LEAST_SHARE))
        within = counts[:, None] * (categories(values)[:, None] == np.arange(categories.n_steps + 1))
        return cls(values, within / within.sum(axis=0))


class Equated(NamedTuple):
    totals: FloatArray
    errors: FloatArray  # standard errors


@dataclass(frozen=True, eq=False)
class Form:
    """A paper, as a model of its total score."""

    ability: Fit2PL  # of every item that counts towards the total
    items: Mapping[str, ItemMarks]
    is_given: BoolArray  # (rows, items), in the order of `items`: booklets and electives leave some out
    students: FloatArray  # (rows,)

    @cached_property
    def unit(self) -> float:
        """The step between totals: the greatest common divisor of the marks."""
        parts = np.rint(FINEST * np.concatenate([each.marks for each in self.items.values()])).astype(int)
        span = sum(marks.max() - marks.min(initial=0) for marks, _ in self.items.values())
        coarse = min(10 ** np.ceil(np.log10(max(span, 1) / MOST_TOTALS)), 1)
        return float(max(np.gcd.reduce(parts) / FINEST, coarse))

    @property
    def totals(self) -> FloatArray:
        """All that the paper allows, rising."""
        lowest = sum(np.rint(marks.min(initial=0) / self.unit) for marks, _ in self.items.values())
        return np.asarray(self.unit * (lowest + np.arange(len(self._given_ability)))).round(6)

    @cached_property
    def _given_ability(self) -> FloatArray:
        """(totals, nodes): the chance of each total, over the sets of items that students were given."""
        packed, which = np.unique(np.packbits(self.is_given, axis=1), axis=0, return_inverse=True)
        shares = np.bincount(which, self.students) / self.students.sum()
        if len(shares) > MOST_BOOKLETS:
            drawn = np.searchsorted(shares.cumsum(), (np.arange(MOST_BOOKLETS) + 0.5) / MOST_BOOKLETS)
            shares = np.bincount(drawn, minlength=len(shares)) / MOST_BOOKLETS
        booklets = np.unpackbits(packed[shares > 0], axis=1, count=len(self.items))
        chances = sum(
            share * self._recursion(dict(zip(self.items, booklet, strict=True)))
            for share, booklet in zip(shares[shares > 0], booklets, strict=True)
        )
        return np.trim_zeros(np.asarray(chances), "b", axis=0)

    def _recursion(self, is_given: Mapping[str, bool]) -> FloatArray:
        """The recursion of Lord and Wingersky (1984). A passage is added at each value of its effect."""
        ability, chances = self.ability, np.ones((1, len(self.ability.nodes)))
        steps, testlets = ability.item_steps, ability.passages.on(ability.items)
        for members in testlets.members:
            nodes = testlets.at_nodes(steps, ability.success)
            chances = np.sum(
                [weight * self._added(chances, members, each, is_given) for weight, each in nodes], axis=0
            )
        alone = [n for n, item in enumerate(steps.items) if item not in ability.passages.of_item]
        return self._added(chances, alone, ability.success, is_given)

    def _added(
        self, chances: FloatArray, items: list[int], success: FloatArray, is_given: Mapping[str, bool]
    ) -> FloatArray:
        """The (totals, nodes) chances with these items too. One that was not given earns 0."""
        steps = self.ability.item_steps
        by_item = np.split(steps.per_category(success), np.cumsum(steps.counts + 1)[:-1])
        for item, categories in ((steps.items[n], by_item[n]) for n in items):
            marks, within = self.items[item]
            zero = -int(np.rint(marks.min(initial=0) / self.unit))
            gains = np.rint(marks / self.unit).astype(int) + zero
            before, chances = chances, np.zeros((len(chances) + gains.max(initial=zero), chances.shape[1]))
            for gain, chance in (
                zip(gains, within @ categories, strict=True) if is_given[item] else [(zero, 1)]
            ):
                chances[gain : gain + len(before)] += chance * before
        return chances

    def distribution(self, mean: float, deviation: float) -> tuple[FloatArray, FloatArray]:
        """The edges between totals, and the share below each. A total's students are spread evenly."""
        abilities = normal_shares(np.array([mean]), np.array([deviation]), self.ability.nodes)[0]
        below = np.append(0, np.cumsum(self._given_ability @ abilities + LEAST_SHARE))
        return np.append(self.totals, self.totals[-1] + self.unit) - self.unit / 2, below / below[-1]


@dataclass(frozen=True, eq=False)
class Equating:
    earlier: Form
    later: Form  # on the same ability scale
    mean: float  # of the later cohort's abilities
    deviation: float
    covariance: FloatArray  # (2, 2) of that mean, in deviations, and of the log deviation: see `link_error`

    def to_earlier(self, totals: FloatArray) -> Equated:
        """What totals on the later paper are worth on the earlier."""
        equated, errors = self._equated(totals, self.later, self.earlier)
        return Equated(equated.clip(*self.earlier.totals[[0, -1]]), errors)

    def boundaries(self, earlier: FloatArray) -> Equated:
        """The totals that the same shares of students reach on the later paper, unrounded."""
        edges, errors = self._equated(earlier - self.earlier.unit / 2, self.earlier, self.later)
        return Equated(np.minimum(edges + self.later.unit / 2, self.later.totals[-1]), errors)

    def _equated(self, totals: FloatArray, source: Form, target: Form) -> Equated:
        """The errors are by the delta method: a faulty link misplaces the students on the earlier paper."""

        def at(shift: float, stretch: float) -> FloatArray:
            moved = self.mean + shift * self.deviation, self.deviation * np.exp(stretch)
            (edges, below), (other_edges, other_below) = (
                form.distribution(*(moved if form is self.earlier else (self.mean, self.deviation)))
                for form in (source, target)
            )
            return np.asarray(np.interp(np.interp(totals, edges, below), other_below, other_edges))

        gradient = np.column_stack([at(*move) - at(*-move) for move in STEP * np.eye(2)]) / (2 * STEP)
        return Equated(at(0, 0), np.sqrt(np.vecdot(gradient @ self.covariance, gradient)))


def link_error(before: Calibration, after: Calibration, link: Link) -> FloatArray:
    """The covariance that `Equating` needs.

    Who happened to sit each year bears on the change between the cohorts, but not on how the papers compare.
    What does is the gap between a cohort as its anchors measure it, and as its whole paper does.
    """
    assert link.scale
    mean, deviation = link.scale.mean, link.scale.deviation
    earlier, linking = np.array([[1 / deviation, mean / deviation], [0, 1]]), np.diag([1 / deviation, 1])
    with single_threaded_blas():
        first, second = _gap_covariance(before, link.stable.values()), _gap_covariance(after, link.stable)
    return np.asarray(earlier @ first @ earlier.T + second + linking @ link.scale.linking @ linking)


def _gap_covariance(cohort: Calibration, anchors: Iterable[str]) -> FloatArray:
    """The sandwich covariance of the mean and the log deviation by the anchors, less those by all items."""
    model, students = cohort.abilities, cohort.students

    def of_moments(items: Iterable[str]) -> FloatArray:
        own = cohort.on(items)
        found = conditional(Tilt(model.on(own.patterns), own))
        derivatives = np.diag([LINEAR_SCALE, QUADRATIC_SCALE / 2])  # of those two figures in the two tilts
        return influence(found, derivatives)[own.patterns.index]

    return students.sampling.covariance(
        students.patterns.weights, of_moments(anchors) - of_moments(model.items)
    )
