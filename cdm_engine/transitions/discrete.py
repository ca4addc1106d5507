"""The posterior of the transition model, from which everything is reported.

The chain and the items' priors are those of a single sitting. A large cohort's chain runs on a sample, which
settles the priors' scales. The whole cohort then moves the mode, and the draws are Laplace's approximation.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cdm_engine.arrays import BoolArray, FloatArray, IntArray, spaced
from cdm_engine.data.survey import Sampling, Z
from cdm_engine.inference.chain import Chain
from cdm_engine.inference.conditional import conditional, posterior_mode
from cdm_engine.inference.intervals import CredibleInterval, Marginals, variance_inflation
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.transitions.figures import Figures
from cdm_engine.transitions.likelihood import PanelLikelihood
from cdm_engine.transitions.panel import Panel
from cdm_engine.transitions.recursion import Markov, Smoothed, count, map_smoothed

# These trade time against Monte Carlo error; `python -m benchmarks.growth` measures the resulting coverage.
CHAIN_STEPS, DRAWS = 1200, 400
CHAIN_CELLS, FEWEST_IN_CHAIN = 2**17, 1000  # students x states, and students
STAGE = 8  # each sample on the way to the whole cohort is this many times the last
SIMULATED = 12  # students per coefficient behind an information, whose inverse is then 9% too large
ROUGHLY_SIMULATED = 4  # the same for one that only preconditions the optimiser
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
    def inflation(self) -> FloatArray:
        """(attributes,) a factor on each variance, for clusters: the largest for any mastery or change."""
        panel = self.panel
        if panel.clusters is None:
            return np.ones(panel.states.shape[1])
        sampling = Sampling.of_students(np.arange(len(panel)), panel.weights, panel.clusters, len(panel))
        mastery = self.students.mastery.astype(float)
        figures = (*mastery, *np.diff(mastery, axis=0))
        return np.asarray(
            np.max([variance_inflation(sampling, panel.weights, each) for each in figures], axis=0)
        )

    def interval(self, figure: str, level: float = 0.95) -> CredibleInterval:
        """The interval of the array of `figures` with this name, whose last axis is the attribute."""
        draws = getattr(self.figures, figure)
        mean, low, high = Marginals(draws.mean(axis=0), draws, self.inflation, is_share=False).interval(level)
        if figure == "change":
            return CredibleInterval(mean, low, high)
        # No draw of a share is ever 0, though the answers do not rule 0 out if the mean is this near it.
        is_near_zero = mean < Z * np.sqrt(self.inflation) * draws.std(axis=0)
        return CredibleInterval(mean, np.where(is_near_zero, 0, low.clip(0)), high)

    def directions(self, is_measured: BoolArray) -> IntArray:
        """(sittings - 1, attributes): 1 for growth, -1 for decline, or 0, at Bonferroni's level for all."""
        _, low, high = self.interval("change", 1 - 0.05 / max(is_measured.sum(), 1))
        return np.asarray(((low > 0).astype(int) - (high < 0)) * is_measured)

    def of_group(self, students: IntArray, seed: int = 0) -> Self:
        """Their growth, with shares and moves of their own whose prior is centred on the cohort's."""
        rng, centre, cut = np.random.default_rng(seed), self.draws.mean(axis=0), self.likelihood.cuts[0]
        likelihood, item_draws = self.likelihood.on(self.panel.of_students(students)), self.draws[:, :cut]
        population = _PanelPopulation(likelihood, centre, np.ones(len(centre) - cut), rng, item_draws)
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


def fit_growth(panel: Panel, seed: int = 0) -> Growth:
    rng, likelihood = np.random.default_rng(seed), PanelLikelihood.of(panel)
    order = rng.permutation(np.flatnonzero(panel.weights))
    size = _chain_size(panel)
    with single_threaded_blas():
        chain = Chain(likelihood.on(panel.of_students(order[:size])), rng)
        chain.sample(CHAIN_STEPS)
        draws = np.array(chain.coefficients(DRAWS))
        if len(order) <= size:
            return Growth(likelihood, draws)
        # The chain has settled the priors' scales. Each stage starts at the last one's mode.
        scales = np.sqrt(np.mean([np.exp(2 * chain.prior.split(y)[1]) for y in chain.positions], axis=0))
        whole = _PanelPopulation(likelihood, np.zeros(len(scales)), scales, rng, np.zeros((0, 0)))
        z = draws.mean(axis=0) / scales
        while (size := STAGE * size) < len(order):
            z = posterior_mode(replace(whole, likelihood=likelihood.on(panel.of_students(order[:size]))), z)
        return Growth(likelihood, scales * conditional(whole, z).draws(DRAWS, rng))


def _chain_size(panel: Panel) -> int:
    return max(FEWEST_IN_CHAIN, CHAIN_CELLS // len(panel.states))


@dataclass(frozen=True, eq=False)
class _PanelPopulation:
    """A `Population` in the last coefficients of a panel's likelihood. The others are held at the centre."""

    likelihood: PanelLikelihood
    centre: FloatArray  # (coefficients,) of the prior
    scales: FloatArray  # (free coefficients,) the prior's standard deviations
    rng: np.random.Generator
    held_draws: FloatArray  # (draws, held coefficients)
    _informations: dict[bytes, FloatArray] = field(default_factory=dict, init=False)

    @property
    def size(self) -> int:
        return len(self.scales)

    def at(self, z: FloatArray) -> tuple[float, FloatArray]:
        value, gradient = self.likelihood.at(self._coefficients(z))
        return value, self.scales * gradient[-self.size :]

    def rough_information(self, z: FloatArray) -> FloatArray:
        return self._rows(z, ROUGHLY_SIMULATED * len(self.centre))[:, -self.size :] * self.scales

    def information(self, z: FloatArray) -> FloatArray:
        return self._accurate_rows(z)[:, -self.size :] * self.scales

    def item_gradients(self, z: FloatArray) -> FloatArray:
        """To first order, an error e in the held coefficients changes the gradient by -F e."""
        held = len(self.centre) - self.size
        return -(self.held_draws - self.centre[:held]) @ self._accurate_rows(z)[:, :held].T

    def _coefficients(self, z: FloatArray) -> FloatArray:
        return self.centre + np.pad(self.scales * z, (len(self.centre) - self.size, 0))

    def _accurate_rows(self, z: FloatArray) -> FloatArray:
        if (key := z.tobytes()) not in self._informations:
            self._informations[key] = self._rows(z, SIMULATED * self.size)
        return self._informations[key]

    def _rows(self, z: FloatArray, students: int) -> FloatArray:
        """(free, all coefficients): rows of the Fisher information F, from so many simulated students."""
        information = self.likelihood.information(self._coefficients(z), students, self.rng)
        return np.asarray(self.scales[:, None] * information[-self.size :])
