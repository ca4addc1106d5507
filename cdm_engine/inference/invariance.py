"""Whether items work alike for two sets of students, at equal state and equal ability: DIF and drift.

Each set gets its own tilt of the latent space, and two *moves* of every item, a shift and a slope:
    P(X = h) ∝ its old value × exp((b + s t) h),
where t is the item's log odds of full marks against none at a point, standardised. The shift b is a uniform
difference. The slope s is a non-uniform one (Swaminathan and Rogers, 1990), such as a leak that raises only
the guess. An item with marks also has a move for each step, in the log odds of that category against the one
below (differential step functioning; Penfield, 2007), as when one set is never given the top mark.

Students in one state still differ in ability, so a stronger set finds all items easier within states too, in
proportion to their discrimination. An item's gap is therefore its difference between the sets, less what the
other items' differences predict (generalised least squares). The ability model is treated in the same way.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self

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
# The parts of an item's level that go to the test of its slope, and to those of its steps if it has marks. By
# judgement, the shift's test takes the rest, since most differences are uniform.
SLOPE_SHARE, STEPS_SHARE = 0.1, 0.3
SUCCESS_PER_LOGIT = 0.8 * 0.2  # a size is the gap in success for a student whose chance is 0.8
FEWEST_SIMULATED = 8000  # students behind an information: a standard error then errs by about 1%
EDGE = 1e-9  # keeps a moved probability off 0 and 1
# Prior standard deviations in logits, by judgement; `python -m benchmarks linking` measures the result.
MOVE_SCALES = np.array([4.0, 0.25])  # of a shift, which only keeps it finite; and of a slope, which is rare
STEP_SCALE = 1.0  # of a step's move. A wider one would cost Wald's test its power when a category is empty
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
    step: int | None = None  # if it is one step's: `logits` is then in the odds against the category below

    @property
    def size(self) -> float:
        return SUCCESS_PER_LOGIT * abs(self.logits)

    @property
    def statistic(self) -> float:
        return (self.logits / self.error) ** 2

    @property
    def p_value(self) -> float:
        """With the weighted Bonferroni correction for the item's other tests."""
        return min(float(chdtrc(1, self.statistic)) / self.level_share, 1.0)

    def is_material(self, least_size: float, tests: int) -> bool:
        """Whether it is large enough, and significant at Bonferroni's level for so many tests."""
        return self.size > least_size and self.p_value < LEVEL / tests


class ScreenedItem(NamedTuple):
    differs: bool
    gap: Gap

    @classmethod
    def of(cls, gaps: Sequence[Gap], is_material: Callable[[Gap], bool]) -> Self:
        """With the most significant of an item's material gaps, or if none is material, with the first."""
        material = list(filter(is_material, gaps))
        return cls(bool(material), max(material, key=lambda gap: gap.statistic, default=gaps[0]))


class Moves(NamedTuple):
    of_items: FloatArray  # (2, items): the shifts and the slopes
    of_steps: FloatArray  # (steps,): each one's beyond its item's shift; 0 for a right/wrong item


