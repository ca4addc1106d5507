"""Credible intervals from draws, with the survey design."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, ndtri, stdtrit

from cdm_engine.arrays import FloatArray, ratio, resampled
from cdm_engine.data.survey import Sampling
from cdm_engine.inference.convergence import effective_draws

THINNEST_TAIL = 0.025  # a few hundred draws place no further quantile
EDGE = 1e-9  # keeps a share's log odds finite


class CredibleInterval(NamedTuple):
    estimate: FloatArray
    low: FloatArray
    high: FloatArray


class Marginals(NamedTuple):
    """Some shares of a population, or differences between shares, with their joint draws."""

    estimate: FloatArray
    draws: FloatArray  # (draws, ...), in the order of their chain
    inflation: FloatArray | float = 1.0  # a factor on each variance, for what the draws leave out
    is_share: bool = True

    def interval(self, level: float = 0.95) -> CredibleInterval:
        """The draws' quantiles, stretched about their median; a share's are stretched in log odds.

        The stretch holds the inflation and the Monte Carlo error: with n effective draws, the quantile of
        Student's t over the normal one, times √(1 + 1/n).
        """
        draws = logit(self.draws.clip(EDGE, 1 - EDGE)) if self.is_share else self.draws
        tail = max((1 - level) / 2, THINNEST_TAIL)
        low, median, high = np.quantile(draws, [tail, 0.5, 1 - tail], axis=0)
        n = effective_draws(self.draws)
        stretch = stdtrit(n.clip(3), (1 - level) / 2) / ndtri(tail) * np.sqrt((1 + 1 / n) * self.inflation)
        ends = median + (np.array([low, high]) - median) * stretch
        low, high = expit(ends) if self.is_share else ends.clip(-1, 1)
        return CredibleInterval(
            self.estimate, np.minimum(low, self.estimate), np.maximum(high, self.estimate)
        )

    def errors(self, count: int) -> FloatArray:
        """(count, ...) the draws about their mean, with the inflation."""
        return np.asarray(resampled(self.draws - self.draws.mean(axis=0), count) * np.sqrt(self.inflation))


def variance_inflation(
    sampling: Sampling, weights: FloatArray, influence: FloatArray, sampling_part: FloatArray | float = 1.0
) -> FloatArray:
    """The factors by which clusters raise posterior variances that allow for the weights alone.

    `influence` is (rows, quantities): each estimate errs by its column's weighted mean. The design effect of
    that mean, beyond Kish's for the weights, applies to the `sampling_part` of each variance.
    """
    beyond_weights = sampling.design_effects(weights, influence) * sampling.kish_power(weights)
    return np.asarray(1 + (beyond_weights - 1) * np.minimum(sampling_part, 1))


def around(shares: FloatArray, errors: FloatArray) -> FloatArray:
    """Draws of shares from their first-order errors, which are added on the arcsine scale.

    That scale stabilises a share's variance, so a normal approximation holds on it also near 0 and 1.
    There its derivative is capped, so that an error of two standard deviations moves a share no further.
    """
    binomial = np.maximum(shares * (1 - shares), errors.std(axis=0) / 2)
    angles = np.arcsin(np.sqrt(shares)) + ratio(errors, 2 * np.sqrt(binomial), 0)
    return np.asarray(np.sin(angles.clip(0, np.pi / 2)) ** 2)
