"""The evidence for each row of a Q-matrix, and for every row one change away from it.

Given a student's other answers, the chance of passing a step is linear in that step's success
probabilities: π = w·p, with w the posterior that leaves the step out. So the likelihood of p is that of a
regression on w, with information Σ w w' / π(1 - π). Taken as normal, it integrates against the prior in
shapes.py for any row at once. Expected counts would be cheaper, but they have already been bent towards the
row that the model has.
"""

from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.data.patterns import Patterns
from cdm_engine.kernel.averaging import posteriors
from cdm_engine.kernel.estep import Expectation
from cdm_engine.learning.model import Model
from cdm_engine.learning.shapes import combination_of, shapes

WIDEST = 5  # attributes: no row grows past this


class Options(NamedTuple):
    """The rows that one step might have. The first is the one that it has."""

    rows: BoolArray  # (options, attributes)
    evidence: FloatArray  # (options,) log marginal likelihood, less the model's log-likelihood
    shape: NDArray[np.intp]  # (options,) the likeliest
    success: FloatArray  # (options, columns) posterior means, as coefficients of `design`
    design: BoolArray  # (columns, states)

    def taken(self, option: int) -> tuple[BoolArray, int, FloatArray]:
        """Its row, its shape and its success per state."""
        return self.rows[option], self.shape[option], self.success[option] @ self.design


def row_options(model: Model, counts: Expectation, sample: Patterns) -> Iterator[Options]:
    """Per step. The slope comes from the cohort's `counts`, and the information from a `sample` of it."""
    pieces = posteriors(sample, model.success, model.shares)
    posterior = np.vstack([piece.clip(1e-12).astype(np.float32) for _, piece in pieces])
    outcomes, weights = sample.item_steps.outcomes(sample.answers).T, sample.weights.astype(np.float32)
    slopes = counts.right / model.success - counts.wrong / (1 - model.success)
    for row, groups, success, outcome, slope in zip(
        model.required, model.groups, model.success, outcomes, slopes, strict=True
    ):
        size, order = int(row.sum()), np.argsort(~row, kind="stable")
        members = groups == np.arange(2**size)[:, None]
        others = np.vstack([np.ones(len(groups), bool), model.states.T[~row]])
        design = (others[:, None] & members).reshape(-1, len(groups))
        own = success[members.argmax(axis=1)]
        reached = slice(None) if outcome.min() >= 0 else outcome >= 0
        held = design.astype(np.float32) @ posterior[reached].T
        information = _information(held, own, outcome[reached], weights[reached])
        rows, maps = _neighbours(size, len(row))
        found = _evidence(information, design @ slope, own, maps)
        yield Options(rows[:, np.argsort(order)], *found, design)


def _information(
    held: NDArray[np.float32], success: FloatArray, outcome: NDArray[np.int8], weights: NDArray[np.float32]
) -> FloatArray:
    """From each student's posterior of the design's columns, `held` (columns, students)."""
    blocks = held.reshape(len(held) // len(success), len(success), len(outcome))
    without = np.column_stack([1 / (1 - success), 1 / success]).astype(np.float32).take(outcome, axis=1)
    own = blocks[0] * without
    passing, failing = np.array([success, 1 - success], np.float32) @ own
    blocks *= without * np.sqrt(weights / (passing * failing))
    return (held @ held.T).astype(float)


def _evidence(
    information: FloatArray, slope: FloatArray, success: FloatArray, maps: dict[int, FloatArray]
) -> tuple[FloatArray, NDArray[np.intp], FloatArray]:
    here = np.r_[success, np.zeros(len(slope) - len(success))]
    at_zero = -slope @ here - here @ information @ here / 2
    rise, found = slope + information @ here, []
    for size, to_design in maps.items():  # (options, columns, combinations)
        prior, each = shapes(size), np.arange(len(to_design))
        precision = (to_design.mT @ information @ to_design)[:, None] + prior.precision
        pull, covariance = (
            (rise @ to_design)[:, None] + prior.pull,
            np.linalg.inv(precision).astype(float, copy=False),
        )
        mean = (covariance @ pull[..., None])[..., 0]
        logs = prior.constant + (np.vecdot(mean, pull) - np.linalg.slogdet(precision)[1]) / 2
        logs -= _worst_fall(mean, covariance, *prior.covers) / 2
        shape = logs.argmax(axis=1)
        best = (to_design @ mean[each, shape][..., None])[..., 0]
        found.append((np.logaddexp.reduce(logs, axis=1) + at_zero, shape, best))
    evidence, shape, best = map(np.concatenate, zip(*found, strict=True))
    return evidence, shape, best


def _worst_fall(
    mean: FloatArray, covariance: FloatArray, lower: NDArray[np.intp], upper: NDArray[np.intp]
) -> FloatArray:
    """The largest squared z of a success that falls with an attribute: the least that monotonicity costs."""
    variance = (
        covariance[..., lower, lower] + covariance[..., upper, upper] - 2 * covariance[..., lower, upper]
    )
    return np.asarray((np.maximum(mean[..., lower] - mean[..., upper], 0) ** 2 / variance).max(axis=-1))


@cache
def _neighbours(size: int, attributes: int) -> tuple[BoolArray, dict[int, FloatArray]]:
    """For the row of the first `size` attributes: itself, and the rows with one swapped, added or dropped.

    By their size, also the maps from each one's combinations to the design, whose columns are the row's
    combinations, and then those times each other attribute.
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
        blocks = np.eye(2 ** len(row))[combination_of(held[..., row].reshape(-1, len(row)))]
        blocks[2**size :] -= np.tile(blocks[: 2**size], (len(others), 1))
        return blocks

    rows = [np.isin(range(attributes), row) for each in by_size.values() for row in each]
    return np.array(rows), {n: np.array(list(map(to_design, each))) for n, each in by_size.items() if each}
