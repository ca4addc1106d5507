"""How precisely one cohort's answers fix a latent class model, and where they would move it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg
from scipy.optimize import nnls

from cdm_engine.arrays import FloatArray
from cdm_engine.inference.information import RIDGE, expected_information, regular_inverse, score_sums
from cdm_engine.inference.survey import Sampling, few_clusters
from cdm_engine.inference.tangents import Tangents
from cdm_engine.patterns import Patterns


@dataclass(frozen=True, eq=False)
class Precision:
    tangents: Tangents
    covariance: FloatArray  # of the parameters, for a simple random sample
    sampled: FloatArray  # the same, for the students as they were sampled
    step: FloatArray  # one Fisher scoring step towards this cohort's own maximum, within the bounds

    @classmethod
    def of(cls, patterns: Patterns, tangents: Tangents, sampling: Sampling | None = None) -> Self:
        covariance = regular_inverse(expected_information(patterns, tangents) * patterns.n_students)
        sampled = covariance
        if sampling and not sampling.is_simple(patterns):
            spread = _score_variance(patterns, tangents, sampling) + RIDGE * np.eye(len(covariance))
            sampled = covariance @ spread @ covariance
        step = _bounded(covariance @ tangents.gradient(patterns), covariance, tangents)
        return cls(tangents, covariance, sampled, step)


def _bounded(step: FloatArray, covariance: FloatArray, tangents: Tangents) -> FloatArray:
    """The likeliest step that keeps every success between 0 and 1. Pressing on a bound is no sign of drift.

    In whitened units it is the shortest correction that meets them, whose dual is non-negative least squares.
    """
    groups = [np.unique(np.vstack(each), axis=1) for each in tangents.flattened]
    slopes, root = linalg.block_diag(*(each[1:].T for each in groups)), np.linalg.cholesky(covariance)
    reached = np.concatenate([each[0] for each in groups]) + slopes @ step[: slopes.shape[1]]
    moves = slopes @ root[: slopes.shape[1]]
    limits = np.column_stack([np.vstack([moves, -moves]), np.r_[-reached, reached - 1]]).T
    target = np.eye(len(limits))[-1]
    residual = limits @ nnls(limits, target)[0] - target
    return np.asarray(step - root @ residual[:-1] / residual[-1])


def _score_variance(patterns: Patterns, tangents: Tangents, sampling: Sampling) -> FloatArray:
    """Away from the cohort's own maximum the scores do not sum to zero, so the clusters' are centred."""
    if (clusters := sampling.clusters) is None:
        return score_sums(patterns, tangents, [sampling.squares]).products[0]
    totals = score_sums(patterns, tangents, [], clusters).totals
    totals -= np.outer(clusters.sum(axis=1) / clusters.sum(), totals.sum(axis=0))
    return np.asarray(totals.T @ totals * few_clusters(len(totals)))
