"""Whether items work alike for two sets of students, at equal state and equal ability: DIF and drift.

Each set gets its own tilt of the latent space, and its own shift b of every item:
P(X = h) ∝ its old value × exp(b h). For a right/wrong item, b is added to the log odds at every point.

Students in one state still differ in ability, so a stronger set finds all items easier within states too, in
proportion to their discrimination. An item's gap is therefore its difference in shift, less what the other
items' differences predict (generalised least squares). The ability model is treated in the same way.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import block_diag
from scipy.special import chdtrc

from cdm_engine.arrays import BoolArray, FloatArray, IntArray, forward_differences
from cdm_engine.data.coding import MISSING
from cdm_engine.data.steps import ItemSteps
from cdm_engine.inference.conditional import Conditional, conditional
from cdm_engine.inference.intervals import variance_inflation
from cdm_engine.inference.tilts import Tilt
from cdm_engine.kernel.averaging import map_posteriors

LEVEL = 0.05  # the chance of flagging any item when none differs, before the size is looked at
SUCCESS_PER_LOGIT = 0.8 * 0.2  # a size is the gap in success for a student whose chance is 0.8
EDGE = 1e-9  # keeps a shifted probability off 0 and 1
PURIFICATIONS = 3  # rounds of estimating again without the items that were flagged, as for Mantel-Haenszel
# Prior standard deviations, by judgement; `python -m benchmarks linking` measures the rates that they give.
SHIFT_SCALE = 4.0  # of a shift, in logits: it only keeps the shift finite
COMMON = 10.0  # of the difference that all items share, in logits per unit of discrimination
BY_ATTRIBUTE = 0.3  # of the difference that the items of one attribute share, likewise
MISSPECIFICATION = 0.05  # in logits: no model is exact, so no item's difference is trusted further
FLAGGED = 100.0  # in logits: a flagged item's difference says nothing about the others'


class Gap(NamedTuple):
    """An item in the second set less the first: positive is easier."""

    logits: float  # in the odds of reaching each category
    error: float  # its standard error
    mean: float  # in success, over the second set's students; an item's steps count equally

    @property
    def size(self) -> float:
        return SUCCESS_PER_LOGIT * abs(self.logits)

    @property
    def statistic(self) -> float:
        return (self.logits / self.error) ** 2

    @property
    def p_value(self) -> float:
        return float(chdtrc(1, self.statistic))

    def is_material(self, least_size: float, items: int) -> bool:
        """Whether it is large enough, and significant at Bonferroni's level for so many items."""
        return self.size > least_size and self.p_value < LEVEL / items


