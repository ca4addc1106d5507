"""Fits a diagnostic model by drawing from its posterior."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from cdm_engine.arrays import BoolArray, FloatArray, Tabular, ratio
from cdm_engine.classification import classify
from cdm_engine.estimation.structure import Structure
from cdm_engine.fitting import fit
from cdm_engine.inference.posterior.chain import Chain, spaced
from cdm_engine.inference.posterior.determination import determination
from cdm_engine.inference.posterior.draws import FEWEST_EFFECTIVE, Posterior, effective_draws
from cdm_engine.inference.posterior.items import Items
from cdm_engine.inference.posterior.likelihood import Likelihood
from cdm_engine.inference.posterior.shares import SHARES
from cdm_engine.inference.survey import Sampling
from cdm_engine.kernel.estep import expect
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.models import ItemModel
from cdm_engine.patterns import Patterns, pool
from cdm_engine.qmatrix import QMatrix
from cdm_engine.results import Fit

DRAWS = 200
FEWEST_DRAWS, MOST_SCORING_DRAWS = 24, 64
MASTERY_DRAWS = 500
STORED_CELLS = 2**20  # draws x states
SCORED_CELLS = 2**28  # draws x rows x states
FEWEST_STEPS = 800
LONGEST = 5  # times the steps that a chain first takes
ENOUGH_EFFECTIVE = 30
WORK = 7e10  # of a chain, in rows x states of 20 items


def fit_posterior(
    responses: Tabular | Patterns,
    qmatrix: Tabular | QMatrix,
    model: str | Sequence[str] | Mapping[str, str] = "GDINA",
    *,
    weights: ArrayLike | None = None,
    sampling: Sampling | None = None,
    states: BoolArray | Sequence[str] | None = None,
    structure: Structure = "free",
    draws: int = DRAWS,
    seed: int = 0,
    progress: Callable[[], object] | None = None,
) -> Posterior:
    """The monotone Bayesian fit, with priors learnt from the exam. Arguments are as in `fit`, and:

    model: leave it, unless a reduced model is an assumption. The prior already draws items towards them.
    sampling: the students' weights and clusters, for `Patterns` that hold the Q-matrix's items in its order.
    draws: how many to keep: at least 64, but fewer of very many states.
    progress: called at each step of the chain; it stops the fit by raising.
    """
    if draws < 1:
        raise ValueError("A posterior needs at least one draw.")
    # One step of the maximum-likelihood fit checks the arguments, and outlines the model.
    outline = fit(
        responses, qmatrix, model, weights=weights, states=states, structure=structure, starts=1, max_steps=1
    )
    patterns = pool(responses, weights, items=outline.items, categories=outline.categories)
    sampling = sampling or Sampling.of(patterns, weights)
    if len(sampling.squares) != len(patterns.weights):
        raise ValueError("The sampling is of other rows. Pool the responses with `items=qmatrix.items`.")
    with single_threaded_blas():
        rng = np.random.default_rng(seed)
        items = [
            ItemModel.of(*each, outline.states) for each in zip(outline.models, outline.required, strict=True)
        ]
        likelihood = Likelihood.of(patterns, sampling, Items(items), SHARES[structure](outline.states), rng)
        chain = Chain(likelihood, rng, progress)
        _run(chain, outline.states)
        posterior = _summarised(chain, patterns, outline, draws)
    if sampling.clusters is None:
        return posterior
    return replace(posterior, widening=_cluster_widening(patterns, sampling, posterior))


def posterior_of(responses: Tabular | Patterns, model: Fit | Posterior, **options: object) -> Posterior:
    """A posterior as it stands; for a point, the posterior of its model. `options` go to `fit_posterior`."""
    if isinstance(model, Posterior):
        return model
    patterns = pool(responses, items=model.items, categories=model.categories)
    same = {"states": model.states, "structure": model.structure}
    return fit_posterior(patterns, model.qmatrix, model.models, **same | options)  # type: ignore[arg-type]


def _run(chain: Chain, states: BoolArray) -> None:
    """Until every attribute's mastery is well explored, or the work is spent. Size alone decides, never time.

    More attributes make more ridges, and more students make them narrower.
    """
    patterns = chain.likelihood.patterns
    work = len(states) * len(patterns.item_steps) / 20 * (len(patterns.weights) + 2000)
    wanted = 300 * (min(states.shape[1], 8) + 1) * max(1, patterns.n_students / 2000) ** (1 / 6)
    steps = int(max(FEWEST_STEPS, min(wanted, WORK / work)))
    chain.sample(steps)
    while chain.evaluations + steps // 2 < min(LONGEST * steps, WORK / work):
        mastery = [chain.likelihood.state_shares(u) @ states for u in chain.coefficients(MASTERY_DRAWS)]
        if effective_draws(np.array(mastery)).min() >= ENOUGH_EFFECTIVE:
            break
        chain.extend(steps // 2)


def _summarised(chain: Chain, patterns: Patterns, outline: Fit, draws: int) -> Posterior:
    likelihood, states, held = chain.likelihood, outline.states, outline.states.astype(float)
    kept = min(max(draws, MOST_SCORING_DRAWS), max(FEWEST_DRAWS, STORED_CELLS // len(states)))
    cell_draws, share_draws = map(
        np.array, zip(*map(likelihood.parameters, chain.coefficients(kept)), strict=True)
    )
    mastery, total = [], np.zeros(len(states))
    for shares in map(likelihood.state_shares, chain.coefficients(MASTERY_DRAWS)):
        mastery.append(shares @ held)
        total += shares
    mastery_draws, cells = np.array(mastery), likelihood.items.cells
    prior_part, is_determined = determination(chain, outline, mastery_draws)
    success, shares = cell_draws.mean(axis=0)[cells], total / total.sum()
    point = replace(
        outline,
        success=success,
        cohort_shares=shares[None],
        deviance=-2 * expect(patterns, success, shares).log_likelihood,
        converged=bool((effective_draws(mastery_draws)[is_determined] >= FEWEST_EFFECTIVE).all()),
        steps=chain.evaluations,
        monotone=True,
    )
    scoring = np.clip(SCORED_CELLS // (len(patterns.weights) * len(states)), FEWEST_DRAWS, MOST_SCORING_DRAWS)
    return Posterior(
        point,
        cells.astype(np.int32),
        cell_draws,
        share_draws,
        spaced(len(share_draws), int(scoring)),
        mastery_draws,
        np.ones(states.shape[1]),
        prior_part,
        is_determined,
    )


def _cluster_widening(patterns: Patterns, sampling: Sampling, posterior: Posterior) -> FloatArray:
    """sqrt(1 + the variance that clusters add to mastery, over its posterior variance).

    Students' probabilities p show only the part R = var(p) / m(1 - m) of a cluster's lead in mastery m, so what
    clusters add to the variance of p's mean is divided by R². The result never passes p's own design effect.
    """
    rows = replace(patterns, index=np.arange(len(patterns.weights)))
    probabilities, students = classify(rows, posterior).mastery, patterns.weights.sum()
    mean = patterns.weights @ probabilities / students
    variance = patterns.weights @ (probabilities - mean) ** 2 / students
    unequal = sampling.squares.sum() / students
    effects = np.array([sampling.design_effect(patterns, column[:, None]) for column in probabilities.T])
    added = ratio((effects - unequal) * (mean * (1 - mean)) ** 2, students * variance, 0)
    factors = 1 + ratio(added, posterior.mastery_draws.var(axis=0), 0)
    return np.asarray(np.sqrt(np.minimum(factors, effects / unequal)))
