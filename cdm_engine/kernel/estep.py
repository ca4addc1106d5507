"""The E-step of any latent class model, on the C kernel."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.data.passages import INDEPENDENT, Testlets
from cdm_engine.data.patterns import Patterns
from cdm_engine.data.states import all_states
from cdm_engine.kernel.elimination import Elimination, eliminate
from cdm_engine.kernel.layout import Piece, layout_of
from cdm_engine.kernel.sweep import Goal, Slots, UnderflowError, sweep
from cdm_engine.kernel.threads import parallel_map


@dataclass(frozen=True)
class ExpectedCounts:
    log_likelihood: float
    wrong: FloatArray  # expected students who failed the step, shaped as the success probabilities
    right: FloatArray  # those who passed it
    students: FloatArray  # (states,) the weighted sum of posteriors
    squares: FloatArray  # (states,) the weighted sum of squared posteriors, unless they were spared
    in_effects: FloatArray  # (2, passages): the gradient in each one's σ, and a rough curvature

    @property
    def reached(self) -> FloatArray:
        return self.wrong + self.right


class Dependence(NamedTuple):
    """A promise that a step's cell is the same in states that agree on the attributes it requires."""

    states: BoolArray  # (states, attributes)
    required: BoolArray  # (steps, attributes)


class EStep:
    """The E-step of one model on one cohort. A cell is a success probability that some states share."""

    def __init__(
        self,
        patterns: Patterns,
        cells: IntArray,
        dependence: Dependence | None = None,
        testlets: Testlets = INDEPENDENT,
        has_squares: bool = True,
    ) -> None:
        """`cells` is (steps, states). With a `dependence`, the kernel can sum attributes out early."""
        self.patterns, self.cells, self.testlets, self.has_squares = patterns, cells, testlets, has_squares
        self._arrange(dependence, is_long=False)

    def __call__(
        self, probabilities: FloatArray, shares: FloatArray, effects: FloatArray | None = None
    ) -> ExpectedCounts:
        """Returns the expected counts by cell, given each cell's success. `effects` replace the testlets'."""
        effects = self.testlets.effects if effects is None else effects
        try:
            return self._sweep(probabilities, shares, effects)
        except UnderflowError:
            self._arrange(None, is_long=True)
            return self._sweep(probabilities, shares, effects)

    def by_row(self, probabilities: FloatArray, shares: FloatArray) -> FloatArray:
        """(rows,) log-likelihoods. The shares need not add up to 1."""
        slots, effects = self._slots, self.testlets.effects
        model = slots.filled(slots.mixing.centred(probabilities, effects), effects, shares)
        logs = np.empty(len(self.patterns.weights))
        try:
            found = [sweep(Goal.MARGINALS, piece, model, np.zeros(0)).by_row for piece in self._pieces]
        except UnderflowError:
            self._arrange(None, is_long=True)
            return self.by_row(probabilities, shares)
        logs[self._order] = np.concatenate(found)
        return logs

    def _arrange(self, dependence: Dependence | None, is_long: bool) -> None:
        steps, n_states = self.patterns.item_steps, self.cells.shape[1]
        elimination = Elimination.none(len(steps.items), n_states)
        positions: IntArray = np.arange(n_states)
        if dependence:
            required = steps.per_item(dependence.required) > 0
            for members in self.testlets.members:  # a passage is taken whole
                required[members] = required[members].any(axis=0)
            elimination, positions = eliminate(dependence.states, required)
        stages, self._pieces, self._order = layout_of(
            self.patterns, elimination, None, is_long, self.testlets
        )
        self._slots = Slots.of(self.cells, positions, steps, stages, self.testlets)

    def _sweep(self, probabilities: FloatArray, shares: FloatArray, effects: FloatArray) -> ExpectedCounts:
        slots, centred = self._slots, self._slots.mixing.centred(probabilities, effects)
        model = slots.filled(centred, effects, shares)

        def count(piece: Piece) -> tuple[float, FloatArray, FloatArray]:
            counts = slots.no_counts()
            swept = sweep(Goal.COUNTS, piece, model, counts, self.has_squares)
            return swept.log_likelihood, counts, swept.totals

        results = parallel_map(count, self._pieces)
        log_likelihood, counts, totals = next(results)
        for more_likelihood, more_counts, more_totals in results:
            log_likelihood += more_likelihood
            counts += more_counts
            totals += more_totals
        in_slots, residuals = counts[: 2 * len(slots.cells)].reshape(2, -1), counts[2 * len(slots.cells) :]
        by_cell = np.array([np.bincount(slots.cells, each, len(probabilities)) for each in in_slots], float)
        in_effects = np.zeros((2, 0))
        if len(effects):
            in_effects = slots.mixing.averaged(by_cell, residuals, probabilities, centred, effects)
        (wrong, right), by_state = by_cell, totals.take(slots.positions, axis=1)
        return ExpectedCounts(log_likelihood, wrong, right, by_state[0], by_state[1:].ravel(), in_effects)


def expect(
    patterns: Patterns, success: FloatArray, shares: FloatArray, testlets: Testlets = INDEPENDENT
) -> ExpectedCounts:
    """One E-step, for `success` of shape (steps, states): the chance of passing a step once reached."""
    check_shape(patterns, success, shares)
    return _by_state(EStep(patterns, own_cells(success), None, testlets), success, shares)


def lumped(
    patterns: Patterns, like: NDArray[Any], testlets: Testlets = INDEPENDENT
) -> Callable[[FloatArray, FloatArray], ExpectedCounts]:
    """A quicker `expect`, for models whose items tell apart no more states than those of `like` do.

    The passes and failures of states that an item treats alike are all counted at one of them.
    """
    steps, n_states = patterns.item_steps, like.shape[1]
    cells, digits = own_cells(like), n_states.bit_length() - 1
    if n_states != 2**digits or not digits:
        return partial(_by_state, EStep(patterns, cells, None, testlets))
    # The binary digits of a state's number serve as its attributes, whatever the states are.
    halves = (like.reshape(len(like), 2**digit, 2, -1) for digit in range(digits))
    varies = np.column_stack([(each[:, :, 0] != each[:, :, 1]).any(axis=(1, 2)) for each in halves])
    required = (steps.per_item(varies) > 0)[steps.owners]
    cells &= ~(~required @ 2 ** np.arange(digits)[::-1])[:, None]
    return partial(_by_state, EStep(patterns, cells, Dependence(all_states(digits), required), testlets))


def _by_state(estep: EStep, success: FloatArray, shares: FloatArray) -> ExpectedCounts:
    found, shape = estep(np.asarray(success, dtype=float).ravel(), shares), estep.cells.shape
    return replace(found, wrong=found.wrong.reshape(shape), right=found.right.reshape(shape))


def check_shape(patterns: Patterns, success: FloatArray, shares: FloatArray) -> None:
    steps, states = len(patterns.item_steps), len(shares)
    if np.shape(success) != (steps, states):
        raise ValueError(f"Expected success probabilities for {steps} steps and {states} states.")


def own_cells(success: NDArray[Any]) -> IntArray:
    """Gives each step and state a cell of its own."""
    return np.arange(np.size(success)).reshape(np.shape(success))
