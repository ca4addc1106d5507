"""The model that the search fits to each Q-matrix: G-DINA (de la Torre, 2011) at a posterior mode.

The parameterisation, the E-step and the optimiser are those of `fit`. This module adds only the priors, as a
penalty. It cannot use the priors of `fit_posterior`: those are hierarchical and have to be sampled, whereas
a search makes hundreds of fits, and at each needs the marginal likelihood of every neighbouring row. Only a
conjugate prior gives that in closed form.

Items. A combination of a step's attributes has success = guess (1 - h) + top h + e. The height h follows one
of a few shapes, and guess, top and e are normal, so the prior is a mixture of multivariate normals. Every
shape gives each attribute a real effect, which lets the answers count against a 1 in the Q-matrix.

States. The shares have a Dirichlet prior around a log-linear model, both fitted by empirical Bayes.

The constants were set by judgement. docs/methods.md#proposals-and-blueprints measures the search as a whole.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from scipy.special import gammaln, softmax

from cdm_engine.arrays import BoolArray, FloatArray, IntArray, numbered
from cdm_engine.data.cohorts import pass_rates
from cdm_engine.data.patterns import Patterns
from cdm_engine.data.qmatrix import QMatrix
from cdm_engine.data.states import all_states
from cdm_engine.estimation.objective import Point
from cdm_engine.estimation.problem import Problem
from cdm_engine.kernel.estep import ExpectedCounts
from cdm_engine.model.fit import Fit

# The prior means of guess and top, and a standard deviation that covers the hardest and easiest items.
GUESS, TOP, END_SCALE = 0.25, 0.8, 0.25
# The standard deviation of e under each shape: tight around DINA, DINO and ACDM, and loose around a convex
# and a linear shape, which stand for every other rule.
SHAPE_SCALES = np.array([0.03, 0.03, 0.04, 0.1, 0.16])
CONVEX = 3  # the shape that a search starts from, since it commits to no rule
EDGE = 1e-3  # nearer to 0 or 1, the normal approximation of rows.py fails, and misleads the search
PSEUDO_COUNT = 0.5  # passes and failures added to every combination, as in Jeffreys's prior
MONOTONICITY_WEIGHT = 3.0  # times the likelihood's curvature: it removes three quarters of a violation
CONCENTRATIONS = 2.0 ** np.arange(-2, 6)  # the Dirichlet's candidates, in students per state: weak to strong
LOG_LINEAR_SCALE = 1.5  # of a log-linear term, in logits: wide enough for highly correlated attributes
TOLERANCE, MOST_STEPS, WINDOW = 0.1, 150, 4  # of the optimiser: loose, since a fit only has to rank matrices


class Start(NamedTuple):
    """A Q-matrix with its priors, and the values from which its fit starts."""

    required: BoolArray  # (steps, attributes)
    shape: IntArray  # (steps,) the component of the item prior that each step is fitted under
    success: FloatArray  # (steps, states), for all the states
    shares: FloatArray  # (states,)
    pseudo_counts: FloatArray  # (states,) the Dirichlet prior

    @classmethod
    def rough(cls, patterns: Patterns, required: BoolArray) -> Self:
        """Success rises linearly around each step's pass rate, and the attributes correlate positively."""
        states = states_of(required.shape[1])
        held = required @ states.T.astype(float) / required.sum(axis=1, keepdims=True)
        rates = pass_rates(patterns.item_steps, [patterns])[:, None]
        success = rates + 2.4 * rates * (1 - rates) * (held - 0.5)
        shares = softmax((states - 0.5).sum(axis=1) ** 2 / states.shape[1])
        return cls(required, np.full(len(required), CONVEX), success, shares, shares * len(shares))


def posterior_mode(patterns: Patterns, start: Start, progress: Callable[[], object]) -> Fit:
    """Fits the start's Q-matrix. The deviance is the mode's, before the probabilities are clipped."""
    steps, attributes = start.required.shape
    qmatrix = QMatrix(patterns.items, numbered("A", attributes), start.required[patterns.item_steps.firsts])
    problem = Problem([patterns], qmatrix, ("GDINA",) * steps, states_of(attributes), False, "free", {})
    values = start.success.clip(0.01, 0.99), start.shares[None]
    descent = problem.descend(values, lambda _: progress(), [_PriorPenalty(start)], TOLERANCE)
    descent.least_window = WINDOW
    descent.advance(MOST_STEPS)
    fit = problem.result(descent, descent.steps)
    return replace(fit, success=fit.success.clip(EDGE, 1 - EDGE))


@cache
def states_of(attributes: int) -> BoolArray:
    return all_states(attributes)


class ItemPrior(NamedTuple):
    """The normal components of a step's prior. Each precision is identity / scale² - factor factor'."""

    mean: FloatArray  # (shapes, combinations)
    precision: FloatArray  # (shapes, combinations, combinations)
    factor: FloatArray  # (shapes, combinations, 2)
    linear: FloatArray  # (shapes, combinations) precision times mean: the log density's linear term
    constant: FloatArray  # (shapes,) the log density at 0, but for 2π, plus the log mixing weight
    covers: IntArray  # (2, pairs): the second combination is the first with one more attribute


