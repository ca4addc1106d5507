"""Whether items work alike for two sets of students, at equal state and equal ability: DIF and drift.

Each set gets its own tilt of the latent space, and two *moves* of every item, a shift and a slope:
    P(X = h) ∝ its old value × exp((b + s t) h),
where t is the item's log odds of full marks against none at a point, standardised. The shift b is a uniform
difference. The slope s is a non-uniform one (Swaminathan and Rogers, 1990), such as a leak that raises only
the guess.

Students in one state still differ in ability, so a stronger set finds all items easier within states too, in
proportion to their discrimination. An item's gap is therefore its difference between the sets, less what the
other items' differences predict (generalised least squares). The ability model is treated in the same way.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.special import chdtrc

from cdm_engine.arrays import BoolArray, FloatArray, IntArray, ratio, row_blocks
from cdm_engine.data.coding import MISSING
from cdm_engine.data.patterns import pool_scores
from cdm_engine.data.steps import ItemSteps
from cdm_engine.inference.conditional import Conditional, conditional
from cdm_engine.inference.intervals import variance_inflation
from cdm_engine.inference.tilts import Tilt
from cdm_engine.kernel.averaging import map_posteriors
from cdm_engine.model.replicates import simulate_like

LEVEL = 0.05  # the chance of flagging any item when none differs, before the size is looked at
LEVEL_SHARES = np.array([0.9, 0.1])  # of the shift's test and the slope's: most differences are uniform
SUCCESS_PER_LOGIT = 0.8 * 0.2  # a size is the gap in success for a student whose chance is 0.8
FEWEST_SIMULATED = 8000  # students behind an information: a standard error then errs by about 1%
EDGE = 1e-9  # keeps a moved probability off 0 and 1
# Prior standard deviations in logits, by judgement; `python -m benchmarks linking` measures the result.
MOVE_SCALES = np.array([4.0, 0.25])  # of a shift, which only keeps it finite; and of a slope, which is rare
COMMON = 10.0  # of the difference that all items share, per unit of discrimination
BY_ATTRIBUTE = 0.3  # of the difference that the items of one attribute share, likewise
MISSPECIFICATION = 0.05  # no model is exact, so no item's difference is trusted further
FLAGGED = 100.0  # a flagged item's difference says nothing about the others'


class Gap(NamedTuple):
    """An item in the second set less the first: positive is easier."""

    logits: float  # in the odds of reaching each category
    error: float  # its standard error
    mean: float  # in success, over the second set's students; an item's steps count equally
    level_share: float = 1.0  # of the item's significance level, if the item has several tests

    @property
    def size(self) -> float:
        return SUCCESS_PER_LOGIT * abs(self.logits)

    @property
    def statistic(self) -> float:
        return (self.logits / self.error) ** 2

    @property
    def p_value(self) -> float:
        """With the weighted Bonferroni correction for the item's other test."""
        return min(float(chdtrc(1, self.statistic)) / self.level_share, 1.0)

    def is_material(self, least_size: float, items: int) -> bool:
        """Whether it is large enough, and significant at Bonferroni's level for so many items."""
        return self.size > least_size and self.p_value < LEVEL / items


class ScreenedItem(NamedTuple):
    differs: bool
    gap: Gap  # the larger of its material gaps; if neither is material, the shift's


