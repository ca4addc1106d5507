"""One ability: the generalised partial credit model (GPCM; Muraki, 1992), which for one step is the 2PL.

It is a latent class model whose points are quadrature nodes on the ability scale.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, softmax

from cdm_engine.arrays import BoolArray, FloatArray, Tabular
from cdm_engine.data.categories import Categories
from cdm_engine.data.patterns import Patterns
from cdm_engine.data.steps import ItemSteps
from cdm_engine.kernel.averaging import map_posteriors
from cdm_engine.model.fit import Estimate
from cdm_engine.model.parameterisation import TINY_SHARE, Linearisation, blocks
from cdm_engine.model.space import LatentSpace

EDGE = 1e-12  # keeps probabilities off 0 and 1


class Abilities(NamedTuple):
    theta: FloatArray  # posterior mean (EAP)
    standard_error: FloatArray  # posterior standard deviation


@dataclass(frozen=True, eq=False, repr=False)
class Fit2PL(Estimate):
    """P(X = h) / P(X = h - 1) = exp(discrimination * theta + intercept_h); theta is normal in each cohort."""

    items: tuple[str, ...]
    discrimination: FloatArray  # (items,)
    intercept: FloatArray  # (steps,)
    means: FloatArray  # (cohorts,) the first is 0 unless items were fixed
    deviations: FloatArray  # (cohorts,) the first is 1 unless items were fixed
    categories: Mapping[str, Categories] = field(default_factory=dict)

    @property
    def difficulty(self) -> FloatArray:
        """(steps,) the ability at which a step's two categories are equally likely. They need not rise."""
        return -self.intercept / self.discrimination[self.item_steps.owners]

    @property
    def nodes(self) -> FloatArray:
        return quadrature_nodes(self.item_steps)

    @cached_property
    def success(self) -> FloatArray:
        """(steps, nodes): the chance of passing a step, once it is reached."""
        return np.vstack([self.curves(item)[0] for item in self.items])

    def parameters(self, item: str) -> FloatArray:
        """Its discrimination, then the intercept of each step."""
        rows = self.item_steps.spans[item]
        return np.append(self.discrimination[self.item_steps.owners[rows[0]]], self.intercept[rows])

    def curves(self, item: str) -> tuple[FloatArray, FloatArray]:
        """Its success (steps, nodes), and the derivatives (steps, nodes, parameters)."""
        success, jacobians = step_curves(self.parameters(item)[None], self.nodes)
        return success[0], jacobians[0]

    @property
    def shares(self) -> FloatArray:
        """(nodes,) over all cohorts."""
        shares: FloatArray = np.average(
            normal_shares(self.means, self.deviations, self.nodes), 0, self.cohort_sizes
        )
        return shares

    @cached_property
    def space(self) -> LatentSpace:
        """Its coordinate is standardised in the first cohort."""
        return LatentSpace.of_abilities((self.nodes - self.means[0]) / self.deviations[0], self.shares)

    def cohort(self, index: int) -> Self:
        """The same items with one cohort's distribution, for scoring its students."""
        size = (self.cohort_sizes[index],)
        return replace(
            self, means=self.means[[index]], deviations=self.deviations[[index]], cohort_sizes=size
        )

    def abilities(self, responses: Tabular | Patterns) -> Abilities:
        """One result per row of `responses`; for `Patterns`, per row that was pooled."""
        patterns = self.pooled(responses)
        powers = np.column_stack([self.nodes, self.nodes**2])
        model = self.success_for(patterns), self.shares, self.passages.on(patterns.items)
        moments = map_posteriors(lambda _, posterior: posterior @ powers, patterns, *model)
        mean, square = np.concatenate(list(moments)).T
        return Abilities(mean[patterns.index], np.sqrt(np.maximum(square - mean**2, 0))[patterns.index])


def quadrature_nodes(steps: ItemSteps) -> FloatArray:
    """The grid gets finer as posteriors get narrower. An item's information grows with its steps squared."""
    information = steps.counts @ steps.counts
    return np.linspace(-6, 6, 64 if information <= 100 else 128 if information <= 400 else 256)


def step_curves(parameters: FloatArray, nodes: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The GPCM in sequential form: success (items, steps, nodes), and its derivatives (..., parameters).

    `parameters` holds each item's discrimination a and intercepts b_h. The log odds of passing step h are
    L_h = a theta + b_h + log(1 + exp(L_h+1)), without the last term at the last step.
    """
    items, steps = len(parameters), parameters.shape[1] - 1
    logits = parameters[:, :1, None] * nodes + parameters[:, 1:, None]
    jacobians = np.zeros((items, steps, len(nodes), 1 + steps))
    jacobians[..., 0], jacobians[..., 1:] = nodes, np.eye(steps)[:, None]
    for h in reversed(range(steps - 1)):
        logits[:, h] += np.logaddexp(0, logits[:, h + 1])
        jacobians[:, h] += expit(logits[:, h + 1, :, None]) * jacobians[:, h + 1]
    success = EDGE + (1 - 2 * EDGE) * expit(logits)
    return success, jacobians * ((success - EDGE) * (1 - EDGE - success))[..., None]


def normal_shares(means: FloatArray, deviations: FloatArray, nodes: FloatArray) -> FloatArray:
    shares: FloatArray = softmax(-(((nodes - means[:, None]) / deviations[:, None]) ** 2) / 2, axis=1)
    return shares + TINY_SHARE


@dataclass(frozen=True)
class StepCurves:
    """Items with equally many steps. Coordinates: each one's discrimination and intercepts."""

    nodes: FloatArray
    is_free: BoolArray  # (items,)

    def at(self, z: FloatArray) -> Linearisation:
        items = len(self.is_free)
        success, jacobians = step_curves(z.reshape(items, -1), self.nodes)
        jacobian = jacobians.reshape(items, -1, jacobians.shape[-1]) * self.is_free[:, None, None]
        return blocks(success.reshape(items, -1), jacobian)


@dataclass(frozen=True)
class Normals:
    """Coordinates: each cohort's mean and log standard deviation."""

    nodes: FloatArray
    is_free: BoolArray

    def at(self, z: FloatArray) -> Linearisation:
        means, deviations = z[::2, None], np.exp(z[1::2, None])
        shares = normal_shares(means.ravel(), deviations.ravel(), self.nodes)
        standard = (self.nodes - means) / deviations
        scores = np.stack([standard / deviations, standard**2], axis=2)
        scores -= shares[:, None] @ scores
        return blocks(shares, (shares * self.is_free[:, None])[:, :, None] * scores)
