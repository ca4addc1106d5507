"""How precisely one cohort's answers fix a latent class model, and where they would move it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg
from scipy.optimize import nnls

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.irt import Fit2PL
from cdm_engine.kernel.estep import expect, posteriors
from cdm_engine.kernel.layout import MISSING
from cdm_engine.patterns import Patterns, item_rows, pool_scores
from cdm_engine.results import Fit
from cdm_engine.statistics.derivatives import item_jacobian, item_models
from cdm_engine.statistics.sampling import Sampling
from cdm_engine.weighting import few_clusters

DRAWS = 20_000  # simulated students behind the expected information
RIDGE = 0.25  # a direction that the answers leave open gets a standard error of 2, not of 0
MARGIN = 0.005  # a probability estimated on its bound is not known exactly
MOST_SHARES = 500  # states beyond these move only with their attributes


@dataclass(frozen=True, eq=False)
class Tangents:
    """A model at one point, with the derivatives of its probabilities. Items' parameters come first."""

    success: FloatArray  # (items, states)
    shares: FloatArray  # (states,)
    items: Sequence[FloatArray]  # per item, (parameters, states)
    features: FloatArray  # (parameters, states): the log shares are linear in them

    @classmethod
    def of(cls, fit: Fit, items: Sequence[str]) -> Self:
        rows, models = [fit.qmatrix.items.index(item) for item in items], item_models(fit)
        success = fit.success.clip(MARGIN, 1 - MARGIN)
        slopes = [item_jacobian(models[j], success[j])[models[j].of_state].T for j in rows]
        return cls(success[rows], fit.shares, slopes, free_features(fit.states, fit.shares))

    @classmethod
    def of_2pl(cls, fit: Fit2PL, patterns: Patterns) -> Self:
        """The last two parameters are the cohort's mean and the log of its standard deviation."""
        success = fit.success[item_rows(fit.items, patterns)]
        standard = (fit.nodes - fit.means[0]) / fit.deviations[0]
        slopes = [np.array([rise * fit.nodes, rise]) for rise in success * (1 - success)]
        return cls(success, fit.shares, slopes, np.array([standard / fit.deviations[0], standard**2]))

    @cached_property
    def owners(self) -> np.typing.NDArray[np.intp]:
        """The item of each item parameter."""
        return np.repeat(np.arange(len(self.items)), [len(each) for each in self.items])

    @cached_property
    def centred(self) -> FloatArray:
        return np.asarray(self.features - (self.features @ self.shares)[:, None])

    def of_totals(self, members: BoolArray) -> FloatArray:
        """(totals, parameters): the derivatives of sums of shares, given as (totals, states)."""
        return np.hstack(
            [np.zeros((len(members), len(self.owners))), members @ (self.centred * self.shares).T]
        )

    def gradient(self, patterns: Patterns) -> FloatArray:
        expected = expect(patterns, self.success, self.shares)
        slopes = expected.right / self.success - expected.wrong / (1 - self.success)
        items = [item @ slope for item, slope in zip(self.items, slopes, strict=True)]
        return np.concatenate([*items, self.centred @ expected.students])

    def scores(self, patterns: Patterns) -> Iterator[tuple[slice, FloatArray]]:
        """Consecutive rows, with the (rows, parameters) slopes of their log-likelihoods."""
        slopes, success = np.vstack(self.items), self.success[self.owners]
        right, wrong = (slopes / success).T, (slopes / (success - 1)).T
        for rows, posterior in posteriors(patterns, self.success, self.shares):
            answers = np.ascontiguousarray(patterns.answers[rows])[:, self.owners]
            items = (posterior @ right) * (answers == 1) + (posterior @ wrong) * (answers == 0)
            yield rows, np.hstack([items, posterior @ self.centred.T])