@cache
def item_prior(size: int) -> ItemPrior:
    """The prior of a step that requires `size` attributes. It is symmetric in them."""
    codes = np.arange(2**size)
    share = np.bitwise_count(codes) / size
    heights = np.array([share == 1, share > 0, share, share**2, share])
    ends, scales = np.stack([1 - heights, heights], axis=2), SHAPE_SCALES[:, None, None]
    inner = np.linalg.inv(np.eye(2) / END_SCALE**2 + ends.mT @ ends / scales**2)
    factor = ends @ np.linalg.cholesky(inner) / scales**2  # by Woodbury's identity
    precision, mean = np.eye(len(codes)) / scales**2 - factor @ factor.mT, ends @ [GUESS, TOP]
    linear = (precision @ mean[..., None])[..., 0]
    constant = (np.linalg.slogdet(precision)[1] - np.vecdot(mean, linear)) / 2 - np.log(len(heights))
    lower, bit = np.nonzero(~codes[:, None] >> np.arange(size) & 1)
    return ItemPrior(mean, precision, factor, linear, constant, np.array([lower, lower | 1 << bit]))


def share_prior(counts: ExpectedCounts) -> tuple[FloatArray, float]:
    """The best Dirichlet prior's pseudo-counts, and the log marginal likelihood of the states' counts.

    That likelihood is Dirichlet-multinomial, with two corrections by Laplace's approximation. The counts
    are only expected ones, so a state's information is its sum of squared posteriors; and the log-linear
    terms are integrated out.
    """
    students, squares, total = counts.students, counts.squares, counts.students.sum()
    centre, terms, information = _log_linear(students)
    priors = np.outer(CONCENTRATIONS * len(students), centre) + 0.02
    sizes = priors.sum(axis=1)
    logs = (gammaln(priors + students) - gammaln(priors)).sum(axis=1)
    logs += gammaln(sizes) - gammaln(sizes + total)
    logs += np.log((priors + students) / (priors + squares)).sum(axis=1) / 2
    kept = sizes / (sizes + total)  # the part of the terms' information that overdispersion leaves
    eigenvalues = np.linalg.eigvalsh(information) * LOG_LINEAR_SCALE**2
    logs -= (np.log1p(np.outer(kept, eigenvalues)).sum(axis=1) + terms @ terms / LOG_LINEAR_SCALE**2) / 2
    return priors[logs.argmax()], float(logs.max())


def _log_linear(students: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Fits main effects and two-way interactions by Newton's method: the shares, terms and information."""
    design, total = _pairwise(len(students).bit_length() - 1), students.sum()
    ridge = np.eye(design.shape[1]) / LOG_LINEAR_SCALE**2
    logs = np.log(students + total / len(students) / 20)
    terms = np.linalg.solve(design.T @ design + ridge, design.T @ logs)
    for _ in range(8):
        shares = softmax(design @ terms)
        centred = design - shares @ design
        information = total * (centred.T * shares) @ centred
        step = np.linalg.solve(information + ridge, students @ centred - ridge @ terms)
        terms += step / max(1, np.abs(step).max())
    return shares, terms, information


@cache
def _pairwise(attributes: int) -> FloatArray:
    held, (first, second) = states_of(attributes) - 0.5, np.triu_indices(attributes, 1)
    return np.hstack([held, held[:, first] * held[:, second]])


class _PriorPenalty:
    """Minus the log prior, plus a quadratic penalty on violations of monotonicity.

    The objective's values are each step's combinations in turn, and then the states' shares.
    """

    def __init__(self, start: Start) -> None:
        widths = start.required.sum(axis=1)
        own = [(item_prior(width), shape) for width, shape in zip(widths, start.shape, strict=True)]
        self.sizes = 2**widths
        self.firsts = np.cumsum(self.sizes) - self.sizes
        self.mean = np.concatenate([each.mean[shape] for each, shape in own])
        self.factor = np.vstack([each.factor[shape] for each, shape in own])
        self.precision = np.repeat(SHAPE_SCALES[start.shape] ** -2, self.sizes)
        self.diagonal = self.precision - (self.factor**2).sum(axis=1)
        self.lower, self.upper = np.hstack(
            [each.covers + n for (each, _), n in zip(own, self.firsts, strict=True)]
        )
        self.pseudo_counts, self.weights = start.pseudo_counts, np.zeros(0)

    def add(self, loss: float, values: FloatArray, gradient: FloatArray, curvature: FloatArray) -> float:
        n = len(self.mean)
        p, shares = values[:n], values[n:]
        if not len(self.weights):  # fixed at the start; the 50 gives an empty combination some weight too
            variances = 1 / (curvature[self.lower] + 50) + 1 / (curvature[self.upper] + 50)
            self.weights = MONOTONICITY_WEIGHT / variances
        gap, violation, variance = p - self.mean, np.maximum(p[self.lower] - p[self.upper], 0), p * (1 - p)
        ends = np.add.reduceat(self.factor * gap[:, None], self.firsts).repeat(self.sizes, axis=0)
        of_normal, of_order = self.precision * gap - np.vecdot(self.factor, ends), self.weights * violation
        gradient[:n] += of_normal + PSEUDO_COUNT * (2 * p - 1) / variance
        gradient[:n] += np.bincount(self.lower, of_order, n) - np.bincount(self.upper, of_order, n)
        curvature[:n] += self.diagonal + 2 * PSEUDO_COUNT / variance
        gradient[n:] -= self.pseudo_counts / shares
        curvature[n:] += self.pseudo_counts / shares**2
        logs = PSEUDO_COUNT * np.log(variance).sum() + self.pseudo_counts @ np.log(shares)
        return float(loss + (gap @ of_normal + of_order @ violation) / 2 - logs)

    def tighten(self, point: Point, tolerance: float) -> bool:
        return False