@dataclass(frozen=True, eq=False)
class MovedItems:
    """A `Population` whose coefficients are a tilt, then every item's shift, and then every item's slope."""

    tilt: Tilt

    @property
    def steps(self) -> ItemSteps:
        return self.tilt.students.patterns.item_steps

    @property
    def size(self) -> int:
        return self.tilt.size + 2 * len(self.steps.items)

    @cached_property
    def design(self) -> FloatArray:
        """(2, items, points): 1 and t. Points count by their information, so the two are orthogonal."""
        model = self.tilt.model
        weights = _variances(self.steps, model.success) * model.space.weights
        weights /= weights.sum(axis=1, keepdims=True)
        easiness = self.steps.per_item(np.log(model.success)) - np.log1p(-model.success[self.steps.firsts])
        easiness -= np.vecdot(easiness, weights)[:, None]
        t = ratio(easiness, np.sqrt(np.vecdot(easiness**2, weights))[:, None] - 1e-9, 0)
        return np.array([np.ones_like(t), t])

    def split(self, z: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The points' weights, and the (2, items) shifts and slopes."""
        return self.tilt.weights(z[: self.tilt.size]), MOVE_SCALES[:, None] * z[self.tilt.size :].reshape(
            2, -1
        )

    def success(self, moves: FloatArray) -> FloatArray:
        return shifted(self.steps, self.tilt.model.success, np.einsum("mj,mjp->jp", moves, self.design))

    def at(self, z: FloatArray) -> tuple[float, FloatArray]:
        (weights, moves), steps, power = self.split(z), self.steps, self.tilt.students.power
        found = self.tilt.estep(success := self.success(moves), weights)
        residuals = steps.per_item(steps.to_gain(success) * (found.right - found.reached * success))
        in_moves = power * MOVE_SCALES[:, None] * np.vecdot(self.design, residuals)
        return power * found.log_likelihood, np.append(self.tilt.gradient(found.students, weights), in_moves)

    def information(self, z: FloatArray) -> FloatArray:
        """Fisher's: the mean outer product of the scores of simulated students."""
        (weights, moves), steps, rng = self.split(z), self.steps, np.random.default_rng(0)
        success, features, (patterns, _) = (
            self.success(moves),
            self.tilt.model.space.features,
            self.tilt.students,
        )
        points = rng.choice(len(weights), max(FEWEST_SIMULATED, 8 * self.size), p=weights)
        answers = np.vstack(
            [
                simulate_like(patterns, success.T[points[rows]], rng)
                for rows in row_blocks(len(points), len(steps))
            ]
        )
        drawn = pool_scores(patterns.items, answers, None, None, patterns.categories)
        design, means = MOVE_SCALES[:, None, None] * self.design, steps.per_item(steps.at_least(success))
        in_tilt, expected = features.T - features @ weights, design * means

        def scores(rows: slice, posterior: FloatArray) -> FloatArray:
            own = drawn.answers[rows]
            in_moves = (own * (posterior @ design.mT) - posterior @ expected.mT) * (own != MISSING)
            return np.asarray(
                np.hstack([posterior @ in_tilt, *in_moves]) * np.sqrt(drawn.weights[rows, None])
            )

        products = sum(each.T @ each for each in map_posteriors(scores, drawn, success, weights))
        return np.asarray(products * self.tilt.students.effective_size / len(points))

    def rough_information(self, z: FloatArray) -> FloatArray:
        """The information if every student's point were seen."""
        (weights, moves), students = self.split(z), self.tilt.students
        per_answer = (self.design**2 * _variances(self.steps, self.success(moves))) @ weights
        of_moves = MOVE_SCALES[:, None] ** 2 * students.power * students.patterns.answered * per_answer
        return np.asarray(block_diag(self.tilt.complete_information(weights), np.diag(of_moves.ravel())))

    def item_gradients(self, z: FloatArray) -> FloatArray:
        """There are none: the moves take up the items' errors."""
        return np.zeros((0, self.size))


@dataclass(frozen=True, eq=False)
class ItemMoves:
    """The estimate of every item's shift and slope, in one set of students."""

    tilt: Tilt

    @cached_property
    def found(self) -> Conditional[MovedItems]:
        return conditional(MovedItems(self.tilt))

    @property
    def moves(self) -> FloatArray:
        """(2, items)"""
        return self.found.population.split(self.found.mode)[1]

    @cached_property
    def covariance(self) -> FloatArray:
        """The covariance of the flattened moves, with the mean inflation for clusters (Rao and Scott)."""
        (patterns, sampling), first = self.tilt.students, self.tilt.size
        scales = np.repeat(MOVE_SCALES, len(patterns.items))
        covariance = np.asarray(np.outer(scales, scales) * self.found.covariance[first:, first:])
        if sampling.clusters is None:
            return covariance
        return np.asarray(
            covariance * variance_inflation(sampling, patterns.weights, self._residuals()).mean()
        )

    def gaps(self, items: IntArray, own: FloatArray, errors: FloatArray) -> list[list[Gap]]:
        """Each item's two gaps, from the (2, items) parts of its moves that are its own, and their errors."""
        population = self.found.population
        (weights, moves), steps = population.split(self.found.mode), population.steps
        unmoved, success = moves.copy(), population.success(moves)
        unmoved[:, items] -= own
        at_least = steps.at_least(success)
        gains = (
            steps.per_item((at_least - steps.at_least(population.success(unmoved))) @ weights) / steps.counts
        )
        # The move in the log odds of all an item's cuts that changes its mean as much as a shift of 1 does
        by_cuts = steps.per_item(at_least * (1 - at_least)) @ weights
        to_logits = ((_variances(steps, success) @ weights + 1e-12) / (by_cuts + 1e-12))[items]
        columns = np.broadcast_arrays(
            own * to_logits, errors * to_logits, gains[items], LEVEL_SHARES[:, None]
        )
        figures = np.transpose(columns).tolist()
        return [[Gap(*each) for each in item] for item in figures]

    def _residuals(self) -> FloatArray:
        """(rows, items): each answer less its posterior expectation: the score of the item's shift."""
        population, patterns = self.found.population, self.tilt.students.patterns
        weights, moves = population.split(self.found.mode)
        success = population.success(moves)
        means = population.steps.per_item(population.steps.at_least(success))

        def residuals(rows: slice, posterior: FloatArray) -> FloatArray:
            answers = patterns.answers[rows]
            return np.asarray((answers - posterior @ means.T) * (answers != MISSING))

        return np.vstack(
            list(map_posteriors(residuals, patterns, success, weights, self.tilt.model.testlets))
        )


@dataclass(frozen=True, eq=False)
class InvarianceTest:
    """Two sets of students under one model of the same items."""

    first: ItemMoves | int  # or how many students calibrated the model, if their answers are unknown
    second: ItemMoves
    discrimination: FloatArray  # (items,)
    required: BoolArray  # (items, attributes); the ability model has no attributes

    def screen(self, items: IntArray, least_size: float) -> list[ScreenedItem]:
        """Which of these items differ. The clearest is flagged first, since it distorts the others' gaps."""
        differences, sampled = self._differences(items)
        loadings = self._loadings(items)
        common = np.kron(np.eye(2), loadings[:, :1])
        variance = (
            sampled + np.kron(np.eye(2), loadings @ loadings.T) + MISSPECIFICATION**2 * np.eye(len(sampled))
        )
        is_flagged = np.zeros(len(items), bool)
        while True:
            contrasts, statistics = _own_parts(
                variance + np.diag(np.tile(FLAGGED**2 * is_flagged, 2)), differences
            )
            # What all items share cannot be seen, so a lone item's gap is all error.
            errors = np.sqrt(
                np.vecdot(contrasts @ sampled, contrasts) + np.sum((contrasts @ common) ** 2, axis=1)
            )
            pairs = self.second.gaps(items, (contrasts @ differences).reshape(2, -1), errors.reshape(2, -1))
            gaps = [
                max(pair, key=lambda gap: gap.size * gap.is_material(least_size, len(items)))
                for pair in pairs
            ]
            is_suspect = ~is_flagged & [gap.is_material(least_size, len(items)) for gap in gaps]
            if not is_suspect.any():
                return list(map(ScreenedItem, is_flagged.tolist(), gaps))
            is_flagged[np.argmax(statistics * is_suspect)] = True

    def _differences(self, items: IntArray) -> tuple[FloatArray, FloatArray]:
        """The second set's moves less the first's, flattened, and their sampling covariance."""
        first, second = self.first, self.second
        if isinstance(first, int):  # its items are as calibrated, within the error of so many students
            differences = second.moves
            covariance = second.covariance * (1 + second.tilt.students.patterns.n_students / first)
        else:
            differences, covariance = second.moves - first.moves, first.covariance + second.covariance
        places = np.append(items, items + len(self.discrimination))
        return differences.ravel()[places], covariance[np.ix_(places, places)]

    def _loadings(self, items: IntArray) -> FloatArray:
        """(items, causes): how far each unseen difference between the two sets moves each item."""
        parts = self.required / self.required.sum(axis=1, keepdims=True).clip(1)
        scales = np.column_stack([np.full(len(parts), COMMON), BY_ATTRIBUTE * parts])
        return np.asarray(self.discrimination[:, None] * scales)[items]


def _own_parts(variance: FloatArray, differences: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The contrasts that give each move less its prediction from other items, and each item's χ² on 2 df."""
    precision, places = np.linalg.inv(variance), np.arange(len(variance)).reshape(2, -1).T
    contrasts = np.linalg.solve(precision[places[:, :, None], places[:, None]], precision[places])
    statistics = np.vecdot(contrasts @ differences, precision[places] @ differences)
    return np.concatenate(contrasts.swapaxes(0, 1)), statistics


def shifted(steps: ItemSteps, success: FloatArray, shifts: FloatArray) -> FloatArray:
    """The (steps, points) success after these shifts, which are (items, points) or (items, 1)."""
    owners = np.repeat(np.arange(len(steps.items)), steps.counts + 1)
    categories = np.arange(len(owners)) - (steps.firsts + np.arange(len(steps.items)))[owners]
    factors = np.exp((categories[:, None] * shifts[owners]).clip(-99, 99))
    failed, passed = steps.per_step(steps.per_category(success) * factors)
    return np.asarray(passed / (failed + passed)).clip(EDGE, 1 - EDGE)


def _variances(steps: ItemSteps, success: FloatArray) -> FloatArray:
    """(items, points): the variance of an item's category at each point."""
    at_least = steps.at_least(success)
    return steps.squares(at_least) - steps.per_item(at_least) ** 2
