"""The two-parameter logistic model: a latent class model whose states are points on the ability scale."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit, softmax

from cdm_engine.arrays import BoolArray, FloatArray, Tabular
from cdm_engine.estimation.descent import Descent, Watcher
from cdm_engine.estimation.objective import Objective, Term
from cdm_engine.estimation.parameterisation import TINY_SHARE, Local, blocks
from cdm_engine.fitting import MAX_STEPS
from cdm_engine.kernel.estep import map_posteriors
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.patterns import Patterns, item_rows, pool_cohorts, pool_for, require_answers, right_shares
from cdm_engine.results import Estimate

EDGE = 1e-12  # keeps probabilities off 0 and 1


class Abilities(NamedTuple):
    theta: FloatArray  # posterior mean (EAP)
    standard_error: FloatArray  # posterior standard deviation


@dataclass(frozen=True, eq=False, repr=False)
class Fit2PL(Estimate):
    """P(right) = logistic(discrimination * theta + intercept), with theta normal in each cohort."""

    items: tuple[str, ...]
    discrimination: FloatArray
    intercept: FloatArray
    means: FloatArray  # (cohorts,) the first is 0 unless items were fixed
    deviations: FloatArray  # (cohorts,) the first is 1 unless items were fixed

    @property
    def difficulty(self) -> FloatArray:
        return -self.intercept / self.discrimination

    @property
    def nodes(self) -> FloatArray:
        return _nodes(len(self.items))

    @property
    def success(self) -> FloatArray:
        """(items, nodes)"""
        return _curves(self.discrimination, self.intercept, self.nodes)

    @property
    def shares(self) -> FloatArray:
        """(nodes,) over all cohorts."""
        shares: FloatArray = np.average(
            _normal(self.means, self.deviations, self.nodes), 0, self.cohort_sizes
        )
        return shares

    def cohort(self, index: int) -> Self:
        """The same items with one cohort's distribution, for scoring its students."""
        size = (self.cohort_sizes[index],)
        return replace(
            self, means=self.means[[index]], deviations=self.deviations[[index]], cohort_sizes=size
        )

    def abilities(self, responses: Tabular | Patterns) -> Abilities:
        """One result per row of `responses`; for `Patterns`, per row that was pooled."""
        patterns = pool_for(responses, self.items)
        powers = np.column_stack([self.nodes, self.nodes**2])
        success = self.success[item_rows(self.items, patterns)]
        moments = map_posteriors(lambda _, posterior: posterior @ powers, patterns, success, self.shares)
        mean, square = np.concatenate(list(moments)).T
        return Abilities(mean[patterns.index], np.sqrt(np.maximum(square - mean**2, 0))[patterns.index])


def fit_2pl(
    responses: Tabular | Patterns | Sequence[Patterns],
    *,
    weights: ArrayLike | None = None,
    start: Fit2PL | None = None,
    fixed: Collection[str] = (),
    max_steps: int = MAX_STEPS,
    progress: Watcher | None = None,
) -> Fit2PL:
    """Fit the 2PL, with arguments as in `fit`. The first cohort sets the scale, unless `fixed` items do."""
    patterns = pool_cohorts(responses, weights, None)
    items = tuple(dict.fromkeys(item for cohort in patterns for item in cohort.items))
    if not set(fixed) <= set(items) & set(start.items if start else ()):
        raise ValueError("Fixed items must be in the responses and in `start`.")
    require_answers(items, patterns, excused=fixed)
    nodes = _nodes(len(items))
    curves = _Curves(nodes, np.array([item not in fixed for item in items]))
    normals = _Normals(nodes, (np.arange(len(patterns)) > 0) | bool(fixed))
    index = np.arange((len(items) + len(patterns)) * len(nodes)).reshape(-1, len(nodes))
    terms = [
        Term(each, index[item_rows(items, each)], index[len(items) + n]) for n, each in enumerate(patterns)
    ]
    z = np.r_[_start(items, patterns, start).ravel(), np.zeros(2 * len(patterns))]
    with single_threaded_blas():
        descent = Descent(
            Objective([curves, normals], [2 * len(items), 2 * len(patterns)], terms), z, progress
        )
        descent.advance(max_steps)
    first, second = descent.point.z.reshape(-1, 2).T
    return Fit2PL(
        deviance=descent.point.deviance,
        n_parameters=2 * int(curves.is_free.sum() + normals.is_free.sum()),
        cohort_sizes=tuple(each.n_students for each in patterns),
        converged=descent.converged,
        steps=descent.steps,
        items=items,
        discrimination=first[: len(items)],
        intercept=second[: len(items)],
        means=first[len(items) :],
        deviations=np.exp(second[len(items) :]),
    )


@dataclass(frozen=True)
class _Curves:
    """Coordinates: each item's discrimination and intercept."""

    nodes: FloatArray
    is_free: BoolArray

    def at(self, z: FloatArray) -> Local:
        success = _curves(z[::2], z[1::2], self.nodes)
        rise = (success - EDGE) * (1 - EDGE - success) * self.is_free[:, None]
        return blocks(success, np.stack([rise * self.nodes, rise], axis=2))


@dataclass(frozen=True)
class _Normals:
    """Coordinates: each cohort's mean and log standard deviation."""

    nodes: FloatArray
    is_free: BoolArray

    def at(self, z: FloatArray) -> Local:
        means, deviations = z[::2, None], np.exp(z[1::2, None])
        shares = _normal(means.ravel(), deviations.ravel(), self.nodes)
        standard = (self.nodes - means) / deviations
        scores = np.stack([standard / deviations, standard**2], axis=2)
        scores -= shares[:, None] @ scores
        return blocks(shares, (shares * self.is_free[:, None])[:, :, None] * scores)


def _nodes(n_items: int) -> FloatArray:
    """More items make a posterior narrower, so the grid gets finer."""
    return np.linspace(-6, 6, 64 if n_items <= 100 else 128 if n_items <= 400 else 256)


def _curves(discrimination: FloatArray, intercept: FloatArray, nodes: FloatArray) -> FloatArray:
    success: FloatArray = EDGE + (1 - 2 * EDGE) * expit(np.outer(discrimination, nodes) + intercept[:, None])
    return success


def _normal(means: FloatArray, deviations: FloatArray, nodes: FloatArray) -> FloatArray:
    shares: FloatArray = softmax(-(((nodes - means[:, None]) / deviations[:, None]) ** 2) / 2, axis=1)
    return shares + TINY_SHARE


def _start(items: tuple[str, ...], patterns: Sequence[Patterns], start: Fit2PL | None) -> FloatArray:
    z = np.column_stack([np.ones(len(items)), 1.2 * logit(right_shares(items, patterns))])
    if start:
        known = dict(zip(start.items, zip(start.discrimination, start.intercept, strict=True), strict=True))
        return np.array([known.get(item, row) for item, row in zip(items, z, strict=True)])
    return z
