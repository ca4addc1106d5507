"""One ability: the generalised partial credit model (GPCM; Muraki), which for one step is the 2PL.

It is fitted as a latent class model whose states are points on the ability scale.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit

from cdm_engine.arrays import FloatArray, Tabular
from cdm_engine.categories import Categories
from cdm_engine.cohorts import cohort_categories, pass_rates, pool_cohorts, require_answers
from cdm_engine.estimation.curves import Curves, Normals, normal_shares, step_curves
from cdm_engine.estimation.descent import Descent, Watcher
from cdm_engine.estimation.objective import Objective, Term
from cdm_engine.fitting import MAX_STEPS
from cdm_engine.kernel.averaging import map_posteriors
from cdm_engine.kernel.estep import EStep
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.patterns import Patterns
from cdm_engine.results import Estimate
from cdm_engine.steps import ItemSteps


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
        return _nodes(self.item_steps)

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
        success, slopes = step_curves(self.parameters(item)[None], self.nodes)
        return success[0], slopes[0]

    @property
    def shares(self) -> FloatArray:
        """(nodes,) over all cohorts."""
        shares: FloatArray = np.average(
            normal_shares(self.means, self.deviations, self.nodes), 0, self.cohort_sizes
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
        patterns = self.pooled(responses)
        powers = np.column_stack([self.nodes, self.nodes**2])
        success = self.success_for(patterns)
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
    """Fit the GPCM, with arguments as in `fit`. The first cohort sets the scale, unless `fixed` items do."""
    patterns = pool_cohorts(responses, weights, None, start.categories_of(fixed) if start else {})
    categories = cohort_categories(patterns)
    steps = ItemSteps.of(categories)
    if not set(fixed) <= set(steps.items) & set(start.items if start else ()):
        raise ValueError("Fixed items must be in the responses and in `start`.")
    require_answers(steps, patterns, excused=fixed)
    # Items with as many steps are computed together, so they stand together among the coordinates.
    order = ItemSteps.of(dict(sorted(categories.items(), key=lambda pair: pair[1].n_steps)))
    z = np.concatenate([*_start(order, patterns, start), np.zeros(2 * len(patterns))])
    with single_threaded_blas():
        descent = Descent(_objective(order, patterns, fixed), z, progress)
        descent.advance(max_steps)
    *curves, normals = np.split(descent.point.z, np.cumsum(order.counts + 1))
    found = dict(zip(order.items, curves, strict=True))
    return Fit2PL(
        deviance=descent.point.deviance,
        n_parameters=len(z) - (sum(len(found[item]) for item in set(fixed)) or 2),
        cohort_sizes=tuple(each.n_students for each in patterns),
        converged=descent.converged,
        steps=descent.steps,
        items=steps.items,
        discrimination=np.array([found[item][0] for item in steps.items]),
        intercept=np.concatenate([found[item][1:] for item in steps.items]),
        means=normals[::2],
        deviations=np.exp(normals[1::2]),
        categories=categories,
    )


def _objective(steps: ItemSteps, patterns: Sequence[Patterns], fixed: Collection[str]) -> Objective:
    nodes, is_free = _nodes(steps), np.array([item not in fixed for item in steps.items])
    counts, sizes = np.unique(steps.counts, return_counts=True)
    curves = [Curves(nodes, is_free[steps.counts == count]) for count in counts]
    normals = Normals(nodes, (np.arange(len(patterns)) > 0) | bool(fixed))
    index = np.arange((len(steps) + len(patterns)) * len(nodes)).reshape(-1, len(nodes))
    terms = [
        Term(EStep(each, index[steps.rows(each.items)]), index[len(steps) + n])
        for n, each in enumerate(patterns)
    ]
    return Objective([*curves, normals], [*((counts + 1) * sizes).tolist(), 2 * len(patterns)], terms)


def _nodes(steps: ItemSteps) -> FloatArray:
    """The grid gets finer as posteriors get narrower. An item's information grows with its steps squared."""
    information = steps.counts @ steps.counts
    return np.linspace(-6, 6, 64 if information <= 100 else 128 if information <= 400 else 256)


def _start(steps: ItemSteps, patterns: Sequence[Patterns], start: Fit2PL | None) -> list[FloatArray]:
    """Per item, its parameters in `start`, or rough ones from the odds of each category to the one below."""
    known = {item: start.parameters(item) for item in start.items} if start else {}
    rough = []
    for item, rates in zip(steps.items, np.split(pass_rates(steps, patterns), steps.firsts[1:]), strict=True):
        odds = logit(rates) + np.append(np.log1p(-rates[1:]), 0)
        is_known = len(known.get(item, ())) == len(rates) + 1
        rough.append(known[item] if is_known else np.append(1.0, 1.2 * odds))
    return rough
