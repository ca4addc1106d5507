"""What the responses say about single items and pairs of items, whatever the model."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.patterns import Patterns
from cdm_engine.statistics.sampling import Sampling
from cdm_engine.threads import single_threaded_blas

BLOCK_CELLS = 2**19
CONSTANT = 1e-12  # a variance below this is rounding


@dataclass(frozen=True, eq=False)
class Margins:
    """Each matrix is (items, items), over the students who answered both; a diagonal is one item's."""

    items: tuple[str, ...]
    n_students: int
    counts: FloatArray  # students
    weights: FloatArray
    squares: FloatArray  # of the weights
    right: FloatArray  # the weight of those who got the row's item right
    both: FloatArray  # the weight of those who got both right
    forms: BoolArray  # (forms, items): each set of items that somebody answered
    form_squares: FloatArray  # (forms,) of the weights

    @classmethod
    def of(cls, patterns: Patterns, sampling: Sampling | None = None) -> Self:
        squares = (sampling or Sampling.of(patterns)).squares
        forms, form = _forms(patterns.answers >= 0)
        per_form = [
            np.bincount(form, each).astype(float) for each in (patterns.counts, patterns.weights, squares)
        ]
        is_right = patterns.answers == 1
        with single_threaded_blas():
            counts, weights, squared = (crossed(forms, each, forms) for each in per_form)
            right = crossed(is_right, patterns.weights, patterns.answers >= 0)
            both = crossed(is_right, patterns.weights, is_right)
        return cls(
            patterns.items, patterns.n_students, counts, weights, squared, right, both, forms, per_form[2]
        )

    @cached_property
    def effective(self) -> FloatArray:
        """The number of unweighted students that would be as precise (Kish)."""
        return ratio(self.weights**2, self.squares, 0)

    @cached_property
    def means(self) -> FloatArray:
        """Of the row's item; NaN for a pair that nobody saw."""
        return ratio(self.right, self.weights)

    @cached_property
    def products(self) -> FloatArray:
        return ratio(self.both, self.weights)

    @cached_property
    def covariances(self) -> FloatArray:
        return self.products - self.means * self.means.T

    @cached_property
    def correlations(self) -> FloatArray:
        """NaN also where one of the two items does not vary."""
        variances = self.means * (1 - self.means)
        spread = np.sqrt(np.where(variances > CONSTANT, variances, 0))
        return ratio(self.covariances, spread * spread.T).clip(-1, 1)


def ratio(above: FloatArray, below: FloatArray, otherwise: float = np.nan) -> FloatArray:
    """`otherwise` where `below` is not positive."""
    result = np.full(np.broadcast(above, below).shape, otherwise, dtype=float)
    np.divide(above, below, out=result, where=below > 0)
    return result


def number(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def crossed(left: BoolArray, weights: FloatArray, right: BoolArray) -> FloatArray:
    """left' diag(weights) right, without holding either in floats."""
    total = np.zeros((left.shape[1], right.shape[1]))
    for rows in row_blocks(*left.shape):
        total += (left[rows].T * weights[rows]) @ right[rows].astype(float)
    return total


def row_blocks(rows: int, columns: int) -> Iterator[slice]:
    step = max(512, BLOCK_CELLS // columns)
    return (slice(start, start + step) for start in range(0, rows, step))


def _forms(answered: BoolArray) -> tuple[BoolArray, np.typing.NDArray[np.intp]]:
    """The distinct rows, and which of them each row is."""
    if answered.all():
        return answered[:1], np.zeros(len(answered), dtype=np.intp)
    packed = np.ascontiguousarray(np.packbits(answered, axis=1))
    _, first, form = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), True, True)
    return answered[first], form
