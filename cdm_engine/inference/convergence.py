"""Diagnostics of a Markov chain. The first axis of `draws` is the chain, and each other entry a quantity."""

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray, ratio

MOST_R_HAT = 1.1  # Gelman et al., Bayesian Data Analysis (2013), section 11.5
FEWEST_EFFECTIVE = 10  # five for each half of the chain, from the same section
ROUNDING = 1e-20  # a variance below this is that of a constant


def has_converged(draws: FloatArray) -> BoolArray:
    """A constant has converged, and so has a point estimate, which is a chain of one draw."""
    if len(draws) < 4:
        return np.ones(draws.shape[1:], bool)
    return np.asarray((split_r_hat(draws) < MOST_R_HAT) & (effective_draws(draws) >= FEWEST_EFFECTIVE))


def split_r_hat(draws: FloatArray) -> FloatArray:
    """Gelman and Rubin's potential scale reduction, between the two halves of the chain.

    With n draws in a half, W the mean of their variances and B / n the variance of their means, it is
    √(((n - 1) W + B) / (n W)).
    """
    n = len(draws) // 2
    halves = np.array([draws[:n], draws[-n:]])
    within, between = halves.var(axis=1, ddof=1).mean(axis=0), halves.mean(axis=1).var(axis=0, ddof=1)
    return np.asarray(np.sqrt((n - 1) / n + between / (within + ROUNDING)))


def effective_draws(draws: FloatArray) -> FloatArray:
    """The effective sample size: n / (1 + 2 Σ autocorrelations), up to the first that is not positive."""
    n = len(draws)
    spectrum = np.abs(np.fft.rfft(draws - draws.mean(axis=0), 2 * n, axis=0)) ** 2
    covariances = np.fft.irfft(spectrum, axis=0)[:n]
    correlations = ratio(covariances[1:], covariances[0] - ROUNDING, 0)
    return np.asarray(n / (1 + 2 * (correlations * np.cumprod(correlations > 0, axis=0)).sum(axis=0)))
