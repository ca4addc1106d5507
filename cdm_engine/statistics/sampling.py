"""How the students were sampled: what a variance needs beyond the pooled weights."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from cdm_engine.arrays import FloatArray
from cdm_engine.patterns import Patterns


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
