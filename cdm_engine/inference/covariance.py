"""The covariance of estimated success probabilities, from the outer product of the students' scores."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.data.patterns import Patterns
from cdm_engine.data.survey import Sampling
from cdm_engine.findings import Finding, reason
from cdm_engine.inference.information import DRAWS, GroupScores, aligned, expected_information, score_sums
from cdm_engine.kernel.estep import expect
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.model.derivatives import item_jacobian, item_models, share_jacobian
from cdm_engine.model.fit import Fit
from cdm_engine.model.items import ItemModel

Information = Literal["complete", "items"]  # over all parameters, or as if the state shares were known

# The constants are limits on time and memory, or were set by judgement.
MAX_SCORES = 6000  # item groups and state shares
MAX_CELLS = 2**26  # item groups x states
UNDETERMINED = 0.5  # a standard error at which the answers say nothing about a probability
RIDGE = 1e-4  # gives a direction that the answers leave open a huge variance; a pseudo-inverse gives it none
STUDENTS_PER_SCORE = 10  # with fewer, the shares of empty states are held at zero, or nothing is determined
FEW_PER_SCORE = 20  # students: with fewer, the outer product is too uneven to test with as it is
LARGEST = 1e6  # variance: that of an empty group's log share would drown the others in rounding


@dataclass(frozen=True, eq=False)
class Covariance:
    items: tuple[FloatArray, ...] = ()  # per step, of its groups' probabilities: for standard errors
    joint: tuple[FloatArray, ...] = ()  # of those and then of their log shares: for Wald tests
    n_clusters: int | None = None
    reason: Finding | None = None  # why both are empty


def covariance(
    patterns: Patterns,
    fit: Fit,
    information: Information = "complete",
    sampling: Sampling | None = None,
    progress: Callable[[], object] = lambda: None,
) -> Covariance:
    """The inverse information, or with weights or clusters a sandwich. `progress` may raise to stop it."""
    patterns = aligned(patterns, fit)
    scores = _Scores(patterns, fit, information)
    if scores.size > MAX_SCORES:
        return Covariance(reason=reason("statistics.too_many_scores", rows=scores.size, most=MAX_SCORES))
    if scores.n_groups * len(fit.states) > MAX_CELLS:
        why = reason("statistics.too_many_groups", states=len(fit.states), groups=scores.n_groups)
        return Covariance(reason=why)
    sampling = sampling or Sampling.of(patterns)
    with single_threaded_blas():
        bread, meat = _outer_products(patterns, scores, sampling, progress)
        joint = tuple(_item_blocks(scores, bread, meat))
        items = tuple(block[: len(block) // 2, : len(block) // 2] for block in joint)
        if information == "complete" and meat is None and fit.n_students < FEW_PER_SCORE * scores.size:
            joint = tuple(_item_blocks(scores, (bread + _expected(patterns, fit)) / 2, None))
    return Covariance(items, joint, None if sampling.clusters is None else sampling.clusters.shape[0])


class _Scores:
    """The derivative of a row's log-likelihood in each item group's probability, then in the structure."""

    def __init__(
        self, patterns: Patterns, fit: Fit, information: Information, is_observed: bool = True
    ) -> None:
        self.fit, self.groups = fit, GroupScores(patterns, fit, is_observed and information == "complete")
        self.success, self.shares = fit.success, fit.shares
        self.n_groups = sum(self.groups.widths)
        self.share_jacobian = (
            share_jacobian(fit) if information == "complete" else np.zeros((len(fit.states), 0))
        )
        is_small = fit.n_students < STUDENTS_PER_SCORE * (self.n_groups + len(fit.states))
        self.estimated = np.flatnonzero(fit.shares * fit.n_students > 0.5) if is_small else slice(None)
        self.size = self.n_groups + self.in_structure(fit.shares[None]).shape[1]

    def scores(self, answers: NDArray[np.int8], posterior: FloatArray) -> FloatArray:
        return np.hstack([self.groups(answers, posterior), self.in_structure(posterior)])

    def in_structure(self, given: FloatArray) -> FloatArray:
        """The derivative of an event's log probability, from each state's probability given that event."""
        gradients = given / self.fit.shares - 1
        return (
            gradients[:, self.estimated] if self.share_jacobian is None else gradients @ self.share_jacobian
        )


def _members(item: ItemModel) -> BoolArray:
    """(groups, states)"""
    members: BoolArray = item.of_state == np.arange(len(item.groups))[:, None]
    return members


def _outer_products(
    patterns: Patterns, scores: _Scores, sampling: Sampling, progress: Callable[[], object]
) -> tuple[FloatArray, FloatArray | None]:
    """The information, and the variance of the summed score where that differs from it."""
    at_bounds = np.diag(np.pad(scores.groups.at_bounds, (0, scores.size - scores.n_groups)))
    is_weighted = sampling.clusters is None and not sampling.is_simple(patterns)
    weightings = [patterns.weights, sampling.squares] if is_weighted else [patterns.weights]
    products, totals = score_sums(patterns, scores, weightings, sampling.clusters, progress)
    if len(totals):
        products.append(totals.T @ totals * len(totals) / (len(totals) - 1))
    return products[0] + at_bounds, products[1] + at_bounds if len(products) > 1 else None


def _expected(patterns: Patterns, fit: Fit) -> FloatArray:
    """The expected information, towards which Wald tests shrink a small sample's outer product.

    The inverse of a sum of few outer products is too large, and Wald tests on it reject 1% of true models
    at the 5% level. The expected information alone errs the other way. It is taken with half a student
    added to each group's passes and failures (Jeffreys), so that no probability counts as known exactly.
    """
    reached = expect(patterns, fit.success, fit.shares).reached
    sizes = np.array(
        [step.totals(row)[step.of_state] for step, row in zip(item_models(fit), reached, strict=True)]
    )
    smoothed = replace(fit, success=(sizes * fit.success + 0.5) / (sizes + 1))
    scores = _Scores(patterns, smoothed, "complete", is_observed=False)
    return expected_information(patterns, scores, min(5 * fit.n_students, DRAWS)) * fit.n_students


def _item_blocks(scores: _Scores, bread: FloatArray, meat: FloatArray | None) -> Iterator[FloatArray]:
    """Moves to the models' own parameters, inverts, and moves on to each item's groups."""
    jacobians = [item_jacobian(*each) for each in zip(scores.groups.items, scores.fit.success, strict=True)]
    change = sparse.block_diag([*jacobians, sparse.eye_array(scores.size - scores.n_groups)], format="csr")
    change.eliminate_zeros()
    bread = change.T @ bread @ change
    ridge = np.diag(RIDGE + 1e-12 * np.diag(bread))
    wanted = change.T @ _wanted(scores).T
    solved = linalg.cho_solve(linalg.cho_factor(bread + ridge), wanted)
    sandwiched = wanted if meat is None else (change.T @ meat @ change + ridge) @ solved
    for start, end in pairwise(accumulate((2 * width for width in scores.groups.widths), initial=0)):
        block = solved[:, start:end].T @ sandwiched[:, start:end]
        shrink = np.sqrt(LARGEST / np.maximum(np.diag(block), LARGEST))
        yield block * np.outer(shrink, shrink)


def _wanted(scores: _Scores) -> FloatArray:
    """(2 x groups, size): item by item, the gradients of its groups' probabilities and log shares."""
    gradients, first = np.zeros((2 * scores.n_groups, scores.size)), 0
    for item, width in zip(scores.groups.items, scores.groups.widths, strict=True):
        own, within = gradients[2 * first : 2 * (first + width)], _members(item) * scores.fit.shares
        own[:width, first : first + width] = np.eye(width)
        own[width:, scores.n_groups :] = scores.in_structure(within / within.sum(axis=1, keepdims=True))
        first += width
    return gradients
