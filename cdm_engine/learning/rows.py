"""The marginal likelihood of each row of a Q-matrix, and of every row one change away from it.

Given a student's other answers, the chance of passing a step is linear in that step's success
probabilities: π = w·p, with w the posterior that leaves the step out. So the likelihood of p is that of a
regression on w, with information Σ w w' / π(1 - π). Its normal approximation integrates against the prior
in model.py in closed form, so one fit scores all the neighbouring rows. Expected counts would be cheaper,
but they are biased towards the current row.
"""

from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.data.patterns import Patterns
from cdm_engine.kernel.averaging import posteriors
from cdm_engine.kernel.estep import ExpectedCounts
from cdm_engine.learning.model import item_prior, states_of
from cdm_engine.model.fit import Fit

WIDEST = 5  # attributes that a row may grow to. Set by judgement: each one doubles the row's parameters


class Neighbourhood(NamedTuple):
    """The rows that one step might have. The first is its current row."""

    rows: BoolArray  # (options, attributes)
    evidence: FloatArray  # (options,) log marginal likelihood, less the model's log-likelihood
    shape: NDArray[np.intp]  # (options,) the most probable component of the prior
    success: FloatArray  # (options, columns) posterior means, as coefficients of `design`
    design: BoolArray  # (columns, states)

    def option(self, number: int) -> tuple[BoolArray, int, FloatArray]:
        """One option's row, shape and success probability per state."""
        return self.rows[number], self.shape[number], self.success[number] @ self.design


def neighbourhoods(fit: Fit, counts: ExpectedCounts, sample: Patterns) -> Iterator[Neighbourhood]:
    """Yields one per step. The gradient uses the whole cohort's `counts`, and the information a `sample`."""
    pieces = posteriors(sample, fit.success, fit.shares)
    posterior = np.vstack([piece.clip(1e-12).astype(np.float32) for _, piece in pieces])
    outcomes, weights = sample.item_steps.outcomes(sample.answers).T, sample.weights.astype(np.float32)
    gradients = counts.right / fit.success - counts.wrong / (1 - fit.success)
    for row, success, outcome, gradient in zip(fit.required, fit.success, outcomes, gradients, strict=True):
        design, examples, rows, maps = _regression(bytes(row))
        own, reached = success[examples], slice(None) if outcome.min() >= 0 else outcome >= 0
        held = design.astype(np.float32) @ posterior[reached].T
        information = _information(held, own, outcome[reached], weights[reached])
        yield Neighbourhood(rows, *_evidence(information, design @ gradient, own, maps), design)


class _Regression(NamedTuple):
    """The regression that contains a row and all its neighbours."""

    design: BoolArray  # (columns, states): the row's combinations, and then those times each other attribute
    examples: IntArray  # (combinations,) a state that holds each
    rows: BoolArray  # (options, attributes)
    maps: dict[int, FloatArray]  # as from `_neighbours`


@lru_cache(maxsize=128)  # most rows stay from one fit to the next
def _regression(cells: bytes) -> _Regression:
    row = np.frombuffer(cells, bool)
    states, size = states_of(len(row)), int(row.sum())
    members = _combination(states[:, row]) == np.arange(2**size)[:, None]
    others = np.vstack([np.ones(len(states), bool), states.T[~row]])
    rows, maps = _neighbours(size, len(row))
    design, order = (others[:, None] & members).reshape(-1, len(states)), np.argsort(~row, kind="stable")
    return _Regression(design, members.argmax(axis=1), rows[:, np.argsort(order)], maps)


def _combination(held: BoolArray) -> IntArray:
    """Reads each row as a binary number, with the first column as its lowest bit."""
    return held @ (1 << np.arange(held.shape[1]))


def _information(
    held: NDArray[np.float32], success: FloatArray, outcome: NDArray[np.int8], weights: NDArray[np.float32]
) -> FloatArray:
    """The Fisher information, given each student's posterior mean of the design (columns, students)."""
    blocks = held.reshape(len(held) // len(success), len(success), len(outcome))
    without = np.column_stack([1 / (1 - success), 1 / success]).astype(np.float32).take(outcome, axis=1)
    own = blocks[0] * without
    passing, failing = np.array([success, 1 - success], np.float32) @ own
    blocks *= without * np.sqrt(weights / (passing * failing))
    return (held @ held.T).astype(float)


def _evidence(
    information: FloatArray, gradient: FloatArray, success: FloatArray, maps: dict[int, FloatArray]
) -> tuple[FloatArray, NDArray[np.intp], FloatArray]:
    """Integrates the normal likelihood against each option's prior, for its evidence, shape and mean."""
    current = np.r_[success, np.zeros(len(gradient) - len(success))]
    at_zero = -gradient @ current - current @ information @ current / 2
    gradient_at_zero, found = gradient + information @ current, []
    for size, to_design in maps.items():  # (options, columns, combinations)
        prior, each = item_prior(size), np.arange(len(to_design))
        precision = (to_design.mT @ information @ to_design)[:, None] + prior.precision
        linear = (gradient_at_zero @ to_design)[:, None] + prior.linear
        covariance = np.linalg.inv(precision).astype(float, copy=False)
        mean = (covariance @ linear[..., None])[..., 0]
        logs = prior.constant + (np.vecdot(mean, linear) - np.linalg.slogdet(precision)[1]) / 2
        logs -= _largest_violation(mean, covariance, *prior.covers) / 2
        shape = logs.argmax(axis=1)
        best = (to_design @ mean[each, shape][..., None])[..., 0]
        found.append((np.logaddexp.reduce(logs, axis=1) + at_zero, shape, best))
    evidence, shape, best = map(np.concatenate, zip(*found, strict=True))
    return evidence, shape, best


def _largest_violation(
    mean: FloatArray, covariance: FloatArray, lower: NDArray[np.intp], upper: NDArray[np.intp]
) -> FloatArray:
    """The largest squared z of a monotonicity violation: the constraint costs at least half of it."""
    variance = (
        covariance[..., lower, lower] + covariance[..., upper, upper] - 2 * covariance[..., lower, upper]
    )
    return np.asarray((np.maximum(mean[..., lower] - mean[..., upper], 0) ** 2 / variance).max(axis=-1))


@cache
def _neighbours(size: int, attributes: int) -> tuple[BoolArray, dict[int, FloatArray]]:
    """Lists the row of the first `size` attributes, and the rows with one swapped, added or dropped.

    Also returns, for the rows of each size, the matrices that turn a row's success probabilities into
    coefficients of the regression's design.
    """
    own, others = list(range(size)), range(size, attributes)
    fewer = [[k for k in own if k != dropped] for dropped in own]
    by_size = {
        size: [own, *([*kept, k] for kept, k in product(fewer, others))],
        size + 1: [[*own, k] for k in others if size < WIDEST],
        size - 1: [kept for kept in fewer if kept],
    }
    held = np.zeros((1 + len(others), 2**size, attributes), bool)
    held[..., :size] = np.arange(2**size)[:, None] >> np.arange(size) & 1
    held[1:, :, size:] = np.eye(len(others), dtype=bool)[:, None]

    def to_design(row: list[int]) -> FloatArray:
        blocks = np.eye(2 ** len(row))[_combination(held[..., row].reshape(-1, len(row)))]
        blocks[2**size :] -= np.tile(blocks[: 2**size], (len(others), 1))
        return blocks

    rows = [np.isin(range(attributes), row) for each in by_size.values() for row in each]
    return np.array(rows), {n: np.array(list(map(to_design, each))) for n, each in by_size.items() if each}