@dataclass(frozen=True, eq=False)
class MovedItems:
    """A `Population`. Its coefficients are a tilt, and then the items' shifts, slopes and steps' moves."""

    tilt: Tilt

    @property
    def steps(self) -> ItemSteps:
        return self.tilt.students.patterns.item_steps

    @property
    def size(self) -> int:
        return self.tilt.size + int(self.to_moves.shape[1])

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

    @cached_property
    def to_moves(self) -> FloatArray:
        """Takes the coefficients after the tilt's to the flattened `Moves`.

        An item's steps' moves average 0, weighted by their information, so they are orthogonal to its shift.
        """
        steps, model = self.steps, self.tilt.model
        is_same = steps.owners[:, None] == steps.owners
        information = _step_covariances(steps, model.success, model.space.weights).sum(axis=1) + 1e-12
        centring = np.eye(len(steps)) - is_same * information / (is_same @ information)
        of_items = np.diag(np.repeat(MOVE_SCALES, len(steps.items)))
        return np.asarray(block_diag(of_items, STEP_SCALE * centring[:, steps.counts[steps.owners] > 1]))

    def split(self, z: FloatArray) -> tuple[FloatArray, Moves]:
        """The points' weights, and the moves."""
        of_items, of_steps = np.split(self.to_moves @ z[self.tilt.size :], [2 * len(self.steps.items)])
        return self.tilt.weights(z[: self.tilt.size]), Moves(of_items.reshape(2, -1), of_steps)

    def success(self, moves: Moves) -> FloatArray:
        shifts = np.einsum("mj,mjp->jp", moves.of_items, self.design)
        return shifted(self.steps, self.tilt.model.success, shifts, moves.of_steps)

    def at(self, z: FloatArray) -> tuple[float, FloatArray]:
        (weights, moves), steps, power = self.split(z), self.steps, self.tilt.students.power
        found = self.tilt.estep(success := self.success(moves), weights)
        residuals = found.right - found.reached * success
        for h in range(2, steps.counts.max() + 1):  # from those of passing a step, to those of reaching it
            rows = np.flatnonzero(steps.numbers == h)
            residuals[rows] += success[rows] * residuals[rows - 1]
        in_moves = np.append(np.vecdot(self.design, steps.per_item(residuals)), residuals.sum(axis=1))
        gradient = np.append(self.tilt.gradient(found.students, weights), power * in_moves @ self.to_moves)
        return power * found.log_likelihood, gradient

    def information(self, z: FloatArray) -> FloatArray:
        """Fisher's: the mean outer product of the scores of simulated students."""
        (weights, moves), steps, rng = self.split(z), self.steps, np.random.default_rng(0)
        success, patterns = self.success(moves), self.tilt.students.patterns
        points = rng.choice(len(weights), max(FEWEST_SIMULATED, 8 * self.size), p=weights)
        blocks = row_blocks(len(points), len(steps))
        answers = np.vstack([simulate_like(patterns, success.T[points[rows]], rng) for rows in blocks])
        drawn = pool_scores(patterns.items, answers, None, None, patterns.categories)
        features, at_least, t = self.tilt.model.space.features, steps.at_least(success), self.design[1]
        by_point = [features - (features @ weights)[:, None], t, t * steps.per_item(at_least), at_least]
        stacked, edges = np.vstack(by_point).T, np.cumsum([len(each) for each in by_point[:-1]])

        def scores(rows: slice, posterior: FloatArray) -> FloatArray:
            own, is_given = drawn.answers[rows], drawn.answers[rows] != MISSING
            in_tilt, mean_t, expected, reaching = np.hsplit(posterior @ stacked, edges)
            in_steps = (steps.attained(own) - reaching) * is_given[:, steps.owners]
            columns = [in_tilt, steps.per_item(in_steps.T).T, (own * mean_t - expected) * is_given, in_steps]
            return np.asarray(np.hstack(columns) * np.sqrt(drawn.weights[rows, None]))

        products = sum(each.T @ each for each in map_posteriors(scores, drawn, success, weights))
        to_all = block_diag(np.eye(self.tilt.size), self.to_moves)
        return np.asarray(to_all.T @ products @ to_all * self.tilt.students.effective_size / len(points))

    def rough_information(self, z: FloatArray) -> FloatArray:
        """The information if every student's point were seen."""
        (weights, moves), students, steps = self.split(z), self.tilt.students, self.steps
        success, answered = self.success(moves), students.power * students.patterns.answered
        of_items = answered * ((self.design**2 * _variances(steps, success)) @ weights)
        of_steps = answered[steps.owners, None] * _step_covariances(steps, success, weights)
        of_moves = self.to_moves.T @ block_diag(np.diag(of_items.ravel()), of_steps) @ self.to_moves
        return np.asarray(block_diag(self.tilt.complete_information(weights), of_moves))

    def item_gradients(self, z: FloatArray) -> FloatArray:
        """There are none: the moves take up the items' errors."""
        return np.zeros((0, self.size))


