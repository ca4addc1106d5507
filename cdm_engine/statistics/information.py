"""The covariance of estimated success probabilities, from the outer product of the students' scores."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Literal

import numpy as np
from scipy import linalg, sparse

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.kernel.estep import posteriors
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.models import ItemModel
from cdm_engine.patterns import Patterns
from cdm_engine.results import Fit
from cdm_engine.statistics.derivatives import GroupScores, item_jacobian, share_jacobian
from cdm_engine.statistics.sampling import Sampling

Information = Literal["complete", "items"]  # over all parameters, or as if the state shares were known

MAX_SCORES = 6000  # item groups and state shares
MAX_CELLS = 2**26  # item groups x states
UNDETERMINED = 0.5  # a standard error at which the answers say nothing about a probability
RIDGE = 1e-4  # gives a direction that the answers leave open a huge variance; a pseudo-inverse gives it none
STUDENTS_PER_SCORE = 10  # with fewer, the shares of empty states are held at zero, or nothing is determined
LARGEST = 1e6  # variance: that of an empty group's log share would drown the others in rounding
BLOCK_CELLS = 2**17


@dataclass(frozen=True, eq=False)
class Covariance:
    joint: tuple[FloatArray, ...]  # per item, of its groups' probabilities and then of their log shares
    n_clusters: int | None = None
    reason: str | None = None  # why `joint` is empty

    @cached_property
    def items(self) -> tuple[FloatArray, ...]:
        """Per item, (groups, groups): of the probabilities alone."""
        return tuple(block[: len(block) // 2, : len(block) // 2] for block in self.joint)


def covariance(
    patterns: Patterns,
    fit: Fit,
    information: Information = "complete",
    sampling: Sampling | None = None,
    progress: Callable[[], object] = lambda: None,
) -> Covariance:
    """With weights or clusters it is a sandwich. `progress` is called often, and may raise."""
    patterns = aligned(patterns, fit)
    scores = _Scores(patterns, fit, information)
    if scores.size > MAX_SCORES:
        return Covariance(
            (), reason=f"The information matrix would have {scores.size:,} rows; the most is {MAX_SCORES:,}."
        )
    if scores.n_groups * len(fit.states) > MAX_CELLS:
        return Covariance(
            (), reason=f"{len(fit.states):,} states are too many for {scores.n_groups:,} item groups."
        )
    sampling = sampling or Sampling.of(patterns)
    with single_threaded_blas():
        bread, filling = _outer_products(patterns, scores, sampling, progress)
        blocks = tuple(_item_blocks(scores, bread, filling))
    return Covariance(blocks, None if sampling.clusters is None else sampling.clusters.shape[0])


def aligned(patterns: Patterns, fit: Fit) -> Patterns:
    """Statistics describe a fit on the very responses that it was estimated from."""
    if patterns.items != fit.qmatrix.items:
        raise ValueError("Pool the responses with `items=fit.qmatrix.items`.")
    return patterns


class _Scores:
    """The slope of a row's log-likelihood in each item group's probability, then in the structure."""

    def __init__(self, patterns: Patterns, fit: Fit, information: Information) -> None:
        self.fit, self.groups = fit, GroupScores(patterns, fit, is_centred=information == "complete")
        self.n_groups = sum(self.groups.widths)
        self.tangents = share_jacobian(fit) if information == "complete" else np.zeros((len(fit.states), 0))
        is_small = fit.n_students < STUDENTS_PER_SCORE * (self.n_groups + len(fit.states))
        self.estimated = np.flatnonzero(fit.shares * fit.n_students > 0.5) if is_small else slice(None)
        self.size = self.n_groups + self.in_structure(fit.shares[None]).shape[1]

    def blocks(self, patterns: Patterns) -> Iterator[tuple[slice, FloatArray]]:
        """Consecutive rows, few enough to stay in the cache, with their (rows, size) scores."""
        fit, step = self.fit, max(256, BLOCK_CELLS // self.size)
        for rows, posterior in posteriors(patterns, fit.success, fit.shares):
            for start in range(0, len(posterior), step):
                part = posterior[start : start + step]
                own = slice(rows.start + start, rows.start + start + len(part))
                yield own, np.hstack([self.groups(patterns.answers[own], part), self.in_structure(part)])

    def in_structure(self, given: FloatArray) -> FloatArray:
        """The slope of an event's log probability, from each state's probability given that event."""
        slopes = given / self.fit.shares - 1
        return slopes[:, self.estimated] if self.tangents is None else slopes @ self.tangents


def _members(item: ItemModel) -> BoolArray:
    """(groups, states)"""
    members: BoolArray = item.of_state == np.arange(len(item.groups))[:, None]
    return members


def _outer_products(
    patterns: Patterns, scores: _Scores, sampling: Sampling, progress: Callable[[], object]
) -> tuple[FloatArray, FloatArray | None]:
    """The information, and the variance of the summed score where that differs from it."""
    at_bounds = np.pad(scores.groups.at_bounds, (0, scores.size - scores.n_groups))
    bread, filling = (np.diag(at_bounds).T for _ in range(2))  # in Fortran's order, to be added to in place
    clusters, is_simple = sampling.clusters, sampling.is_simple(patterns)
    totals = np.zeros((0 if clusters is None else clusters.shape[0], scores.size))
    for rows, block in scores.blocks(patterns):
        progress()
        _add_outer(bread, block, patterns.weights[rows])
        if clusters is not None:
            present = np.unique(clusters[:, rows].indices)
            totals[present] += clusters[:, rows][present] @ block
        elif not is_simple:
            _add_outer(filling, block, sampling.squares[rows])
    if clusters is not None:
        _add_outer(filling, totals, np.full(len(totals), len(totals) / (len(totals) - 1)))
    return _symmetric(bread), None if is_simple else _symmetric(filling)


def _add_outer(upper: FloatArray, rows: FloatArray, weights: FloatArray) -> None:
    linalg.blas.dsyrk(1.0, (rows * np.sqrt(weights)[:, None]).T, beta=1.0, c=upper, overwrite_c=True)


def _symmetric(upper: FloatArray) -> FloatArray:
    return upper + np.triu(upper, 1).T


def _item_blocks(scores: _Scores, bread: FloatArray, filling: FloatArray | None) -> Iterator[FloatArray]:
    """Moves to the models' own parameters, inverts, and moves on to each item's groups."""
    jacobians = [item_jacobian(*each) for each in zip(scores.groups.items, scores.fit.success, strict=True)]
    change = sparse.block_diag([*jacobians, sparse.eye_array(scores.size - scores.n_groups)], format="csr")
    change.eliminate_zeros()
    bread = change.T @ bread @ change
    ridge = np.diag(RIDGE + 1e-12 * np.diag(bread))
    wanted = change.T @ _wanted(scores).T
    solved = linalg.cho_solve(linalg.cho_factor(bread + ridge), wanted)
    filled = wanted if filling is None else (change.T @ filling @ change + ridge) @ solved
    for start, end in pairwise(accumulate((2 * width for width in scores.groups.widths), initial=0)):
        block = solved[:, start:end].T @ filled[:, start:end]
        shrink = np.sqrt(LARGEST / np.maximum(np.diag(block), LARGEST))
        yield block * np.outer(shrink, shrink)


def _wanted(scores: _Scores) -> FloatArray:
    """(2 x groups, size): item by item, the slopes of its groups' probabilities and of their log shares."""
    slopes, first = np.zeros((2 * scores.n_groups, scores.size)), 0
    for item, width in zip(scores.groups.items, scores.groups.widths, strict=True):
        own, within = slopes[2 * first : 2 * (first + width)], _members(item) * scores.fit.shares
        own[:width, first : first + width] = np.eye(width)
        own[width:, scores.n_groups :] = scores.in_structure(within / within.sum(axis=1, keepdims=True))
        first += width
    return slopes
