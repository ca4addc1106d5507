"""The posterior of the transition model, for students who hold a skill or lack it.

The chain and the items' priors are those of a single sitting. A large cohort's chain runs on a sample, which
settles the priors' scales. The whole cohort then moves the mode, and the draws are Laplace's approximation.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cdm_engine.arrays import FloatArray, IntArray, spaced
from cdm_engine.inference.chain import Chain
from cdm_engine.inference.conditional import conditional, posterior_mode
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.transitions.growth import DRAWS, Growth, Students
from cdm_engine.transitions.likelihood import PanelLikelihood
from cdm_engine.transitions.panel import Panel
from cdm_engine.transitions.population import PanelPopulation
from cdm_engine.transitions.recursion import Markov, Smoothed, count, map_smoothed

# These trade time against Monte Carlo error; benchmarks/growth.py measures the coverage.
CHAIN_STEPS = 1200
CHAIN_CELLS, FEWEST_IN_CHAIN = 2**17, 1000  # students x states, and students
STAGE = 8  # each sample on the way to the whole cohort is this many times the last
SCORED_CELLS, FEWEST_SCORING, MOST_SCORING = 2**25, 4, 48  # draws x students x states, and draws


@dataclass(frozen=True, eq=False)
class DiscreteGrowth(Growth):
    likelihood: PanelLikelihood
    draws: FloatArray  # (draws, coefficients), in the order of the chain

    @property
    def panel(self) -> Panel:
        return self.likelihood.panel

    def flow_draws(self) -> Iterator[FloatArray]:
        return (each.flows for each in self.models())

    def models(self, most: int = DRAWS) -> Iterator[Markov]:
        return map(self.likelihood.model, self.draws[spaced(len(self.draws), most)])

    @cached_property
    def centre(self) -> Markov:
        return self.likelihood.model(self.draws.mean(axis=0))

    @property
    def deviance(self) -> float:
        return -2 * count(self.panel, self.centre, np.float64).log_likelihood

    @cached_property
    def students(self) -> Students:
        draws = np.clip(
            SCORED_CELLS // (len(self.panel) * len(self.panel.states)), FEWEST_SCORING, MOST_SCORING
        )
        with single_threaded_blas():
            mean = np.asarray(sum(map(self.scored, self.models(int(draws)))) / np.float32(draws)).clip(0, 1)
        return Students(*np.split(mean.mT, [len(self.panel.papers)]))

    def of_group(self, students: IntArray, seed: int = 0) -> Self:
        """Their growth, with shares and moves of their own whose prior is centred on the cohort's."""
        rng, centre, cut = np.random.default_rng(seed), self.draws.mean(axis=0), self.likelihood.cuts[0]
        likelihood, item_draws = self.likelihood.on(self.panel.of_students(students)), self.draws[:, :cut]
        population = PanelPopulation(likelihood, centre, np.ones(len(centre) - cut), rng, item_draws)
        with single_threaded_blas():
            found = conditional(population)
            draw = found.draws if len(students) > _chain_size(self.panel) else found.chain_draws
            own = centre[cut:] + draw(len(self.draws), rng)
        return replace(self, likelihood=likelihood, draws=np.hstack([item_draws, own]))

    def scored(self, model: Markov) -> NDArray[np.float32]:
        """(2 x sittings - 1, attributes, students): their probabilities of mastery, and then of gains."""
        states = self.panel.states

        def scored(found: Smoothed) -> NDArray[np.float32]:
            gained = [
                [((moves[np.ix_(~own, own)] @ ahead[own]) * before[~own]).sum(axis=0) for own in states.T]
                for moves, before, ahead in zip(found.moves, found.filtered, found.ahead[1:], strict=False)
            ]
            return np.array([*(states.T @ each for each in found.posteriors), *gained])

        return np.concatenate(list(map_smoothed(scored, self.panel, model)), axis=2)


def fit_growth(panel: Panel, seed: int = 0) -> DiscreteGrowth:
    rng, likelihood = np.random.default_rng(seed), PanelLikelihood.of(panel)
    order = rng.permutation(np.flatnonzero(panel.weights))
    size = _chain_size(panel)
    with single_threaded_blas():
        chain = Chain(likelihood.on(panel.of_students(order[:size])), rng)
        chain.sample(CHAIN_STEPS)
        draws = np.array(chain.coefficients(DRAWS))
        if len(order) <= size:
            return DiscreteGrowth(likelihood, draws)
        # The chain has settled the priors' scales. Each stage starts at the last one's mode.
        scales = np.sqrt(np.mean([np.exp(2 * chain.prior.split(y)[1]) for y in chain.positions], axis=0))
        whole = PanelPopulation(likelihood, np.zeros(len(scales)), scales, rng, np.zeros((0, 0)))
        z = draws.mean(axis=0) / scales
        while (size := STAGE * size) < len(order):
            z = posterior_mode(replace(whole, likelihood=likelihood.on(panel.of_students(order[:size]))), z)
        return DiscreteGrowth(likelihood, scales * conditional(whole, z).draws(DRAWS, rng))


def _chain_size(panel: Panel) -> int:
    return max(FEWEST_IN_CHAIN, CHAIN_CELLS // len(panel.states))
