"""Classical test theory, on the marks as they were given: difficulty, discrimination and Cronbach's alpha.

With missing answers, alpha is that of a test of the usual length with the mean variance and covariance.
Passages of very unequal length make it too low.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cdm_engine.arrays import BoolArray, FloatArray, IntArray, Tabular, number, ratio, row_blocks
from cdm_engine.data.correlations import CONSTANT
from cdm_engine.data.passages import parts_of
from cdm_engine.data.patterns import marks_by_item, weights_and_counts
from cdm_engine.findings import Finding, reason
from cdm_engine.kernel.threads import single_threaded_blas

NO_ALPHA = reason("statistics.no_alpha")
ITEMS_AT_ONCE = 256  # rows of the covariance matrix held at a time. It affects only speed and memory


@dataclass(frozen=True)
class ItemStatistics:
    item: str
    students: int
    mean_mark: float
    share_correct: float  # the mean mark, over the highest that was given
    item_rest_correlation: float | None
    alpha_if_dropped: float | None
    reason: Finding | None


@dataclass(frozen=True)
class Classical:
    # With missing answers, the alpha of a test of the mean length, with the mean variance and covariance
    alpha: float | None
    items: list[ItemStatistics]


@single_threaded_blas()
def classical_statistics(
    responses: Tabular,
    weights: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    items: Sequence[str] | None = None,
    passages: Mapping[str, str] | None = None,
) -> Classical:
    """Takes a table of marks, with arguments as in `pool`. `Patterns` no longer hold the marks.

    Alpha counts a passage as one part (Sireci, Thissen and Wainer, 1991), which is dropped whole.
    """
    by_item = marks_by_item(responses, items)
    marks = np.array(list(by_item.values())).T
    weights, counts = weights_and_counts(len(marks), weights, counts)
    answers, students, totals = _totals(marks, weights, counts)
    means, tops = ratio(totals, answers), np.fmax.reduce(marks, axis=0).astype(float)
    part = parts_of(list(by_item), passages or {})
    every = _alphas(
        by_part(marks, means, part), weights, np.bincount(part, np.nan_to_num(means)).astype(float)
    )
    alpha, alphas, correlations = every[0], every[1:][part], _item_rest(marks, weights, means)
    figures = zip(by_item, students, means, ratio(means, tops, 0), correlations, alphas, strict=True)
    return Classical(
        number(alpha),
        [
            ItemStatistics(item, round(n), float(mean), float(share), number(r), number(a), _reason(r, a))
            for item, n, mean, share, r, a in figures
        ],
    )


def by_part(marks: Tabular, means: FloatArray, part: IntArray) -> Tabular:
    """(rows, parts): each part's total, or NaN if it has no mark. Any other gap gets its item's mean."""
    if part.max() + 1 == len(part):
        return marks
    totals = np.empty((len(marks), part.max() + 1), np.promote_types(marks.dtype, np.float32))
    for n in range(totals.shape[1]):
        own = marks[:, part == n]
        filled = np.where(is_gap := np.isnan(own), np.nan_to_num(means[part == n]), own)
        totals[:, n] = np.where(is_gap.all(axis=1), np.nan, filled.sum(axis=1))
    return totals


def _reason(correlation: float, alpha: float) -> Finding | None:
    if np.isnan(correlation):
        return reason("statistics.constant_item")
    return NO_ALPHA if np.isnan(alpha) else None


def _centred(marks: Tabular, means: FloatArray | float) -> Iterator[tuple[slice, BoolArray, FloatArray]]:
    """Yields blocks of rows: the slice, which items were answered, and the centred marks (0 if missing)."""
    for rows in row_blocks(*marks.shape):
        answered = ~np.isnan(marks[rows])
        yield rows, answered, np.where(answered, marks[rows] - means, 0.0)


def _totals(marks: Tabular, weights: FloatArray, counts: FloatArray) -> FloatArray:
    """(3, items): the weight that answered each item, the students who did, and their weighted marks."""
    sums = np.zeros((3, marks.shape[1]))
    for rows, answered, own in _centred(marks, 0.0):
        sums += [weights[rows] @ answered, counts[rows] @ answered, weights[rows] @ own]
    return sums


def _alphas(marks: Tabular, weights: FloatArray, means: FloatArray) -> FloatArray:
    """Cronbach's alpha from pairwise covariances: for the whole test, and then without each item."""
    starts = range(0, len(means), ITEMS_AT_ONCE)
    blocks = (_pairs(marks, weights, means, slice(start, start + ITEMS_AT_ONCE)) for start in starts)
    diagonal, row_sums = np.concatenate(list(blocks), axis=-1).swapaxes(0, 1)
    (answers, pairs), (variances, covariances) = map(_sums, diagonal, row_sums - diagonal)
    total = variances + covariances
    is_defined = (pairs > CONSTANT * answers) & (total > CONSTANT * answers)
    return ratio(covariances * (pairs + answers), np.where(is_defined, total * pairs, 0)).clip(max=1)


def _pairs(marks: Tabular, weights: FloatArray, means: FloatArray, items: slice) -> FloatArray:
    """Summarises some rows of two item-by-item matrices, so that neither is ever held whole.

    The matrices are the weight that answered each pair, and its sum of products about the pair's own means.
    The result is (matrix, 2, items): each row's diagonal entry, and its sum.
    """
    sums = np.zeros((4, len(means[items]), len(means)))
    for rows, answered, own in _centred(marks, means):
        given = answered.astype(float)
        counted, weighted = (each[:, items].T * weights[rows] for each in (given, own))
        for total, left, right in zip(sums, (counted, weighted) * 2, (given, given, own, own), strict=True):
            total += left @ right
    together, offsets, others_offsets, products = sums
    matrices = together, products - ratio(offsets * others_offsets, together, 0)
    return np.array([[np.diag(each[:, items]), each.sum(axis=1)] for each in matrices])


def _sums(diagonal: FloatArray, off_diagonal: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The sums on and off a symmetric matrix's diagonal: over all items, and then without each."""
    return diagonal.sum() - np.r_[0, diagonal], off_diagonal.sum() - 2 * np.r_[0, off_diagonal]


def _item_rest(marks: Tabular, weights: FloatArray, means: FloatArray) -> FloatArray:
    """Correlates each item with the rest score: a student's mean centred mark on their other items."""
    sums = np.zeros((6, len(means)))
    for rows, answered, own in _centred(marks, means):
        others = answered.sum(axis=1, keepdims=True) - 1
        rest = (own.sum(axis=1, keepdims=True) - own) * answered / np.maximum(others, 1)
        counted = weights[rows] * (others[:, 0] > 0)
        sums += [counted @ each for each in (answered, own, rest, own * own, rest * rest, own * rest)]
    x, y, xx, yy, xy = ratio(sums[1:], sums[0], 0)
    variances = np.array([xx - x * x, yy - y * y])
    return ratio(xy - x * y, np.sqrt(np.where(variances > CONSTANT, variances, 0).prod(axis=0))).clip(-1, 1)
