"""Progression levels: cuts on the ability scale, and the states, attributes and students between them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import ndtr

from cdm_engine.arrays import FloatArray, IntArray, Tabular
from cdm_engine.pathways.network import Network

CHUNK_CELLS = 2**21  # rows x frequent states held at a time. It affects only speed and memory


@dataclass(frozen=True, eq=False)
class Progression:
    """Levels count from 1, and an ability on a cut belongs to the level above it."""

    network: Network
    theta: FloatArray  # (states,) mean ability; NaN where a state has no students
    cuts: FloatArray  # (levels - 1,), rising

    def level_of(self, theta: FloatArray) -> IntArray:
        return level_of(self.cuts, theta)

    @cached_property
    def path_levels(self) -> IntArray:
        """The level of each state on the dominant path. An empty bridge is placed between its neighbours."""
        theta = self.theta[self.network.dominant_path]
        known = np.flatnonzero(np.isfinite(theta))
        return self.level_of(np.interp(np.arange(len(theta)), known, theta[known]))

    @property
    def attribute_levels(self) -> IntArray:
        """(attributes,): the level at which the dominant path gains each."""
        return self.path_levels[1:][np.argsort(self.network.order)]


def level_of(cuts: FloatArray, values: FloatArray) -> IntArray:
    return np.searchsorted(cuts, values, side="right") + 1


def level_probability(cuts: FloatArray, levels: IntArray, theta: FloatArray, error: FloatArray) -> FloatArray:
    """The chance that the true ability lies in each given level, under a normal posterior."""
    bounds = np.r_[-np.inf, cuts, np.inf]
    return np.asarray(ndtr((bounds[levels] - theta) / error) - ndtr((bounds[levels - 1] - theta) / error))


def progression(
    network: Network, theta: Tabular, cuts: Sequence[float] | None = None, n_levels: int = 3
) -> Progression:
    """Divides the network into levels, at the given cuts or else at `even_cuts`."""
    means = _padded(network, theta)
    if not np.isfinite(means[network.is_frequent]).all():
        raise ValueError("Every frequent state needs a mean ability.")
    if cuts is None:
        return Progression(network, means, even_cuts(network, means, n_levels))
    if not (np.isfinite(cuts).all() and (np.diff(cuts) >= 0).all()):
        raise ValueError(f"Cuts must be rising numbers, not {list(cuts)}.")
    return Progression(network, means, np.array(cuts, dtype=float))


def even_cuts(network: Network, theta: Tabular, n_levels: int) -> FloatArray:
    """Finds cuts that divide the numbers of attributes held, 0 to K, evenly among the levels.

    Each cut lies midway between the mean abilities of those who hold m and m + 1, so it moves smoothly with
    the data, where a best partition of the states jumps between near ties. Few attributes give fewer
    levels.
    """
    means = _padded(network, theta)
    held, students = network.states.sum(axis=1), np.where(np.isfinite(means), network.students, 0)
    sizes, sums = (np.bincount(held, each) for each in (students, students * np.nan_to_num(means)))
    counts = np.flatnonzero(sizes)
    by_count = isotonic_regression(sums[counts] / sizes[counts], weights=sizes[counts]).x
    firsts = np.unique(np.floor(len(sizes) * np.arange(1, n_levels) / n_levels + 0.5))
    firsts = firsts[(firsts > counts[0]) & (firsts <= counts[-1])]
    return np.unique(np.interp(firsts - 0.5, counts, by_count))


def _padded(network: Network, theta: Tabular) -> FloatArray:
    means = np.asarray(theta, dtype=float)
    return np.pad(means, (0, len(network.states) - len(means)), constant_values=np.nan)


def cluster(network: Network, state: IntArray, mastery: FloatArray) -> IntArray:
    """Assigns each row to its own state if that is frequent, or else to the nearest frequent state.

    The distance is Euclidean, from the row's probabilities of mastery: K-means with fixed centres.
    """
    positions = np.flatnonzero(network.is_frequent)
    centres = network.states[positions].astype(float)
    clusters, rare = state.astype(np.intp), np.flatnonzero(~network.is_frequent[state])
    for rows in np.array_split(rare, len(rare) * len(centres) // CHUNK_CELLS + 1):
        clusters[rows] = positions[((1 - 2 * mastery[rows]) @ centres.T).argmin(axis=1)]
    return clusters
