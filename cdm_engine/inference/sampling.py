"""Fits a diagnostic model by drawing from its posterior."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cdm_engine.arrays import BoolArray, FloatArray, IntArray, Tabular, ratio
from cdm_engine.classification import classify
from cdm_engine.data.patterns import Patterns, pool
from cdm_engine.data.qmatrix import QMatrix
from cdm_engine.data.survey import Sampling
from cdm_engine.estimation.fitting import fit
from cdm_engine.estimation.optimiser import ProgressCallback
from cdm_engine.inference.chain import Chain, spaced
from cdm_engine.inference.determination import determination
from cdm_engine.inference.posterior import FEWEST_EFFECTIVE, Posterior, effective_draws
from cdm_engine.kernel.estep import Dependence, expect
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.model.fit import Fit
from cdm_engine.model.items import ItemModel
from cdm_engine.model.likelihood import Likelihood, calibrating, kish_power
from cdm_engine.model.monotone import Items
from cdm_engine.model.shares import HigherOrderShares, LogLinear, Shares, pseudo_counts
from cdm_engine.model.structure import Structure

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
    progress: ProgressCallback | None = None,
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
    added = pseudo_counts(power * sample.n_students, len(outline.states))
    dependence = Dependence(outline.states, outline.required)

    def new_chain(shares: Shares) -> Chain:
        return Chain(Likelihood(sample, items, shares, power, added, dependence), rng, progress)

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


def _summarised(run: "Explored", patterns: Patterns, outline: Fit, draws: int) -> Posterior:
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


WORK = 7e10  # of a chain, in rows x states of 20 items
TABLE_ROWS = 3000  # what an E-step costs beside its rows
FEWEST_STEPS = 800
PILOT_STEPS, PILOT_STUDENTS = 120, 5000
FREEING_STEPS = 4  # of EM on the pilot's shares: enough for a state that the answers show, and no other
LONGEST = 5  # times the steps that a chain first takes
OVERDRAFT = 2  # the same, where the work is spent and the chain has not yet converged
ENOUGH_EFFECTIVE = 30
MASTERY_DRAWS = 500
MOST_SINGLED_OUT = 256  # states with a term of their own, since the chain's metric is dense
COMMON = 4  # students: in fewer, a state would be singled out by chance


class Explored(NamedTuple):
    chain: Chain
    mastery_draws: FloatArray  # (draws, attributes), along the chain
    shares: FloatArray  # (states,) the mean of the same draws


def explored(outline: Fit, new_chain: Callable[[Shares], Chain]) -> Explored:
    """A chain that ran until every attribute's mastery was well explored, or the work was spent."""
    states = outline.states
    is_free = outline.structure == "free"
    chain = new_chain(
        LogLinear(states, _singled_out(states, new_chain)) if is_free else HigherOrderShares(states)
    )
    patterns = chain.likelihood.patterns
    affordable = WORK / (len(states) * len(patterns.item_steps) / 20 * (len(patterns.weights) + TABLE_ROWS))
    # More attributes make more ridges, and more students make them narrower.
    wanted = 300 * (min(states.shape[1], 8) + 1) * max(1, patterns.n_students / 2000) ** (1 / 6)
    steps = int(max(FEWEST_STEPS, min(wanted, affordable)))
    chain.sample(steps)
    while True:
        found = _so_far(chain, states)
        effective = effective_draws(found.mastery_draws).min()
        if effective < ENOUGH_EFFECTIVE and chain.evaluations + steps // 2 < min(LONGEST * steps, affordable):
            chain.extend(steps // 2)
        elif effective < FEWEST_EFFECTIVE and len(chain.positions) < OVERDRAFT * steps:
            chain.extend(steps // 8)
        else:
            return found


def _so_far(chain: Chain, states: BoolArray) -> Explored:
    held, mastery, total = states.astype(float), [], np.zeros(len(states))
    for shares in map(chain.likelihood.state_shares, chain.coefficients(MASTERY_DRAWS)):
        mastery.append(shares @ held)
        total += shares
    return Explored(chain, np.array(mastery), total / total.sum())


def _singled_out(states: BoolArray, new_chain: Callable[[Shares], Chain]) -> IntArray:
    """All states if they are few; or else the commonest, as a short chain without such terms finds them."""
    if len(states) <= MOST_SINGLED_OUT:
        return np.arange(len(states))
    pilot = new_chain(LogLinear(states, np.arange(0)))
    likelihood = pilot.likelihood
    pilot.likelihood = replace(
        likelihood, patterns=calibrating(likelihood.patterns, pilot.rng, PILOT_STUDENTS)
    )
    pilot.anneal(0, PILOT_STEPS)
    settled = map(likelihood.parameters, pilot.coefficients(24)[8:])
    cells, shares = (np.mean(each, axis=0) for each in zip(*settled, strict=True))
    shares = 0.9 * shares + 0.1 / len(states)
    for _ in range(FREEING_STEPS):
        students = likelihood.power * likelihood.estep(cells, shares).students
        shares = students / students.sum()
    commonest = np.argsort(-students, kind="stable")[:MOST_SINGLED_OUT]
    return commonest[students[commonest] >= COMMON]
