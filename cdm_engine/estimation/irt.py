"""Fits one ability by marginal maximum likelihood, as a latent class model on quadrature nodes."""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit

from cdm_engine.arrays import FloatArray, Tabular
from cdm_engine.data.cohorts import cohort_categories, pass_rates, pool_cohorts, require_answers
from cdm_engine.data.passages import USUAL_EFFECT, Passages
from cdm_engine.data.patterns import Patterns
from cdm_engine.data.steps import ItemSteps
from cdm_engine.estimation.fitting import MAX_STEPS
from cdm_engine.estimation.objective import CohortTerm, Objective
from cdm_engine.estimation.optimiser import Descent, ProgressCallback
from cdm_engine.kernel.estep import EStep
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.model.ability import Fit2PL, Normals, StepCurves, quadrature_nodes
from cdm_engine.model.effects import LARGEST
from cdm_engine.model.parameterisation import Bounded

EFFECTS = Bounded(0, LARGEST)  # of the passages


def fit_2pl(
    responses: Tabular | Patterns | Sequence[Patterns],
    *,
    weights: ArrayLike | None = None,
    start: Fit2PL | None = None,
    fixed: Collection[str] = (),
    max_steps: int = MAX_STEPS,
    progress: ProgressCallback | None = None,
) -> Fit2PL:
    """Fit the GPCM, with arguments as in `fit`. The first cohort sets the scale, unless `fixed` items do.

    If the patterns name passages, each gets an effect, and the curves are averages over it.
    """
    patterns = pool_cohorts(responses, weights, None, start.categories_of(fixed) if start else {})
    categories = cohort_categories(patterns)
    steps = ItemSteps.of(categories)
    if not set(fixed) <= set(steps.items) & set(start.items if start else ()):
        raise ValueError("Fixed items must be in the responses and in `start`.")
    require_answers(steps, patterns, excused=fixed)
    # Items with as many steps are computed together, so they stand together among the coordinates.
    order = ItemSteps.of(dict(sorted(categories.items(), key=lambda pair: pair[1].n_steps)))
    passages = Passages.among(
        steps.items, {item: name for each in patterns for item, name in each.passages.items()}
    )
    effects = np.full(len(passages.effects), np.arcsin(np.sqrt(USUAL_EFFECT / LARGEST)))
    z = np.concatenate([*_start(order, patterns, start), np.zeros(2 * len(patterns)), effects])
    with single_threaded_blas():
        descent = Descent(_objective(order, patterns, fixed, passages), z, progress)
        descent.advance(max_steps)
    *curves, normals, effects = np.split(descent.point.z, np.cumsum([*(order.counts + 1), 2 * len(patterns)]))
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
        passages=passages.with_effects(EFFECTS.at(effects).values),
    )


def _objective(
    steps: ItemSteps, patterns: Sequence[Patterns], fixed: Collection[str], passages: Passages
) -> Objective:
    nodes, is_free = quadrature_nodes(steps), np.array([item not in fixed for item in steps.items])
    counts, items = np.unique(steps.counts, return_counts=True)
    curves = [StepCurves(nodes, is_free[steps.counts == count]) for count in counts]
    normals = Normals(nodes, (np.arange(len(patterns)) > 0) | bool(fixed))
    index = np.arange((len(steps) + len(patterns)) * len(nodes)).reshape(-1, len(nodes))
    terms = [
        CohortTerm(
            EStep(each, index[steps.rows(each.items)], None, testlets),
            index[len(steps) + n],
            index.size + np.arange(len(testlets.effects)),
        )
        for n, each in enumerate(patterns)
        for testlets in [passages.on(each.items)]
    ]
    sizes = [*((counts + 1) * items).tolist(), 2 * len(patterns), len(passages.effects)]
    return Objective([*curves, normals, EFFECTS], sizes, terms)


def _start(steps: ItemSteps, patterns: Sequence[Patterns], start: Fit2PL | None) -> list[FloatArray]:
    """Per item, its parameters in `start`, or rough ones from the odds of each category to the one below."""
    known = {item: start.parameters(item) for item in start.items} if start else {}
    rough = []
    for item, rates in zip(steps.items, np.split(pass_rates(steps, patterns), steps.firsts[1:]), strict=True):
        odds = logit(rates) + np.append(np.log1p(-rates[1:]), 0)
        is_known = len(known.get(item, ())) == len(rates) + 1
        rough.append(known[item] if is_known else np.append(1.0, 1.2 * odds))
    return rough
