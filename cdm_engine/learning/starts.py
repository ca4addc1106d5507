"""Where a search starts: the items' rotated factors, or a matrix with one attribute more or fewer."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.design.identifiability import MIN_ITEMS

SALIENT = 0.5  # of the largest loading


def factor_start(correlations: FloatArray, attributes: int) -> BoolArray:
    """(items, attributes): principal axes, rotated by promax (Hendrickson and White) and cut."""
    is_known = np.isfinite(correlations) & ~np.eye(len(correlations), dtype=bool)
    filled = np.where(is_known, correlations, 0)
    for rank in [1] * 10 + [attributes] * 10:  # the factors fill the diagonal, and pairs that nobody saw
        values, vectors = np.linalg.eigh(filled)
        loadings = vectors[:, -rank:] * np.sqrt(values[-rank:].clip(1e-6))
        filled = np.where(is_known, correlations, loadings @ loadings.T)
    loadings = _promax(loadings / (np.linalg.norm(loadings, axis=1, keepdims=True) + 1e-9))
    loadings *= np.where((loadings**3).sum(axis=0) < 0, -1, 1)
    entries: BoolArray = loadings >= SALIENT * loadings.max(axis=1, keepdims=True)
    np.put_along_axis(entries, loadings.argmax(axis=1, keepdims=True), True, axis=1)
    np.put_along_axis(entries, np.argsort(-loadings, axis=0)[:MIN_ITEMS], True, axis=0)
    return entries


def leftover_groups(residuals: FloatArray, count: int) -> list[BoolArray]:
    """Distinct groups of items that correlate more than the model says, the strongest first.

    From each item, the power method on weights that cannot be negative finds its nearest group.
    """
    excess = np.nan_to_num(residuals) * ~np.eye(len(residuals), dtype=bool)
    weights, damping = np.eye(len(excess)), np.abs(excess).max()
    for _ in range(15):
        weights = (excess @ weights + damping * weights).clip(0)
        weights /= np.linalg.norm(weights, axis=0) + 1e-12
    groups: list[BoolArray] = []
    for each in weights.T[np.argsort(-np.vecdot(weights.T @ excess, weights.T), kind="stable")]:
        group = each > SALIENT * each.max()
        group[np.argsort(-(each + 1e-3 * excess @ each))[:MIN_ITEMS]] = True
        if all(2 * (group & other).sum() <= (group | other).sum() for other in groups):
            groups.append(group)
    return groups[:count]


def merged_starts(entries: BoolArray, states: BoolArray, shares: FloatArray) -> list[BoolArray]:
    """Without each attribute in turn. An item left with none takes the one that went most with it."""
    together = np.cov(states.T, aweights=shares, ddof=0)
    closeness = together / np.sqrt(together.diagonal()) - 2 * np.eye(len(together))
    starts = []
    for dropped, nearest in enumerate(closeness.argmax(axis=1)):
        start = entries.copy()
        start[entries[:, dropped] & (entries.sum(axis=1) == 1), nearest] = True
        starts.append(np.delete(start, dropped, axis=1))
    return starts


def narrowed(entries: BoolArray, most: int) -> BoolArray:
    """An attribute with more than `most` items gives up those that have most others."""
    entries = entries.copy()
    for column in entries.T:
        others = np.where(column, entries.sum(axis=1) - 1, 0)
        surplus = np.clip(column.sum() - most, 0, np.count_nonzero(others))
        column[np.argsort(-others, kind="stable")[:surplus]] = False
    return entries


def matching(columns: FloatArray, target: FloatArray | BoolArray) -> IntArray:
    """The order of `columns` that agrees best with `target`, whose NaN cells say nothing."""
    distances = np.nansum(np.abs(target[:, :, None] - columns[:, None]), axis=0)
    order: IntArray = linear_sum_assignment(distances)[1]
    return order


def _promax(loadings: FloatArray) -> FloatArray:
    rotated = loadings
    for _ in range(50):  # varimax
        left, _, right = np.linalg.svd(loadings.T @ (rotated**3 - rotated * (rotated**2).mean(axis=0)))
        rotated = loadings @ left @ right
    oblique = rotated @ np.linalg.lstsq(rotated, rotated**3)[0]
    return np.asarray(oblique / (np.abs(oblique).max(axis=0) + 1e-9))
