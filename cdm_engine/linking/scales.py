"""Two cohorts' abilities on one scale, and the shares of students between cuts on it."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.irt import Abilities, fit_2pl
from cdm_engine.linking.joint import Pair
from cdm_engine.linking.precision import Precision, Tangents
from cdm_engine.linking.results import Scale
from cdm_engine.linking.ties import Ties
from cdm_engine.patterns import item_rows

FEWEST_ANCHORS = 3


def link_scale(pair: Pair, is_tied: BoolArray) -> Scale | None:
    """From one 2PL for both cohorts. None if the anchors are too few, or if it does not converge."""
    if is_tied.sum() < FEWEST_ANCHORS:
        return None
    patterns = pair.renamed(is_tied)
    own = [(each.abilities, item_rows(each.abilities.items, each.patterns)) for each in pair.cohorts]
    start = replace(
        pair.before.abilities,
        items=patterns[0].items + patterns[1].items,
        discrimination=np.concatenate([fit.discrimination[rows] for fit, rows in own]),
        intercept=np.concatenate([fit.intercept[rows] for fit, rows in own]),
    )
    fit = fit_2pl(patterns, start=start)
    if not fit.converged:
        return None
    first, second = (
        Precision.of(each.patterns, Tangents.of_2pl(fit.cohort(n), patterns[n]), each.sampling)
        for n, each in enumerate(pair.cohorts)
    )
    mean, deviation = float(fit.means[1]), float(fit.deviations[1])
    tied = [rows for rows, tie in zip(pair.rows, is_tied, strict=True) if tie]
    return Scale(mean, deviation, _covariance(Ties(first, second, tied), mean).tolist())


def level_shares(abilities: Abilities, weights: FloatArray, cuts: FloatArray) -> FloatArray:
    """The mean probability of lying between each two cuts.

    Counting estimates would not do: a shorter paper draws them inwards, and empties the outer levels.
    """
    spread = np.maximum(abilities.standard_error, 1e-9)
    below = [np.average(ndtr((cut - abilities.theta) / spread), weights=weights) for cut in cuts]
    return np.diff([0, *below, 1])


def level_errors(scale: Scale, cuts: FloatArray) -> FloatArray:
    """Standard errors of the change in each level's share, for cuts on the earlier cohort's scale."""
    standard = (cuts - scale.mean) / scale.deviation
    density = np.exp(-(standard**2) / 2) / np.sqrt(2 * np.pi)
    slopes = np.diff([density / scale.deviation, density * standard], prepend=0, append=0)
    return np.asarray(np.sqrt(np.einsum("il,ij,jl->l", slopes, scale.covariance, slopes)))


def _covariance(ties: Ties, mean: float) -> FloatArray:
    """Of the second mean and log deviation, in the first cohort's units; polarised from three variances."""
    mixes = np.array([[1.0, 0], [0, 1], [1, 1]])
    first, second = (np.zeros((3, len(side.step))) for side in (ties.first, ties.second))
    first[:, -2:], second[:, -2:] = mixes @ [[-1, -mean], [0, -1]], mixes
    errors = ties.errors(np.ones(len(ties.pairs), dtype=bool), first, second)
    one, other, both = errors.sampling + (errors.shifts**2).sum(axis=1)
    between = float(np.clip((both - one - other) / 2, *np.sqrt(one * other) * np.array([-1, 1])))
    return np.array([[one, between], [between, other]])
