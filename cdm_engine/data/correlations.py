"""The correlations between items' categories: as observed, and as a latent class model implies them.

A long paper has millions of pairs, so a matrix of them is changed in place wherever it can be.
"""

from collections.abc import Sequence

import numpy as np

from cdm_engine.arrays import FloatArray, crossed, row_blocks
from cdm_engine.data.coding import MISSING
from cdm_engine.data.patterns import Patterns
from cdm_engine.data.steps import ItemSteps

CONSTANT = 1e-12  # a variance below this is rounding


def observed_correlations(patterns: Patterns) -> tuple[FloatArray, FloatArray]:
    """Two (items, items) matrices: pairwise correlations, and the weight that answered each pair.

    A correlation is NaN unless both items vary among those students.
    """
    given, x = patterns.answers != MISSING, patterns.answers.clip(0).astype(np.int16)
    given = given[:, :1] if given.all() else given  # one column then stands for all
    weights = crossed(given, patterns.weights, given)
    mean, square, found = (crossed(a, patterns.weights, b) for a, b in ((x, given), (x * x, given), (x, x)))
    for sums in (mean, square, found):
        sums /= np.where(weights > 0, weights, np.nan)
    variance = square - mean**2
    deviation = np.sqrt(np.where(variance > CONSTANT, variance, np.nan))
    for rows in row_blocks(*found.shape):
        found[rows] -= mean[rows] * np.broadcast_to(mean.T, found.shape)[rows]
    found /= deviation
    found /= deviation.T
    return found.clip(-1, 1, out=found), np.broadcast_to(weights, found.shape)


def implied_correlations(steps: ItemSteps, success: FloatArray, shares: FloatArray) -> FloatArray:
    """(items, items): the correlations under local independence. The diagonal is not 1."""
    own = loadings(steps, success, shares)
    return own @ own.T


def loadings(steps: ItemSteps, success: FloatArray, shares: FloatArray) -> FloatArray:
    """(items, states): a factor of the implied correlations, which are the inner products of its rows."""
    at_least = steps.at_least(success)
    expected = steps.per_item(at_least)  # category
    means, squares = expected @ shares, steps.squares((at_least @ shares)[:, None])
    return np.asarray((expected - means[:, None]) / np.sqrt(squares - means[:, None] ** 2) * np.sqrt(shares))


def keep_between_passages(z: FloatArray, within: FloatArray, passages: Sequence[list[int]]) -> None:
    """Makes the (items, items) standardised residual correlations those of independent items, in place.

    Pairs within a passage are left out. If its n items correlate at r given ability, their mean residual with
    any other item has 1 + (n - 1) r times the usual variance, so it is shrunk. `within` is each passage's r.
    """
    for members, r in zip(passages, within, strict=True):
        z[np.ix_(members, members)] = 0
        excess = 1 - (1 + (len(members) - 1) * max(r, 0)) ** -0.5
        z[members] -= excess * z[members].mean(axis=0)
        z[:, members] -= excess * z[:, members].mean(axis=1, keepdims=True)


def within_passages(observed: FloatArray, loadings: FloatArray, passages: Sequence[list[int]]) -> FloatArray:
    """(passages,) the mean correlation of each one's items given the latent point. See `loadings`."""
    means = []
    for members in passages:
        implied, pairs = loadings[members] @ loadings[members].T, np.triu_indices(len(members), 1)
        left = np.sqrt(1 - implied.diagonal()).clip(0.1)
        partial = ((observed[np.ix_(members, members)] - implied) / np.outer(left, left))[pairs]
        means.append(np.nansum(partial) / max(np.isfinite(partial).sum(), 1))
    return np.array(means)
