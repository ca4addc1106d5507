"""How the students were sampled: what a variance needs beyond the pooled weights."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from cdm_engine.arrays import FloatArray
from cdm_engine.patterns import Patterns
from cdm_engine.weighting import few_clusters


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
        squares = np.bincount(pooled, scaled**2, len(each)).astype(float)
        if clusters is None:
            return cls(squares)
        names, cluster = np.unique(np.asarray(clusters), return_inverse=True)
        if len(names) < 2:
            raise ValueError("Clustered standard errors need at least two clusters.")
        return cls(squares, sparse.csc_array((scaled, (cluster, pooled)), (len(names), len(each))))

    def is_simple(self, patterns: Patterns) -> bool:
        """Whether the students are independent and weigh the same."""
        return self.clusters is None and np.allclose(self.squares, patterns.weights)

    def design_effect(self, patterns: Patterns, values: FloatArray) -> float:
        """Of (rows, columns): the variance of their means, over that in a simple random sample.

        Never less than unequal weights alone would give, since a few clusters can agree by chance.
        """
        unequal = float(self.squares.sum() / patterns.weights.sum())
        if self.clusters is None:
            return unequal
        centred = values - np.average(values, axis=0, weights=patterns.weights)
        between = ((self.clusters @ centred) ** 2).sum() * few_clusters(self.clusters.shape[0])
        return max(unequal, float(between / ((patterns.weights @ centred**2).sum() + 1e-12)))

    def merged(self, most: int) -> sparse.csr_array:
        """(clusters, rows) weights, with the clusters dealt into at most this many larger ones."""
        if self.clusters is None:
            return sparse.csr_array((0, len(self.squares)))
        most, cells = min(most, self.clusters.shape[0]), self.clusters.tocoo()
        return sparse.csr_array((cells.data, (cells.row % most, cells.col)), (most, len(self.squares)))
