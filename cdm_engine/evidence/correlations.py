"""Tetrachoric correlations, from Sheppard's integral for the bivariate normal:

P(both) = m m' + 1/(2π) ∫ exp(-(h² + k² - 2 h k sin t) / (2 cos² t)) dt, from 0 to arcsin r,

where h and k are the normal quantiles of the margins m and m'.
"""

import numpy as np
from scipy.special import ndtri

from cdm_engine.arrays import BoolArray, FloatArray

RAREST = 1e-6  # an attribute that fewer hold, or lack, does not vary
ANGLES = np.linspace(-np.pi / 2, np.pi / 2, 4001)


def tetrachoric(first: float, second: float, both: float) -> float:
    """The correlation of a 2 x 2 table with these margins and this share in both. NaN if one is constant."""
    if min(first, second, 1 - first, 1 - second) < RAREST:
        return np.nan
    h, k, middles = ndtri(first), ndtri(second), (ANGLES[1:] + ANGLES[:-1]) / 2
    heights = np.exp(-(h * h + k * k - 2 * h * k * np.sin(middles)) / (2 * np.cos(middles) ** 2))
    areas = np.r_[0, np.cumsum(heights * np.diff(ANGLES))] / (2 * np.pi)
    return float(np.sin(np.interp(both - first * second, areas - areas[len(areas) // 2], ANGLES)))


def attribute_correlations(states: BoolArray, shares: FloatArray) -> FloatArray:
    """(attributes, attributes)"""
    both = (states.T * shares) @ states
    mastery = both.diagonal()
    return np.asarray(np.vectorize(tetrachoric, [float])(mastery[:, None], mastery, both).round(6))
