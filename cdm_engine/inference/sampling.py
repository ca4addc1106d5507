"""Draws from the posterior of the discrete model.

The exam's size decides how long the chain runs, never the clock, so a seed gives one result on any machine.
The constants trade time and memory against Monte Carlo error, and were set by judgement.
"""

from dataclasses import replace

import numpy as np

from cdm_engine.arrays import FloatArray, IntArray, Tabular, spaced
from cdm_engine.data.patterns import Patterns, pool
from cdm_engine.data.survey import Sampled, Sampling
from cdm_engine.estimation.optimiser import ProgressCallback
from cdm_engine.inference.chain import Chain
from cdm_engine.inference.conditional import conditional
from cdm_engine.inference.convergence import effective_draws, has_converged
from cdm_engine.inference.determination import Determination
from cdm_engine.inference.posterior import Posterior
from cdm_engine.inference.tilts import Tilt, cluster_inflation
from cdm_engine.kernel.estep import Dependence, expect
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.model.derivatives import item_models
from cdm_engine.model.fit import Fit
from cdm_engine.model.likelihood import LatentClassLikelihood, subsample
from cdm_engine.model.monotone import MonotoneItems
from cdm_engine.model.shares import HigherOrderShares, LogLinear, pseudo_counts

DRAWS = 200
MASTERY_DRAWS = 500
FEWEST_DRAWS, MOST_SCORING_DRAWS = 24, 64
STORED_CELLS = 2**20  # draws x states
SCORED_CELLS = 2**28  # draws x rows x states

WORK = 7e10  # a chain's budget, in rows x states of 20 items
TABLE_ROWS = 3000  # what an E-step costs beside its rows
FEWEST_STEPS = 800
ENOUGH_EFFECTIVE = 30  # draws of every attribute's mastery, at which a chain stops within its budget
LEAST_VARIANCE = 0.2  # over that which the information gives: chains that have mixed show 0.4 or more
LONGEST = 5  # times the steps that a chain first takes

MOST_OWN_TERMS = 256  # states with a term of their own, since the chain's metric is dense
COMMON = 4  # students: with fewer, a state would get its own term by chance
PILOT_STEPS, PILOT_STUDENTS = 120, 5000
PILOT_EM_STEPS = 4  # on the pilot's shares: enough to fill a state that the answers show, and no other


def draw_discrete(
    students: Sampled,
    specification: Fit,
    draws: int = DRAWS,
    seed: int = 0,
    progress: ProgressCallback | None = None,
) -> Posterior:
    """The posterior of the model that `specification` has, whatever its parameters are."""
    rng = np.random.default_rng(seed)
    with single_threaded_blas():
        likelihood = _likelihood(students, specification, rng, progress)
        run = _Run(Chain(likelihood, rng, progress), likelihood, specification)
        posterior = run.posterior(run.until_converged(), students.patterns, draws)
        return replace(posterior, inflation=posterior.inflation + added_by_clusters(posterior, students))


def posterior_of(responses: Tabular | Patterns, model: Fit | Posterior) -> Posterior:
    """A posterior as it stands; for a point, the posterior of its model."""
    if isinstance(model, Posterior):
        return model
    patterns = pool(responses, items=model.items, categories=model.categories)
    return draw_discrete(Sampled(patterns, Sampling.of(patterns)), model)


def _likelihood(
    students: Sampled, specification: Fit, rng: np.random.Generator, progress: ProgressCallback | None
) -> LatentClassLikelihood:
    states, sample = specification.states, subsample(students.patterns, rng)
    is_free = specification.structure == "free"
    likelihood = LatentClassLikelihood(
        sample,
        students.power,
        MonotoneItems(item_models(specification)),
        LogLinear(states, np.arange(0)) if is_free else HigherOrderShares(states),
        pseudo_counts(students.power * sample.n_students, len(states)),
        Dependence(states, specification.required),
    )
    if not is_free:
        return likelihood
    is_few = len(states) <= MOST_OWN_TERMS
    own_terms = np.arange(len(states)) if is_few else _commonest_states(likelihood, rng, progress)
    return replace(likelihood, shares=LogLinear(states, own_terms))


def _commonest_states(
    likelihood: LatentClassLikelihood, rng: np.random.Generator, progress: ProgressCallback | None
) -> IntArray:
    """The states that hold most students, by a short pilot chain in which no state has a term of its own."""
    pilot = Chain(
        replace(likelihood, patterns=subsample(likelihood.patterns, rng, PILOT_STUDENTS)), rng, progress
    )
    pilot.anneal(0, PILOT_STEPS)
    settled = map(likelihood.parameters, pilot.coefficients(24)[8:])
    cells, shares = (np.mean(each, axis=0) for each in zip(*settled, strict=True))
    shares = 0.9 * shares + 0.1 / len(shares)
    for _ in range(PILOT_EM_STEPS):
        students = likelihood.power * likelihood.estep(cells, shares).students
        shares = students / students.sum()
    commonest = np.argsort(-students, kind="stable")[:MOST_OWN_TERMS]
    return commonest[students[commonest] >= COMMON]


