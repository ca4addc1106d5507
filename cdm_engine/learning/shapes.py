"""The prior of one step's success probabilities, given how many attributes it requires.

A combination of those attributes has success = guess (1 - h) + top h + a normal deviation of its own, where
the height h follows one of a few shapes. Guess and top are normal too, so the whole prior is, and a row's
evidence has a closed form. Every shape gives each attribute a real effect: that is what lets the answers
speak against a 1, and not merely fail to speak for it.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray, IntArray

GUESS, TOP, END_SPREAD = 0.25, 0.8, 0.25  # wide enough for the hardest and the easiest items
# The spread around each shape: all-of, any-of, additive, and two loose ones for every other rule
SPREADS = np.array([0.03, 0.03, 0.04, 0.1, 0.16])
LOOSE = 3


class Shapes(NamedTuple):
    """The precision of a shape is identity / spread² - factor factor'."""

    mean: FloatArray  # (shapes, combinations)
    precision: FloatArray  # (shapes, combinations, combinations)
    factor: FloatArray  # (shapes, combinations, 2)
    pull: FloatArray  # (shapes, combinations) precision times mean
    constant: FloatArray  # (shapes,) the log density at 0, less that of 2π, with the shape's own log prior
    covers: IntArray  # (2, pairs): the second combination is the first with one more attribute


def combination_of(held: BoolArray) -> IntArray:
    """Each row as a number, with the first column as its lowest bit."""
    return held @ (1 << np.arange(held.shape[1]))


@cache
def shapes(size: int) -> Shapes:
    codes = np.arange(2**size)
    share = np.bitwise_count(codes) / size
    heights = np.array([share == 1, share > 0, share, share**2, share])
    ends, spreads = np.stack([1 - heights, heights], axis=2), SPREADS[:, None, None]
    inner = np.linalg.inv(np.eye(2) / END_SPREAD**2 + ends.mT @ ends / spreads**2)
    factor = ends @ np.linalg.cholesky(inner) / spreads**2  # by Woodbury's identity
    precision, mean = np.eye(len(codes)) / spreads**2 - factor @ factor.mT, ends @ [GUESS, TOP]
    pull = (precision @ mean[..., None])[..., 0]
    constant = (np.linalg.slogdet(precision)[1] - np.vecdot(mean, pull)) / 2 - np.log(len(heights))
    lower, bit = np.nonzero(~codes[:, None] >> np.arange(size) & 1)
    return Shapes(mean, precision, factor, pull, constant, np.array([lower, lower | 1 << bit]))