@dataclass(frozen=True, eq=False)
class ItemMoves:
    """The estimate of every item's moves, in one set of students."""

    tilt: Tilt

    @cached_property
    def found(self) -> Conditional[MovedItems]:
        return conditional(MovedItems(self.tilt))

    @property
    def moves(self) -> FloatArray:
        """The `Moves`, flattened."""
        return self.found.population.to_moves @ self.found.mode[self.tilt.size :]

    @cached_property
    def covariance(self) -> FloatArray:
        """That of the moves, with the mean inflation for clusters (Rao and Scott)."""
        patterns, sampling = self.tilt.students
        root = self.found.population.to_moves @ self.found.root[self.tilt.size :]
        if sampling.clusters is None:
            return np.asarray(root @ root.T)
        return np.asarray(
            root @ root.T * variance_inflation(sampling, patterns.weights, self._residuals()).mean()
        )

    def gaps(self, items: IntArray, own: FloatArray, errors: FloatArray) -> list[list[Gap]]:
        """Each item's gaps: its shift's, its slope's, and if it has marks, each step's.

        `own` has the parts of these items' shifts, slopes and steps' whole moves that are the item's own.
        """
        population = self.found.population
        (weights, moves), steps = population.split(self.found.mode), population.steps
        of_items, success = own[: 2 * len(items)].reshape(2, -1), population.success(moves)
        unmoved, rows = Moves(*map(np.copy, moves)), steps.rows(steps.items[j] for j in items)
        unmoved.of_items[:, items] -= of_items
        unmoved.of_steps[rows] -= own[2 * len(items) :] - np.repeat(of_items[0], steps.counts[items])
        at_least = steps.at_least(success)
        gains = (
            steps.per_item((at_least - steps.at_least(population.success(unmoved))) @ weights) / steps.counts
        )
        # The move in the log odds of all an item's cuts that changes its mean as much as a shift of 1 does
        by_cuts = steps.per_item(at_least * (1 - at_least)) @ weights
        to_logits = (_variances(steps, success) @ weights + 1e-12) / (by_cuts + 1e-12)
        shifts, slopes, of_steps = np.split(np.column_stack([own, errors]), [len(items), 2 * len(items)])
        by_item, gaps = np.split(of_steps, np.cumsum(steps.counts[items])[:-1]), []
        for j, shift, slope, by_step in zip(items, shifts, slopes, by_item, strict=True):
            gap, marks = partial(Gap, mean=float(gains[j])), by_step.tolist() * (len(by_step) > 1)
            rest = 1 - SLOPE_SHARE - STEPS_SHARE * bool(marks)
            gaps.append(
                [
                    gap(*(shift * to_logits[j]).tolist(), level_share=rest),
                    gap(*(slope * to_logits[j]).tolist(), level_share=SLOPE_SHARE),
                    *(gap(*x, level_share=STEPS_SHARE / len(marks), step=h) for h, x in enumerate(marks, 1)),
                ]
            )
        return gaps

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

    def screen(self, items: IntArray, least_size: float, comparisons: int = 1) -> list[ScreenedItem]:
        """Which of these items differ, at a significance level that so many `comparisons` share.

        The clearest is flagged first, since it distorts the others' gaps. A flag that later ones explain
        away is withdrawn for good.
        """
        (differences, sampled), n = self._differences(items), len(items)
        loadings, steps = self._loadings(items), self.second.tilt.students.patterns.item_steps
        common = np.kron(np.eye(2), loadings[:, :1])
        of_items, shifts = np.s_[: 2 * n], np.repeat(np.arange(n), steps.counts[items])
        variance = sampled[of_items, of_items] + np.kron(np.eye(2), loadings @ loadings.T)
        is_flagged, is_cleared = np.zeros((2, n), bool)
        while True:
            unexplained = np.tile(MISSPECIFICATION**2 + FLAGGED**2 * is_flagged, 2)
            own, statistics = _own_parts(variance + np.diag(unexplained), differences[of_items])
            # A step's whole move is its item's own shift, and its own move beyond that.
            contrasts = np.hstack([np.vstack([own, own[shifts]]), np.eye(len(sampled))[:, 2 * n :]])
            # What all items share cannot be seen, so a lone item's gap is all error.
            unseen = np.sum((contrasts[:, of_items] @ common) ** 2, axis=1)
            errors = np.sqrt(np.vecdot(contrasts @ sampled, contrasts) + unseen)
            found = [
                ScreenedItem.of(gaps, lambda gap: gap.is_material(least_size, n * comparisons))
                for gaps in self.second.gaps(items, contrasts @ differences, errors)
            ]
            differs = np.array([each.differs for each in found], bool)
            if (is_suspect := differs & ~is_flagged & ~is_cleared).any():
                is_flagged[np.argmax(np.where(is_suspect, statistics, -1))] = True
            elif (is_stale := is_flagged & ~differs).any():
                weakest = np.argmin(np.where(is_stale, statistics, np.inf))
                is_flagged[weakest], is_cleared[weakest] = False, True
            else:
                return list(map(ScreenedItem, is_flagged.tolist(), (each.gap for each in found)))

    def _differences(self, items: IntArray) -> tuple[FloatArray, FloatArray]:
        """The second set's moves of these items less the first's, and their sampling covariance."""
        first, second = self.first, self.second
        if isinstance(first, int):  # its items are as calibrated, within the error of so many students
            differences = second.moves
            covariance = second.covariance * (1 + second.tilt.students.patterns.n_students / first)
        else:
            differences, covariance = second.moves - first.moves, first.covariance + second.covariance
        steps, n = second.tilt.students.patterns.item_steps, len(self.discrimination)
        rows = np.array(steps.rows(steps.items[j] for j in items))
        places = np.concatenate([items, n + items, 2 * n + rows])
        return differences[places], covariance[np.ix_(places, places)]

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


def shifted(
    steps: ItemSteps, success: FloatArray, shifts: FloatArray, of_steps: FloatArray | None = None
) -> FloatArray:
    """The (steps, points) success after shifts of (items, points) or (items, 1), and moves of (steps,)."""
    logs = steps.numbers[:, None] * shifts[steps.owners]
    if of_steps is not None:
        logs += steps.accumulate(np.add, of_steps)[:, None]
    factors = np.insert(np.exp(logs.clip(-99, 99)), steps.firsts, 1, axis=0)  # for each category, from 0
    failed, passed = steps.per_step(steps.per_category(success) * factors)
    return np.asarray(passed / (failed + passed)).clip(EDGE, 1 - EDGE)


def _variances(steps: ItemSteps, success: FloatArray) -> FloatArray:
    """(items, points): the variance of an item's category at each point."""
    at_least = steps.at_least(success)
    return steps.squares(at_least) - steps.per_item(at_least) ** 2


def _step_covariances(steps: ItemSteps, success: FloatArray, weights: FloatArray) -> FloatArray:
    """(steps, steps): the mean covariance, within the points, of reaching two steps of one item."""
    at_least = steps.at_least(success)
    both = np.minimum.outer(at_least @ weights, at_least @ weights)
    return np.asarray((steps.owners[:, None] == steps.owners) * (both - (at_least * weights) @ at_least.T))
