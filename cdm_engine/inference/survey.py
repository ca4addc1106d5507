"""The survey design: how the students were sampled, and what weights and clusters cost in precision."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import ndtri, stdtrit

from cdm_engine.arrays import FloatArray, IntArray
from cdm_engine.patterns import Patterns

Z = 1.959964  # half a 95% interval, in standard errors


@dataclass(frozen=True, eq=False)
class Sampling:
    squares: FloatArray  # (rows,) the sum of each pooled row's squared weights
    clusters: sparse.csc_array | None = None  # (clusters, rows) weights

    @classmethod
    def of(
        cls,
        patterns: Patterns,
        weights: ArrayLike | None = None,
        clusters: ArrayLike | None = None,
        rows: ArrayLike | None = None,
    ) -> Self:
        """From each student's weight and cluster, such as their school.

        `rows` gives each student's row in the table that was pooled, if that did not have one per student.
        Without `weights`, students who gave the same answers are taken to weigh the same.
        """
        each = patterns.weights / patterns.counts
        if weights is None and clusters is None:
            return cls(patterns.weights * each)
        pooled = patterns.index if rows is None else patterns.index[np.asarray(rows)]
        scaled = each[pooled] if weights is None else np.asarray(weights, dtype=float)
        scaled = scaled * (patterns.weights.sum() / scaled.sum())
        sampling = cls._of_students(pooled, scaled, clusters, len(each))
        if clusters is not None and sampling.clusters is None:
            raise ValueError("Clustered standard errors need at least two clusters.")
        return sampling

    @classmethod
    def _of_students(cls, rows: IntArray, weights: FloatArray, clusters: ArrayLike | None, size: int) -> Self:
        """A single cluster counts as none."""
        squares = np.bincount(rows, weights**2, size).astype(float)
        names, cluster = np.unique([] if clusters is None else np.asarray(clusters), return_inverse=True)
        if len(names) < 2:
            return cls(squares)
        return cls(squares, sparse.csc_array((weights, (cluster, rows)), (len(names), size)))

    def is_simple(self, patterns: Patterns) -> bool:
        """Whether the students are independent and weigh the same."""
        return self.clusters is None and np.allclose(self.squares, patterns.weights)

    def design_effect(self, patterns: Patterns, values: FloatArray) -> float:
        """One for all columns of (rows, columns), whose variances are summed."""
        return float(self._design_effect(patterns.weights, values, axis=None))

    def _design_effect(self, weights: FloatArray, values: FloatArray, axis: int | None) -> FloatArray:
        """Kish's: the variance of a weighted mean, over that in a simple random sample.

        Never less than unequal weights alone would give, since a few clusters can agree by chance.
        """
        centred = values - np.average(values, axis=0, weights=weights)
        within, between = (weights[:, None] * centred**2).sum(axis), 0.0
        if self.clusters is not None:
            between = ((self.clusters @ centred) ** 2).sum(axis) * few_clusters(self.clusters.shape[0])
        return np.asarray(np.maximum(self.squares.sum() / weights.sum(), between / (within + 1e-12)))

    def merged(self, most: int) -> sparse.csr_array:
        """(clusters, rows) weights, with the clusters dealt into at most this many larger ones."""
        if self.clusters is None:
            return sparse.csr_array((0, len(self.squares)))
        most, cells = min(most, self.clusters.shape[0]), self.clusters.tocoo()
        return sparse.csr_array((cells.data, (cells.row % most, cells.col)), (most, len(self.squares)))


def design_effects(values: FloatArray, weights: FloatArray, clusters: IntArray | None = None) -> FloatArray:
    """One per column of (students, columns), from each student's weight and cluster."""
    weights = weights / weights.mean()
    sampling = Sampling._of_students(np.arange(len(weights)), weights, clusters, len(weights))
    return sampling._design_effect(weights, values, axis=0)


def few_clusters(count: int) -> float:
    """The factor on a clustered variance that gives a normal 95% interval the width of Student's."""
    return float(count / (count - 1) * (stdtrit(count - 1, 0.975) / ndtri(0.975)) ** 2)
