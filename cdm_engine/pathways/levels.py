"""Progression levels: cuts on the ability scale, and the states, attributes and students between them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from cdm_engine.arrays import FloatArray, IntArray, Tabular
from cdm_engine.pathways.network import Network

RESOLUTION = 0.005  # abilities closer than this may be pooled, which bounds the search for cuts
CHUNK_CELLS = 2**21


@dataclass(frozen=True, eq=False)
class Progression:
    """Levels count from 1, and an ability on a cut belongs to the level above it."""

    network: Network
    theta: FloatArray  # (states,) mean ability; NaN where a state has no students
    cuts: FloatArray  # (levels - 1,), rising

    def level_of(self, theta: FloatArray) -> IntArray:
        return np.searchsorted(self.cuts, theta, side="right") + 1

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

    def level_probability(self, theta: FloatArray, standard_error: FloatArray) -> FloatArray:
        """The chance that the true ability lies in the level of its estimate, under a normal posterior."""
        bounds, levels = np.r_[-np.inf, self.cuts, np.inf], self.level_of(theta)
        upper, lower = (
            (bounds[levels] - theta) / standard_error,
            (bounds[levels - 1] - theta) / standard_error,
        )
        return np.asarray(ndtr(upper) - ndtr(lower))


def progression(
    network: Network, theta: Tabular, cuts: Sequence[float] | None = None, n_levels: int = 3
) -> Progression:
    """Levels from the given cuts, or else from the best partition of the frequent states' mean abilities."""
    means = np.asarray(theta, dtype=float)
    means = np.pad(means, (0, len(network.states) - len(means)), constant_values=np.nan)
    frequent = network.is_frequent
    if not np.isfinite(means[frequent]).all():
        raise ValueError("Every frequent state needs a mean ability.")
    if cuts is None:
        return Progression(network, means, best_cuts(means[frequent], network.students[frequent], n_levels))
    if not (np.isfinite(cuts).all() and (np.diff(cuts) > 0).all()):
        raise ValueError(f"Cuts must be rising numbers, not {list(cuts)}.")
    return Progression(network, means, np.array(cuts, dtype=float))


def best_cuts(theta: FloatArray, weights: FloatArray, n_levels: int) -> FloatArray:
    """The cuts that leave the least weighted variance within levels; fewer if there are too few values."""
    order = np.argsort(theta)
    theta, weights = theta[order], weights[order]
    bounds = np.r_[np.unique(np.round(theta / RESOLUTION), return_index=True)[1], len(theta)]
    mass, moment = (np.r_[0, np.cumsum(values)][bounds] for values in (weights, weights * theta))
    spanned = mass - mass[:, None]  # [from, to]
    explained = np.full(spanned.shape, -np.inf)
    np.divide((moment - moment[:, None]) ** 2, spanned, out=explained, where=spanned > 0)
    best, starts = (
        explained[0],
        np.empty((len(bounds), 0), dtype=int),
    )  # of the best partition up to each bound
    for _ in range(min(n_levels, len(bounds) - 1) - 1):
        extended = best[:, None] + explained
        last = extended.argmax(axis=0)
        best, starts = extended.max(axis=0), np.column_stack([starts[last], last])
    first = bounds[starts[-1]]
    return np.asarray((theta[first - 1] + theta[first]) / 2)


def cluster(network: Network, state: IntArray, mastery: FloatArray) -> IntArray:
    """Each row's own state if frequent, else the frequent one nearest to its mastery probabilities."""
    positions = np.flatnonzero(network.is_frequent)
    centres = network.states[positions].astype(float)
    clusters, rare = state.astype(np.intp), np.flatnonzero(~network.is_frequent[state])
    for rows in np.array_split(rare, len(rare) * len(centres) // CHUNK_CELLS + 1):
        clusters[rows] = positions[((1 - 2 * mastery[rows]) @ centres.T).argmin(axis=1)]
    return clusters