@dataclass(frozen=True, eq=False)
class ShiftedTilt:
    """A `Population` whose coefficients are a tilt's, and then each item's shift."""

    tilt: Tilt

    @property
    def steps(self) -> ItemSteps:
        return self.tilt.students.patterns.item_steps

    @property
    def size(self) -> int:
        return self.tilt.size + len(self.steps.items)

    def split(self, z: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The points' weights, and the items' shifts."""
        return self.tilt.weights(z[: self.tilt.size]), SHIFT_SCALE * z[self.tilt.size :]

    def success(self, shifts: FloatArray) -> FloatArray:
        return shifted(self.steps, self.tilt.model.success, shifts)

    def at(self, z: FloatArray) -> tuple[float, FloatArray]:
        (weights, shifts), steps, power = self.split(z), self.steps, self.tilt.students.power
        found = self.tilt.estep(success := self.success(shifts), weights)
        expected = found.reached[steps.firsts] * steps.per_item(steps.at_least(success))
        in_shifts = power * SHIFT_SCALE * (steps.per_item(found.right) - expected).sum(axis=1)
        return power * found.log_likelihood, np.append(self.tilt.gradient(found.students, weights), in_shifts)

    def information(self, z: FloatArray) -> FloatArray:
        return -forward_differences(lambda near: self.at(near)[1], z)

    def rough_information(self, z: FloatArray) -> FloatArray:
        """What it would be if every student's point were seen."""
        (weights, shifts), students, features = (
            self.split(z),
            self.tilt.students,
            self.tilt.model.space.features,
        )
        centred = features - (features @ weights)[:, None]
        of_shifts = (
            SHIFT_SCALE**2
            * students.patterns.answered
            * (_variances(self.steps, self.success(shifts)) @ weights)
        )
        return np.asarray(
            block_diag(
                students.effective_size * (centred * weights) @ centred.T, np.diag(students.power * of_shifts)
            )
        )

    def item_gradients(self, z: FloatArray) -> FloatArray:
        """There are none: the shifts take up the items' errors."""
        return np.zeros((0, self.size))


@dataclass(frozen=True, eq=False)
class ItemShifts:
    """Every item's shift, in one set of students."""

    tilt: Tilt

    @cached_property
    def found(self) -> Conditional[ShiftedTilt]:
        return conditional(ShiftedTilt(self.tilt))

    @property
    def shifts(self) -> FloatArray:
        return self.found.population.split(self.found.mode)[1]

    @cached_property
    def covariance(self) -> FloatArray:
        """The covariance of the shifts, with the items' mean inflation for clusters (Rao and Scott)."""
        (patterns, sampling), first = self.tilt.students, self.tilt.size
        covariance = SHIFT_SCALE**2 * self.found.covariance[first:, first:]
        if sampling.clusters is None:
            return covariance
        return covariance * float(variance_inflation(sampling, patterns.weights, self._residuals()).mean())

    def without(self, is_left_out: BoolArray) -> Self:
        """The same students, as if they had not been given these items."""
        students = self.tilt.students
        answers = np.asfortranarray(np.where(is_left_out, np.int8(MISSING), students.patterns.answers))
        students = students._replace(patterns=replace(students.patterns, answers=answers))
        return replace(self, tilt=Tilt(self.tilt.model, students))

    def gaps(self, items: IntArray, differences: FloatArray, errors: FloatArray) -> list[Gap]:
        """The gaps of these items, from the part of each one's shift that is its own, and its error."""
        population = self.found.population
        (weights, shifts), steps = population.split(self.found.mode), population.steps
        unmoved, success = shifts.copy(), population.success(shifts)
        unmoved[items] -= differences
        at_least = steps.at_least(success)
        means = (
            steps.per_item((at_least - steps.at_least(population.success(unmoved))) @ weights) / steps.counts
        )
        # The move in the log odds of all an item's cuts that changes its mean as much as a shift of 1 does
        by_cuts = steps.per_item(at_least * (1 - at_least)) @ weights
        logits = ((_variances(steps, success) @ weights + 1e-12) / (by_cuts + 1e-12))[items]
        return [
            Gap(*row) for row in np.transpose([differences * logits, errors * logits, means[items]]).tolist()
        ]

    def _residuals(self) -> FloatArray:
        """(rows, items): each answer less its posterior expectation, which is the score of the item's shift."""
        population, patterns = self.found.population, self.tilt.students.patterns
        weights, shifts = population.split(self.found.mode)
        success = population.success(shifts)
        means = population.steps.per_item(population.steps.at_least(success))

        def residuals(rows: slice, posterior: FloatArray) -> FloatArray:
            answers = patterns.answers[rows]
            return np.asarray((answers - posterior @ means.T) * (answers != MISSING))

        return np.vstack(list(map_posteriors(residuals, patterns, success, weights)))


@dataclass(frozen=True, eq=False)
class Screening:
    """Two sets of students under one model of the same items."""

    first: ItemShifts | int  # or how many students calibrated the model, if their answers are unknown
    second: ItemShifts
    discrimination: FloatArray  # (items,)
    required: BoolArray  # (items, attributes); the ability model has no attributes
    least_size: float

    def screen(self, items: IntArray, rounds: int = PURIFICATIONS) -> dict[int, tuple[bool, Gap]]:
        """Whether each of these items differs, and its gap.

        A shift describes only a uniform change. Any other, such as a leak that raises only the guess, distorts
        the tilt, and so the shifts of the items that share an attribute. Where such items are flagged
        together, the clearest is left out, and the others are estimated again (purification).
        """
        flagged, gaps = self._flag(items)
        found = {item: (item in flagged, gap) for item, gap in zip(items.tolist(), gaps, strict=True)}
        shares_attribute = self.required[flagged] @ self.required[flagged].T
        is_clearest = ~np.tril(shares_attribute, -1).any(axis=1)
        if is_clearest.all() or not rounds:
            return found
        is_left_out = np.isin(np.arange(len(self.required)), np.compress(is_clearest, flagged))
        first = self.first if isinstance(self.first, int) else self.first.without(is_left_out)
        purified = replace(self, first=first, second=self.second.without(is_left_out))
        return found | purified.screen(items[~is_left_out[items]], rounds - 1)

    def _flag(self, items: IntArray) -> tuple[list[int], list[Gap]]:
        """The items that differ, the clearest first, since it distorts the others' gaps; and all the gaps."""
        differences, sampled = self._differences(items)
        loadings = self._loadings(items)
        variance = sampled + loadings @ loadings.T + MISSPECIFICATION**2 * np.eye(len(items))
        flagged: list[int] = []
        while True:
            precision = np.linalg.inv(variance)
            contrasts = precision / np.diag(precision)[:, None]
            own, common = contrasts @ differences, contrasts @ loadings[:, 0]  # a lone item's is all common
            gaps = self.second.gaps(
                items, own, np.sqrt(np.vecdot(contrasts @ sampled, contrasts) + common**2)
            )
            suspects = [
                j
                for j, gap in enumerate(gaps)
                if j not in flagged and gap.is_material(self.least_size, len(gaps))
            ]
            if not suspects:
                return items[flagged].tolist(), gaps
            flagged.append(clearest := max(suspects, key=lambda j: own[j] ** 2 * precision[j, j]))
            variance[clearest, clearest] += FLAGGED**2

    def _differences(self, items: IntArray) -> tuple[FloatArray, FloatArray]:
        """The second set's shifts less the first's, and their sampling covariance."""
        first, second = self.first, self.second
        if isinstance(first, int):  # its items are as calibrated, within the error of so many students
            differences = second.shifts
            covariance = second.covariance * (1 + second.tilt.students.patterns.n_students / first)
        else:
            differences, covariance = second.shifts - first.shifts, first.covariance + second.covariance
        return differences[items], covariance[np.ix_(items, items)]

    def _loadings(self, items: IntArray) -> FloatArray:
        """(items, causes): how far each unseen difference between the two sets moves each item."""
        parts = self.required / self.required.sum(axis=1, keepdims=True).clip(1)
        scales = np.column_stack([np.full(len(parts), COMMON), BY_ATTRIBUTE * parts])
        return np.asarray(self.discrimination[:, None] * scales)[items]


def shifted(steps: ItemSteps, success: FloatArray, shifts: FloatArray) -> FloatArray:
    """The (steps, points) success, after a shift b of each item."""
    logarithms = np.concatenate([b * np.arange(m + 1) for b, m in zip(shifts, steps.counts, strict=True)])
    failed, passed = steps.per_step(steps.per_category(success) * np.exp(logarithms.clip(-99, 99))[:, None])
    return np.asarray(passed / (failed + passed)).clip(EDGE, 1 - EDGE)


def _variances(steps: ItemSteps, success: FloatArray) -> FloatArray:
    """(items, points): the variance of an item's category at each point."""
    at_least = steps.at_least(success)
    return steps.squares(at_least) - steps.per_item(at_least) ** 2
