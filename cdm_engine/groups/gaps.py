"""Groups' means, and the gaps between them after allowing for another grouping of the same students."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.data.survey import Sample, student_factor

LEAST_RELIABILITY = 0.05  # by judgement: a gap is stretched at most twentyfold


class Gaps(NamedTuple):
    is_comparable: BoolArray  # (groups,) whether it shares a stratum with another
    gap: FloatArray  # (groups, measures)
    error: FloatArray  # its standard error


def disattenuated(estimates: FloatArray, weights: FloatArray, covariance: FloatArray) -> FloatArray:
    """Posterior means (rows, measures), stretched so that a group's mean no longer leans towards the cohort.

    With Σ the true values' `covariance`, they keep only var(estimates) Σ⁻¹ of a lead (Kelley's formula).
    """
    mean = np.average(estimates, axis=0, weights=weights)
    seen = np.cov(estimates.T, aweights=weights, bias=True).reshape(covariance.shape)
    root = np.linalg.cholesky(covariance + 1e-9 * np.eye(len(covariance)))
    whiten = np.linalg.inv(root)
    reliabilities, axes = np.linalg.eigh(whiten @ seen @ whiten.T)
    stretch = root @ (axes / reliabilities.clip(LEAST_RELIABILITY, 1)) @ axes.T @ whiten
    return np.asarray(mean + (estimates - mean) @ stretch.T)


def group_means(group: Sample, scores: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The means of the (rows, 2) totals and abilities, and their standard errors under the design.

    Under replicate weights a total's is as survey software gives it. An ability's also has Student's factor,
    since a group's change between years is tested by it.
    """
    own, degrees = scores[group.rows], group.sampling().replicate_degrees(group.weights)
    variances = group.variances(own) * [1, student_factor(degrees)]
    return np.average(own, axis=0, weights=group.weights), np.sqrt(variances)


def adjusted_gaps(sample: Sample, values: FloatArray, groups: IntArray, strata: IntArray) -> Gaps:
    """Weighted least squares on value = group's gap + stratum's mean, for values of (students, measures)."""
    weights = sample.weights
    cells = sparse.coo_array((weights, (groups, strata))).tocsr()
    sizes = cells.sum(axis=1)
    mix = (cells / cells.sum(axis=0).clip(1e-300)).toarray()  # (groups, strata) each stratum's make-up
    within = np.diag(sizes) - cells @ mix.T
    scale = np.outer(*[sizes.clip(1e-9) ** -0.5] * 2)  # so that the gaps average zero wherever groups meet
    inverse = scale * np.linalg.pinv(scale * within, hermitian=True, rtol=1e-9)
    centred = values - _means(strata, weights, values)[strata]
    gaps = inverse @ (_means(groups, weights, centred) * sizes[:, None])
    residuals = (centred - gaps[groups] + (mix.T @ gaps)[strata]) * weights.sum()
    levers = (row[groups] - (row @ mix)[strata] for row in inverse)
    variances = np.array([sample.variances(lever[:, None] * residuals) for lever in levers])
    return Gaps(np.diag(within) > 1e-6 * sizes, gaps, np.sqrt(variances))


def _means(codes: IntArray, weights: FloatArray, values: FloatArray) -> FloatArray:
    sums = np.column_stack([np.bincount(codes, weights * column) for column in values.T])
    return np.asarray(sums / np.bincount(codes, weights).clip(1e-300)[:, None])