@dataclass(frozen=True, eq=False)
class Precision:
    tangents: Tangents
    covariance: FloatArray  # of the parameters, for a simple random sample
    sampled: FloatArray  # the same, for the students as they were sampled
    step: FloatArray  # one Fisher scoring step towards this cohort's own maximum, within the bounds

    @classmethod
    def of(cls, patterns: Patterns, tangents: Tangents, sampling: Sampling | None = None) -> Self:
        covariance = regular_inverse(information(patterns, tangents) * patterns.n_students)
        sampled = covariance
        if sampling and not sampling.is_simple(patterns):
            spread = _score_variance(patterns, tangents, sampling) + RIDGE * np.eye(len(covariance))
            sampled = covariance @ spread @ covariance
        step = _bounded(covariance @ tangents.gradient(patterns), covariance, tangents)
        return cls(tangents, covariance, sampled, step)


def free_features(states: BoolArray, shares: FloatArray) -> FloatArray:
    """The attributes, and each of the commonest states."""
    commonest = np.argsort(-shares, kind="stable")[:MOST_SHARES]
    return np.vstack([states.T, commonest[:, None] == np.arange(len(states))]).astype(float)


def information(patterns: Patterns, tangents: Tangents) -> FloatArray:
    """Expected, per student: from simulated ones who were given the same items as the real ones.

    Unlike the real students' own scores, it has full rank in a small sample and costs no more in a large one.
    """
    rng = np.random.default_rng(0)
    state = rng.choice(len(tangents.shares), DRAWS, p=tangents.shares / tangents.shares.sum())
    given = patterns.answers[
        rng.choice(len(patterns.weights), DRAWS, p=patterns.weights / patterns.weights.sum())
    ]
    answers = np.where(given == MISSING, given, rng.random(given.shape) < tangents.success.T[state])
    drawn = pool_scores(patterns.items, answers, None, None)
    return _outer_sum(tangents.scores(drawn), drawn.weights / DRAWS)


def regular_inverse(information: FloatArray) -> FloatArray:
    identity = np.eye(len(information))
    return np.asarray(linalg.cho_solve(linalg.cho_factor(information + RIDGE * identity), identity))


def _bounded(step: FloatArray, covariance: FloatArray, tangents: Tangents) -> FloatArray:
    """The likeliest step that keeps every success between 0 and 1. Pressing on a bound is no sign of drift.

    In whitened units it is the shortest correction that meets them, whose dual is non-negative least squares.
    """
    groups = [
        np.unique(np.vstack(each), axis=1) for each in zip(tangents.success, tangents.items, strict=True)
    ]
    slopes, root = linalg.block_diag(*(each[1:].T for each in groups)), np.linalg.cholesky(covariance)
    reached = np.concatenate([each[0] for each in groups]) + slopes @ step[: slopes.shape[1]]
    moves = slopes @ root[: slopes.shape[1]]
    limits = np.column_stack([np.vstack([moves, -moves]), np.r_[-reached, reached - 1]]).T
    target = np.eye(len(limits))[-1]
    residual = limits @ nnls(limits, target)[0] - target
    return np.asarray(step - root @ residual[:-1] / residual[-1])


def _score_variance(patterns: Patterns, tangents: Tangents, sampling: Sampling) -> FloatArray:
    if sampling.clusters is None:
        return _outer_sum(tangents.scores(patterns), sampling.squares)
    clusters = sampling.clusters
    totals = np.zeros((clusters.shape[0], len(tangents.owners) + len(tangents.features)))
    for rows, scores in tangents.scores(patterns):
        present = np.unique(clusters[:, rows].indices)
        totals[present] += clusters[:, rows][present] @ scores
    totals -= np.outer(clusters.sum(axis=1) / clusters.sum(), totals.sum(axis=0))
    return np.asarray(totals.T @ totals * few_clusters(len(totals)))


def _outer_sum(blocks: Iterator[tuple[slice, FloatArray]], weights: FloatArray) -> FloatArray:
    weighted = (scores * np.sqrt(weights[rows, None]) for rows, scores in blocks)
    return np.asarray(sum(each.T @ each for each in weighted))