class _Run:
    """A chain through a diagnostic model's posterior, with the mastery along it."""

    def __init__(self, chain: Chain, likelihood: LatentClassLikelihood, specification: Fit) -> None:
        self.chain, self.likelihood, self.specification = chain, likelihood, specification

    def until_converged(self) -> Determination:
        """Explores every attribute within the budget, and the determined ones until they converge."""
        chain, (steps, affordable) = self.chain, self._budget()
        chain.sample(steps)
        self._read_chain()
        determination = Determination.of(chain, self.likelihood, self.specification)
        first, budget = len(chain.positions), min(LONGEST * steps, affordable)
        while not self._has_explored(determination) and chain.evaluations + steps // 2 < budget:
            self._extend(steps // 2)
        if len(chain.positions) > first:
            determination = Determination.of(chain, self.likelihood, self.specification)
        longest = len(chain.positions) + LONGEST * steps
        while not self._has_converged(determination) and len(chain.positions) < longest:
            self._extend(steps // 4)
        return determination

    def posterior(self, determination: Determination, patterns: Patterns, draws: int) -> Posterior:
        n_states, cells = len(self.shares), self.likelihood.items.cells
        kept = min(max(draws, MOST_SCORING_DRAWS), max(FEWEST_DRAWS, STORED_CELLS // n_states))
        coefficients = self.chain.coefficients(kept)
        parameters = map(self.likelihood.parameters, coefficients)
        cell_draws, share_draws = map(np.array, zip(*parameters, strict=True))
        success, passages = cell_draws.mean(axis=0)[cells], self.likelihood.passages.estimated(coefficients)
        means = replace(
            self.specification,
            success=success,
            cohort_shares=self.shares[None],
            deviance=-2 * expect(patterns, success, self.shares, passages.on(patterns.items)).log_likelihood,
            converged=self._has_converged(determination),
            steps=self.chain.evaluations,
            monotone=True,
            passages=passages,
        )
        scored = np.clip(SCORED_CELLS // (len(patterns.weights) * n_states), FEWEST_DRAWS, MOST_SCORING_DRAWS)
        return Posterior(
            means,
            cells.astype(np.int32),
            cell_draws,
            share_draws,
            spaced(len(share_draws), int(scored)),
            self.mastery,
            determination.inflation,
            determination.prior_part,
            determination.is_determined(self.mastery),
        )

    def _budget(self) -> tuple[int, float]:
        """The steps to take first, and the steps that WORK pays for."""
        patterns, (n_states, n_attributes) = self.likelihood.patterns, self.specification.states.shape
        affordable = WORK / (n_states * len(patterns.item_steps) / 20 * (len(patterns.weights) + TABLE_ROWS))
        # More attributes make more ridges, and more students make them narrower.
        wanted = 300 * (min(n_attributes, 8) + 1) * max(1, patterns.n_students / 2000) ** (1 / 6)
        return int(max(FEWEST_STEPS, min(wanted, affordable))), affordable

    def _has_explored(self, determination: Determination) -> bool:
        """A chain can look settled on one stretch of a ridge. Its variance then falls short of Fisher's."""
        is_wide_enough = self.mastery.var(axis=0) >= LEAST_VARIANCE * determination.variance - 1e-12
        return bool((is_wide_enough & (effective_draws(self.mastery) >= ENOUGH_EFFECTIVE)).all())

    def _has_converged(self, determination: Determination) -> bool:
        return bool(has_converged(self.mastery)[determination.is_determined(self.mastery)].all())

    def _extend(self, steps: int) -> None:
        self.chain.extend(steps)
        self._read_chain()

    def _read_chain(self) -> None:
        """Keeps the draws of mastery, but only the mean of the shares, of which there may be 65,536."""
        held = self.specification.states.astype(float)
        mastery, total = [], np.zeros(len(held))
        for shares in map(self.likelihood.state_shares, self.chain.coefficients(MASTERY_DRAWS)):
            mastery.append(shares @ held)
            total += shares
        self.mastery: FloatArray = np.array(mastery)
        self.shares: FloatArray = total / total.sum()


def added_by_clusters(posterior: Posterior, students: Sampled) -> FloatArray | float:
    """What clusters add to each variance of mastery. They bear on its sampling error, given the items."""
    if students.sampling.clusters is None:
        return 0.0
    model = posterior.on(students.patterns)
    given_items = conditional(Tilt(model._replace(space=model.space.marginal), students))
    return cluster_inflation(given_items, posterior.mastery_draws.var(axis=0)) - 1
