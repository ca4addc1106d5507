"""Fits a diagnostic model by drawing from its posterior."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from cdm_engine.arrays import BoolArray, Tabular, ratio
from cdm_engine.classification import classify
from cdm_engine.estimation.descent import Watcher
from cdm_engine.estimation.structure import Structure
from cdm_engine.fitting import fit
from cdm_engine.inference.posterior.chain import Chain, spaced
from cdm_engine.inference.posterior.determination import determination
from cdm_engine.inference.posterior.draws import FEWEST_EFFECTIVE, Posterior, effective_draws
from cdm_engine.inference.posterior.exploration import Explored, explored
from cdm_engine.inference.posterior.items import Items
from cdm_engine.inference.posterior.likelihood import Likelihood, calibrating, kish_power
from cdm_engine.inference.posterior.shares import Shares, phantom_students
from cdm_engine.inference.survey import Sampling
from cdm_engine.kernel.estep import Dependence, expect
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.models import ItemModel
from cdm_engine.patterns import Patterns, pool
from cdm_engine.qmatrix import QMatrix
from cdm_engine.results import Fit

DRAWS = 200
FEWEST_DRAWS, MOST_SCORING_DRAWS = 24, 64
STORED_CELLS = 2**20  # draws x states
SCORED_CELLS = 2**28  # draws x rows x states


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
    progress: Watcher | None = None,
) -> Posterior:
    """The monotone Bayesian fit, with priors learnt from the exam. Arguments are as in `fit`, and:

    model: leave it, unless a reduced model is an assumption. The prior already draws items towards them.
    sampling: the students' weights and clusters, for `Patterns` that hold the Q-matrix's items in its order.
    draws: how many to keep: at least 64, but fewer of very many states.
    progress: called after each step of the chain; it stops the fit by raising.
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
    rng, kinds = np.random.default_rng(seed), zip(outline.models, outline.required, strict=True)
    items, sample = Items([ItemModel.of(*kind, outline.states) for kind in kinds]), calibrating(patterns, rng)
    power = kish_power(patterns, sampling)
    phantoms = phantom_students(power * sample.n_students, len(outline.states))
    dependence = Dependence(outline.states, outline.required)

    def new_chain(shares: Shares) -> Chain:
        return Chain(Likelihood(sample, items, shares, power, phantoms, dependence), rng, progress)

    with single_threaded_blas():
        posterior = _summarised(explored(outline, new_chain), patterns, outline, draws)
        return posterior if sampling.clusters is None else _clustered(posterior, patterns, sampling)


def posterior_of(responses: Tabular | Patterns, model: Fit | Posterior) -> Posterior:
    """A posterior as it stands; for a point, the posterior of its model."""
    if isinstance(model, Posterior):
        return model
    patterns = pool(responses, items=model.items, categories=model.categories)
    return fit_posterior(
        patterns, model.qmatrix, model.models, states=model.states, structure=model.structure
    )


def _summarised(run: Explored, patterns: Patterns, outline: Fit, draws: int) -> Posterior:
    chain, mastery_draws, shares = run
    likelihood, states = chain.likelihood, outline.states
    kept = min(max(draws, MOST_SCORING_DRAWS), max(FEWEST_DRAWS, STORED_CELLS // len(states)))
    cell_draws, share_draws = map(
        np.array, zip(*map(likelihood.parameters, chain.coefficients(kept)), strict=True)
    )
    cells = likelihood.items.cells
    found, success = determination(chain, outline, mastery_draws), cell_draws.mean(axis=0)[cells]
    point = replace(
        outline,
        success=success,
        cohort_shares=shares[None],
        deviance=-2 * expect(patterns, success, shares).log_likelihood,
        converged=bool((effective_draws(mastery_draws)[found.is_determined] >= FEWEST_EFFECTIVE).all()),
        steps=chain.evaluations,
        monotone=True,
    )
    scoring = np.clip(SCORED_CELLS // (len(patterns.weights) * len(states)), FEWEST_DRAWS, MOST_SCORING_DRAWS)
    scored = spaced(len(share_draws), int(scoring))
    return Posterior(point, cells.astype(np.int32), cell_draws, share_draws, scored, mastery_draws, *found)


def _clustered(posterior: Posterior, patterns: Patterns, sampling: Sampling) -> Posterior:
    """Widened by the variance that clusters add to mastery.

    Students' probabilities p show only the part R = var(p) / m(1 - m) of a cluster's lead in mastery m. So
    what clusters add to the variance of p's mean is divided by R². It never passes p's own design effect.
    """
    rows = replace(patterns, index=np.arange(len(patterns.weights)))
    probabilities, students = classify(rows, posterior).mastery, patterns.weights.sum()
    mean = patterns.weights @ probabilities / students
    variance = patterns.weights @ (probabilities - mean) ** 2 / students
    power = kish_power(patterns, sampling)
    surplus = np.array([sampling.design_effect(patterns, p[:, None]) for p in probabilities.T]) - 1 / power
    added = ratio(
        surplus * (mean * (1 - mean)) ** 2, students * variance * posterior.mastery_draws.var(axis=0), 0
    )
    return replace(posterior, widening=np.sqrt(posterior.widening**2 + np.minimum(added, surplus * power)))
