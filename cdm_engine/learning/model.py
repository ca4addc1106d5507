"""The model that the search fits to each Q-matrix it tries: G-DINA, at the mode of a simple posterior."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal

import numpy as np
from scipy.special import gammaln, softmax

from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.data.cohorts import pass_rates
from cdm_engine.data.patterns import Patterns
from cdm_engine.data.states import all_states
from cdm_engine.data.steps import ItemSteps
from cdm_engine.estimation.objective import Objective, Point, Term
from cdm_engine.estimation.optimiser import Descent
from cdm_engine.kernel.estep import Dependence, EStep, Expectation, expect
from cdm_engine.learning.shapes import LOOSE, SPREADS, shapes
from cdm_engine.model.parameterisation import Bounded
from cdm_engine.model.structure import FreeShares

SATURATED: Literal["GDINA"] = "GDINA"
EDGE = 1e-3  # no success probability is nearer to 0 or 1
HALF_STUDENT = 0.5  # passes and fails in every combination, as in Jeffreys's prior
STIFFNESS = 3.0  # against a fall in success, in units of the likelihood's own curvature
STRENGTHS = 2.0 ** np.arange(-2, 6)  # of the shares' prior, in students per state
COUPLING_SPREAD = 1.5  # of a term of the log-linear model, in logits
TOLERANCE, MOST_STEPS = 0.1, 150


@dataclass(frozen=True, eq=False)
class Model:
    required: BoolArray  # (steps, attributes)
    shape: IntArray  # (steps,)
    success: FloatArray  # (steps, states), for all the states
    shares: FloatArray  # (states,)
    expected: FloatArray  # (states,) the students that the shares' prior puts in each

    @classmethod
    def rough(cls, patterns: Patterns, required: BoolArray) -> "Model":
        """Success rises evenly around each step's pass rate, and attributes go together."""
        states = states_of(required.shape[1])
        held = required @ states.T.astype(float) / required.sum(axis=1, keepdims=True)
        rates = pass_rates(patterns.item_steps, [patterns])[:, None]
        success = rates + 2.4 * rates * (1 - rates) * (held - 0.5)
        shares = softmax((states - 0.5).sum(axis=1) ** 2 / states.shape[1])
        return cls(required, np.full(len(required), LOOSE), success, shares, shares * len(shares))

    @property
    def states(self) -> BoolArray:
        return states_of(self.required.shape[1])

    @cached_property
    def groups(self) -> IntArray:
        """(steps, states): the combination that each state holds of each step's attributes."""
        bits = self.required << (self.required.cumsum(axis=1) - 1).clip(0)
        return np.asarray(bits @ self.states.T.astype(int))

    def fitted(self, patterns: Patterns, progress: Callable[[], object]) -> "Model":
        sizes = 2 ** self.required.sum(axis=1)
        cells, states = self.groups + (np.cumsum(sizes) - sizes)[:, None], len(self.shares)
        start = np.bincount(cells.ravel(), self.success.ravel()) / np.bincount(cells.ravel())
        z = np.r_[np.arcsin(np.sqrt(start.clip(0.01, 0.99))), np.sqrt(self.shares)]
        objective = Objective(
            [Bounded(EDGE, 1 - EDGE), FreeShares(self.states)],
            [len(start), states],
            [
                Term(
                    EStep(patterns, cells, Dependence(self.states, self.required)),
                    len(start) + np.arange(states),
                )
            ],
            [_Prior(self)],
        )
        descent = Descent(objective, z, lambda _: progress(), TOLERANCE)
        descent.least_window = 4
        descent.advance(MOST_STEPS)
        values = descent.point.values
        return Model(self.required, self.shape, values[cells], values[len(start) :], self.expected)

    def expectation(self, patterns: Patterns) -> Expectation:
        return expect(patterns, self.success, self.shares)

    def effects(self, steps: ItemSteps) -> FloatArray:
        """(items, attributes): what holding each adds to the share of steps passed, on average."""
        passed = steps.per_item(steps.at_least(self.success)) / steps.counts[:, None]
        codes, bits = np.arange(len(self.shares)), 1 << np.arange(self.required.shape[1])[::-1]
        return np.column_stack(
            [(passed[:, codes | bit] - passed[:, codes & ~bit]) @ self.shares for bit in bits]
        )


