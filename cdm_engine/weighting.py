"""What sampling weights and clusters cost in precision."""

import numpy as np
from scipy.special import ndtri, stdtrit

from cdm_engine.arrays import FloatArray, IntArray


def design_effects(values: FloatArray, weights: FloatArray, clusters: IntArray | None = None) -> FloatArray:
    """Per column of (students, columns): its weighted mean's variance, over that in a simple random sample.

    Never less than unequal weights alone would give, since a few clusters can agree by chance.
    """
    shares = weights / weights.sum()
    unequal = np.full(values.shape[1], len(shares) * shares @ shares)
    cluster = None if clusters is None else np.unique(clusters, return_inverse=True)[1]
    if cluster is None or not cluster.any():
        return unequal
    residuals = values - shares @ values
    totals = np.column_stack([np.bincount(cluster, shares * column) for column in residuals.T])
    clustered = (totals**2).sum(axis=0) * few_clusters(len(totals))
    return np.asarray(np.maximum(unequal, clustered * len(shares) / (shares @ residuals**2 + 1e-12)))


def few_clusters(count: int) -> float:
    """The factor on a clustered variance that gives a normal 95% interval the width of Student's."""
    return float(count / (count - 1) * (stdtrit(count - 1, 0.975) / ndtri(0.975)) ** 2)
