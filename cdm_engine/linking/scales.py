"""Two cohorts' abilities on one scale, and the shares of students between cuts on it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.inference.invariance import Invariance
from cdm_engine.inference.precision import Precision
from cdm_engine.inference.tangents import Tangents
from cdm_engine.irt import Abilities, fit_2pl
from cdm_engine.linking.joint import Pair
from cdm_engine.linking.results import Change, Scale

FEWEST_ANCHORS = 3


def link_scale(pair: Pair, is_tied: BoolArray) -> Scale | None:
    """From one GPCM for both cohorts. None if the anchors are too few, or if it does not converge."""
    if is_tied.sum() < FEWEST_ANCHORS:
        return None
    patterns = pair.renamed(is_tied)
    own = {
        name: (each.abilities.categories[item], each.abilities.parameters(item))
        for each, renamed in zip(pair.cohorts, patterns, strict=True)
        for item, name in zip(each.patterns.items, renamed.items, strict=True)
    }
    start = replace(
        pair.before.abilities,
        items=tuple(own),
        discrimination=np.array([parameters[0] for _, parameters in own.values()]),
        intercept=np.concatenate([parameters[1:] for _, parameters in own.values()]),
        categories={name: categories for name, (categories, _) in own.items()},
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
    return Scale(mean, deviation, *_covariances(Invariance(first, second, tied), mean))


def level_shares(abilities: Abilities, weights: FloatArray, cuts: FloatArray) -> FloatArray:
    """The mean probability of lying between each two cuts.

    Counting estimates would not do: a shorter paper draws them inwards, and empties the outer levels.
    """
    spread = np.maximum(abilities.standard_error, 1e-9)
    below = [np.average(ndtr((cut - abilities.theta) / spread), weights=weights) for cut in cuts]
    return np.diff([0, *below, 1])


def level_changes(
    scale: Scale, cuts: FloatArray, before: Sequence[float], after: Sequence[float]
) -> list[Change]:
    """Gives the levels' shares in two cohorts their intervals. `cuts` are on the earlier cohort's scale."""
    standard = (cuts - scale.mean) / scale.deviation
    density = np.exp(-(standard**2) / 2) / np.sqrt(2 * np.pi)
    slopes = np.diff([density / scale.deviation, density * standard], prepend=0, append=0)
    variances = (np.einsum("il,ij,jl->l", slopes, each, slopes) for each in (scale.sampling, scale.linking))
    return [Change.of(*each) for each in zip(before, after, *variances, strict=True)]


def _covariances(invariance: Invariance, mean: float) -> list[list[list[float]]]:
    """Of the second mean and log deviation in the first cohort's units: from sampling, and from linking."""
    first, second = (np.zeros((2, len(side.step))) for side in (invariance.first, invariance.second))
    first[:, -2:], second[:, -2:] = -np.array([[1, mean], [0, 1]]), np.eye(2)
    is_tied = np.ones(len(invariance.pairs), dtype=bool)
    return [each.tolist() for each in invariance.errors(is_tied, first, second, lambda a, b: a @ b.T)]
