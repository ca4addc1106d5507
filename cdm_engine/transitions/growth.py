"""The posterior of the transition model, from which everything is reported.

The chain and the items' priors are those of a single sitting. A large cohort's chain runs on a sample, which
settles the priors' spreads. The whole cohort then moves the mode, and the draws are Laplace's approximation.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, cast

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky, solve, solve_triangular
from scipy.optimize import minimize

from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.data.survey import design_effects
from cdm_engine.inference.chain import FRICTION, Chain, spaced
from cdm_engine.inference.langevin import Langevin
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.model.likelihood import Likelihood
from cdm_engine.transitions.figures import Figures, Range
from cdm_engine.transitions.likelihood import PanelLikelihood
from cdm_engine.transitions.panel import Panel
from cdm_engine.transitions.recursion import Markov, Smoothed, count, map_smoothed

CHAIN_STEPS, DRAWS = 1200, 400
CHAIN_CELLS, FEWEST_IN_CHAIN = 2**17, 1000  # students x states, and students
GROUP_STEP = 0.5  # of a group's chain, before it is tuned
STAGE = 8  # each sample on the way to the whole cohort is this many times the last
SIMULATED = 12  # students per coefficient behind Laplace's curvature, whose inverse is then 9% too large
NEWTON_STEPS, SETTLED = 25, 0.1  # the mode is reached when no slope is this many standard errors
SCORED_CELLS, FEWEST_SCORING, MOST_SCORING = 2**25, 4, 48  # draws x students x states, and draws


class Students(NamedTuple):
    """Probabilities, given the answers at every sitting."""

    mastery: NDArray[np.float32]  # (sittings, students, attributes)
    gained: NDArray[np.float32]  # (sittings - 1, students, attributes): lacked it, and then held it

    @property
    def lost(self) -> NDArray[np.float32]:
        return (self.gained - np.diff(self.mastery, axis=0)).clip(0, 1)


@dataclass(frozen=True, eq=False)
class Growth:
    likelihood: PanelLikelihood
    draws: FloatArray  # (draws, coefficients), in the order of the chain

    @property
    def panel(self) -> Panel:
        return self.likelihood.panel

    def models(self, most: int = DRAWS) -> Iterator[Markov]:
        return map(self.likelihood.model, self.draws[spaced(len(self.draws), most)])

    @cached_property
    def centre(self) -> Markov:
        return self.likelihood.model(self.draws.mean(axis=0))

    @property
    def deviance(self) -> float:
        return -2 * count(self.panel, self.centre, np.float64).log_likelihood

    @cached_property
    def figures(self) -> Figures:
        return Figures.of(self.models(), self.panel.states)

    @cached_property
    def flows(self) -> FloatArray:
        """(sittings - 1, states, states): the share of all students who make each move."""
        flows = (each.shares_by_sitting[:-1, :, None] * each.moves for each in self.models())
        return np.asarray(sum(flows) / min(len(self.draws), DRAWS))

    @cached_property
    def students(self) -> Students:
        draws = np.clip(
            SCORED_CELLS // (len(self.panel) * len(self.panel.states)), FEWEST_SCORING, MOST_SCORING
        )
        with single_threaded_blas():
            mean = np.asarray(sum(map(self.scored, self.models(int(draws)))) / np.float32(draws)).clip(0, 1)
        return Students(*np.split(mean.mT, [len(self.panel.papers)]))

    @cached_property
    def widening(self) -> FloatArray:
        """(attributes,) a factor on each interval, for clusters: the design effect beyond the weights'."""
        panel = self.panel
        if panel.clusters is None:
            return np.ones(panel.states.shape[1])
        mastery = self.students.mastery.astype(float)
        effects = [
            design_effects(each, panel.weights, panel.clusters)
            for each in (*mastery, *np.diff(mastery, axis=0))
        ]
        return np.asarray(np.sqrt(np.max(effects, axis=0) / np.mean(panel.weights**2)))

    def range(self, draws: FloatArray, level: float = 0.95) -> Range:
        """Of one of `figures`, whose last axis is the attribute."""
        return Range.of(draws, self.widening, level)

    def directions(self, is_measured: BoolArray) -> IntArray:
        """(sittings - 1, attributes): 1 for growth, -1 for decline, or 0. Bonferroni's level guards all."""
        _, low, high = self.range(self.figures.change, 1 - 0.05 / max(is_measured.sum(), 1))
        return np.asarray(((low > 0).astype(int) - (high < 0)) * is_measured)

    def of_group(self, students: IntArray, seed: int = 0) -> Self:
        """With shares and moves of their own, whose prior is centred on the cohort's. The items are held.

        To first order, an error e in the items moves the group's mode by -H⁻¹ F e, which each draw inherits.
        """
        rng, centre, cut = np.random.default_rng(seed), self.draws.mean(axis=0), self.likelihood.cuts[0]
        likelihood, precision = (
            self.likelihood.on(self.panel.of_students(students)),
            np.ones(len(centre) - cut),
        )

        def density(own: FloatArray) -> tuple[float, FloatArray]:
            (value, slope), away = likelihood.at(np.r_[centre[:cut], own]), own - centre[cut:]
            return value - away @ away / 2, slope[cut:] - away

        with single_threaded_blas():
            mode = _mode(likelihood, centre, centre[cut:], precision, rng)
            information = likelihood.information(mode, SIMULATED * len(precision), rng)
            curvature, errors = information[cut:, cut:] + np.diag(precision), (self.draws - centre)[:, :cut]
            if len(students) > _chain_size(self.panel):
                own = _normal(mode[cut:], curvature, rng)
            else:
                sampler = Langevin(density, mode[cut:], curvature, GROUP_STEP, FRICTION, rng)
                sampler.run(DRAWS // 8, is_tuning=True)
                own = sampler.run(DRAWS)
            inherited = solve(curvature, information[cut:, :cut] @ errors.T, assume_a="pos").T
        return replace(self, likelihood=likelihood, draws=np.hstack([self.draws[:, :cut], own - inherited]))

    def scored(self, model: Markov) -> NDArray[np.float32]:
        """Under one model, as (2 x sittings - 1, attributes, students): mastery, and then gains."""
        states = self.panel.states

        def scored(found: Smoothed) -> NDArray[np.float32]:
            gained = [
                [((moves[np.ix_(~own, own)] @ ahead[own]) * before[~own]).sum(axis=0) for own in states.T]
                for moves, before, ahead in zip(found.moves, found.filtered, found.ahead[1:], strict=False)
            ]
            return np.array([*(states.T @ each for each in found.posteriors), *gained])

        return np.concatenate(list(map_smoothed(scored, self.panel, model)), axis=2)


def fit_growth(panel: Panel, seed: int = 0) -> Growth:
    rng, likelihood = np.random.default_rng(seed), PanelLikelihood.of(panel)
    order = rng.permutation(np.flatnonzero(panel.weights))
    size = _chain_size(panel)
    with single_threaded_blas():
        chain = Chain(cast(Likelihood, likelihood.on(panel.of_students(order[:size]))), rng, None)
        chain.sample(CHAIN_STEPS)
        draws = np.array(chain.coefficients(DRAWS))
        if len(order) <= size:
            return Growth(likelihood, draws)
        mode = draws.mean(axis=0)
        precision = 1 / np.mean([np.exp(2 * chain.prior.split(each)[1]) for each in chain.positions], axis=0)
        while size < len(order):
            size *= STAGE
            mode = _mode(likelihood.on(panel.of_students(order[:size])), mode, 0 * mode, precision, rng)
        curvature = likelihood.information(mode, SIMULATED * len(mode), rng) + np.diag(precision)
        return Growth(likelihood, _normal(mode, curvature, rng))


def _chain_size(panel: Panel) -> int:
    return max(FEWEST_IN_CHAIN, CHAIN_CELLS // len(panel.states))


def _normal(mode: FloatArray, curvature: FloatArray, rng: np.random.Generator) -> FloatArray:
    return np.asarray(mode + solve_triangular(cholesky(curvature), rng.standard_normal((len(mode), DRAWS))).T)


def _mode(
    likelihood: PanelLikelihood,
    start: FloatArray,
    centre: FloatArray,
    precision: FloatArray,
    rng: np.random.Generator,
) -> FloatArray:
    """Of the last coefficients, under a normal prior: L-BFGS, whitened by the curvature at `start`."""
    cut = len(start) - len(centre)
    root = cholesky(likelihood.information(start, 4 * len(start), rng)[cut:, cut:] + np.diag(precision))

    def coefficients(z: FloatArray) -> FloatArray:
        return np.asarray(start + np.pad(solve_triangular(root, z), (cut, 0)))

    def loss(z: FloatArray) -> tuple[float, FloatArray]:
        u = coefficients(z)
        (value, slope), away = likelihood.at(u), u[cut:] - centre
        gradient = solve_triangular(root, precision * away - slope[cut:], "T")
        return float(precision @ away**2 / 2 - value), gradient

    options = {"maxfun": NEWTON_STEPS, "gtol": SETTLED, "ftol": 0}
    return coefficients(minimize(loss, np.zeros(len(centre)), jac=True, method="L-BFGS-B", options=options).x)