@cache
def states_of(attributes: int) -> BoolArray:
    return all_states(attributes)


def share_prior(counts: Expectation) -> tuple[FloatArray, float]:
    """A Dirichlet prior around the log-linear model with a term per attribute and per pair of them.

    Returns its students per state, and the log probability under it of the expected students. That decides
    its strength. By Laplace's approximation it pays for the log-linear terms, and is repaid for what the
    expected students overstate: a state's information is its sum of squared posteriors.
    """
    students, squares = counts.students, counts.squares
    design, total = _pairwise(len(students).bit_length() - 1), students.sum()
    ridge = np.eye(design.shape[1]) / COUPLING_SPREAD**2
    terms = np.linalg.solve(
        design.T @ design + ridge, design.T @ np.log(students + total / len(students) / 20)
    )
    for _ in range(8):
        centre = softmax(design @ terms)
        centred = design - centre @ design
        curvature = total * (centred.T * centre) @ centred + ridge
        step = np.linalg.solve(curvature, students @ centred - ridge @ terms)
        terms += step / max(1, np.abs(step).max())
    priors = np.outer(STRENGTHS * len(students), centre) + 0.02
    sizes = priors.sum(axis=1)
    logs = (
        (gammaln(priors + students) - gammaln(priors)).sum(axis=1) + gammaln(sizes) - gammaln(sizes + total)
    )
    logs += np.log((priors + students) / (priors + squares)).sum(axis=1) / 2
    kept = sizes / (sizes + total)  # of what the students say about the terms, where states vary around them
    eigenvalues = np.linalg.eigvalsh(curvature - ridge) * COUPLING_SPREAD**2
    logs -= (np.log1p(np.outer(kept, eigenvalues)).sum(axis=1) + terms @ ridge @ terms) / 2
    return priors[logs.argmax()], float(logs.max())


@cache
def _pairwise(attributes: int) -> FloatArray:
    held, (first, second) = states_of(attributes) - 0.5, np.triu_indices(attributes, 1)
    return np.hstack([held, held[:, first] * held[:, second]])


class _Prior:
    """Minus the log prior, as a `Penalty`. A success that falls with an attribute is pushed back."""

    def __init__(self, model: Model) -> None:
        own = [
            (shapes(size), shape) for size, shape in zip(model.required.sum(axis=1), model.shape, strict=True)
        ]
        self.sizes = 2 ** model.required.sum(axis=1)
        self.firsts = np.cumsum(self.sizes) - self.sizes
        self.mean = np.concatenate([each.mean[shape] for each, shape in own])
        self.factor = np.vstack([each.factor[shape] for each, shape in own])
        self.precision = np.repeat(SPREADS[model.shape] ** -2, self.sizes)
        self.diagonal = self.precision - (self.factor**2).sum(axis=1)
        self.lower, self.upper = np.hstack(
            [each.covers + n for (each, _), n in zip(own, self.firsts, strict=True)]
        )
        self.expected, self.stiffness = model.expected, np.zeros(0)

    def add(self, loss: float, values: FloatArray, slope: FloatArray, curvature: FloatArray) -> float:
        n = len(self.mean)
        p, shares = values[:n], values[n:]
        if not len(self.stiffness):
            self.stiffness = STIFFNESS / (1 / (curvature[self.lower] + 50) + 1 / (curvature[self.upper] + 50))
        gap, fall, variance = p - self.mean, np.maximum(p[self.lower] - p[self.upper], 0), p * (1 - p)
        ends = np.add.reduceat(self.factor * gap[:, None], self.firsts).repeat(self.sizes, axis=0)
        pull, force = self.precision * gap - np.vecdot(self.factor, ends), self.stiffness * fall
        slope[:n] += pull + HALF_STUDENT * (2 * p - 1) / variance
        slope[:n] += np.bincount(self.lower, force, n) - np.bincount(self.upper, force, n)
        curvature[:n] += self.diagonal + 2 * HALF_STUDENT / variance
        slope[n:] -= self.expected / shares
        curvature[n:] += self.expected / shares**2
        logs = HALF_STUDENT * np.log(variance).sum() + self.expected @ np.log(shares)
        return float(loss + (gap @ pull + force @ fall) / 2 - logs)

    def tighten(self, point: Point, tolerance: float) -> bool:
        return False
