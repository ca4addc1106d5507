"""A diagnostic model's posterior, as draws of its parameters."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self, TypeVar

import numpy as np
from scipy.special import logsumexp

from cdm_engine.arrays import BoolArray, FloatArray, IntArray, ratio, resampled
from cdm_engine.data.patterns import Patterns
from cdm_engine.data.states import state_labels
from cdm_engine.data.survey import Sampled
from cdm_engine.inference.convergence import effective_draws, has_converged, split_r_hat
from cdm_engine.inference.intervals import Marginals
from cdm_engine.kernel.averaging import Averaged, Draws, map_averaged, single_draw
from cdm_engine.kernel.estep import Dependence, EStep
from cdm_engine.model.fit import Fit
from cdm_engine.model.space import LatentModel, LatentSpace

R = TypeVar("R")
MasteryModel = Literal["discrete", "graded"]
Selection = Callable[[LatentSpace], LatentModel]  # gives the model of some answers, on a space


class Intervals(NamedTuple):
    low: FloatArray  # (attributes,)
    high: FloatArray
    converged: BoolArray


class Diagnosed(NamedTuple):
    """Some consecutive pooled rows, averaged over the posterior."""

    rows: slice
    posterior: FloatArray  # (rows, states)
    log_likelihoods: FloatArray  # (rows,) of a new student's answers
    scores: FloatArray  # (rows, attributes): the mean of how far each is held
    squares: FloatArray  # and of its square


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """A cell is a success probability that some states share. Clients read the draws through the methods."""

    fit: Fit  # the posterior means, for code that needs a point
    cells: IntArray  # (steps, states): where each success probability stands in a row of `cell_draws`
    cell_draws: FloatArray  # (draws, cells)
    share_draws: FloatArray  # (draws, states)
    scoring_draws: IntArray  # the draws that students' probabilities are averaged over
    mastery_draws: FloatArray  # (more draws, attributes), along the same chain
    inflation: FloatArray  # (attributes,) a factor on mastery's variance, for clusters and ridges
    prior_part: FloatArray  # (attributes,) of the variance of mastery, the part that is left to the prior
    is_determined: BoolArray  # (attributes,) by the answers
    # The share of a skill's marks that a borderline master earns, if a board has set the standard
    borderline_marks: float | None = field(default=None, kw_only=True)

    @classmethod
    def of(cls, model: Fit | Self, is_determined: BoolArray | None = None) -> Self:
        """A posterior as it stands, or a point as a posterior of one draw, which classifies as it does."""
        if not isinstance(model, Fit):
            return model
        ones = np.ones(model.states.shape[1])
        determined = ones > 0 if is_determined is None else is_determined
        draw = single_draw(model.success, model.shares)[:3]
        return cls(model, *draw, np.zeros(1, int), model.mastery[None], ones, ones - determined, determined)

    @property
    def mastery_model(self) -> MasteryModel:
        return "discrete"

    @property
    def shares(self) -> FloatArray:
        """(states,)"""
        return self.fit.shares

    @property
    def mastery(self) -> FloatArray:
        """(attributes,)"""
        return self.fit.mastery

    @cached_property
    def marginals(self) -> Marginals:
        """Each attribute's mastery, with joint draws."""
        return Marginals(self.mastery, self.mastery_draws, self.inflation)

    @property
    def effective_draws(self) -> FloatArray:
        """(attributes,) the number of independent draws that would fix mastery as well as the chain's do."""
        return effective_draws(self.mastery_draws)

    @property
    def r_hat(self) -> FloatArray:
        """(attributes,) the split R-hat of mastery."""
        return split_r_hat(self.mastery_draws)

    def intervals(self, level: float = 0.95) -> Intervals:
        """Each attribute's credible interval for mastery, and whether the chain has converged on it."""
        _, low, high = self.marginals.interval(level)
        return Intervals(low, high, has_converged(self.mastery_draws))

    def deviations(self, item: str, step: int = 1) -> dict[str, float]:
        """The posterior standard deviation of each of `fit.probabilities(item, step)`."""
        saturated = self.fit.combinations(item, step)
        cells = self.cells[self.fit.item_steps.spans[item][step - 1]]
        deviations = saturated.means(self.cell_draws[:, cells].std(axis=0), self.shares)
        return dict(zip(state_labels(saturated.groups), deviations.tolist(), strict=True))

    def draws(self, count: int) -> Draws:
        """So many joint draws of the items and the shares, evenly spaced along the chain."""
        return Draws(self.cells, resampled(self.cell_draws, count), resampled(self.share_draws, count))

    def draws_for(self, patterns: Patterns) -> Draws:
        """The draws that students' probabilities are averaged over, for the steps of these patterns."""
        cells = self.cells[self.fit.item_steps.rows(patterns.items)]
        testlets = self.fit.passages.on(patterns.items)
        return Draws(
            cells, self.cell_draws[self.scoring_draws], self.share_draws[self.scoring_draws], testlets
        )

    def map_students(self, function: Callable[[Diagnosed], R], patterns: Patterns) -> Iterator[R]:
        """Applies `function` to consecutive pieces of the rows on all threads, and yields in order."""

        def diagnosed(piece: Averaged) -> R:
            logs = logsumexp(piece.log_likelihoods, axis=0, b=1 / len(piece.log_likelihoods))
            scores = piece.posterior @ self.fit.space.skills
            return function(Diagnosed(piece.rows, piece.posterior, logs, scores, np.ones_like(scores)))

        return map_averaged(diagnosed, patterns, self.draws_for(patterns))

    def skill_moments(self, patterns: Patterns, skills: Sequence[int]) -> FloatArray:
        """(2, rows, skills): the mean of how far each of these is held, and of its square.

        The chance of holding a skill is the part of a row's likelihood that comes from its holders.
        """
        fit, draws = self.fit, self.draws_for(patterns)
        required = fit.required[fit.item_steps.rows(patterns.items)]
        estep = EStep(patterns, draws.cells, Dependence(fit.states, required), draws.testlets)
        holders, chances = fit.states.T[list(skills)], np.zeros((len(skills), len(patterns.weights)))
        for success, shares in zip(draws.probabilities, draws.shares, strict=True):
            logs = np.array([estep.by_row(success, each) for each in (shares, *holders * shares)])
            chances += np.exp(logs[1:] - logs[0]) / len(draws.shares)
        return np.array([2 * chances.T - 1, np.ones_like(chances.T)])

    @property
    def space(self) -> LatentSpace:
        """The points on which its cohort is measured when the items are held."""
        return self.fit.space

    def covering(self, students: Sampled, select: Selection) -> LatentSpace:
        """A space that can be tilted both to its own cohort and to these students, however far off."""
        return self.space

    def success_on(self, space: LatentSpace) -> FloatArray:
        """(steps, points) the posterior mean, on a space of its own."""
        return self.fit.success

    def success_draws(self, space: LatentSpace, count: int) -> Iterator[FloatArray]:
        """The same in so many draws, evenly spaced along the chain."""
        return (each[self.cells] for each in resampled(self.cell_draws, count))

    @cached_property
    def by_point(self) -> Fit:
        """The posterior means, with a row of `states` for each point of `space`."""
        space = self.space
        return replace(
            self.fit, states=space.states, success=self.success_on(space), cohort_shares=space.weights[None]
        )

    def on(self, patterns: Patterns, space: LatentSpace | None = None) -> LatentModel:
        """The model of these answers at the posterior means. They must be in its categories."""
        success = self.success_on(space) if space else self.by_point.success
        rows, testlets = self.fit.item_steps.rows(patterns.items), self.fit.passages.on(patterns.items)
        return LatentModel(space or self.space, success[rows], (), testlets)

    def shares_among(self, space: LatentSpace, students: FloatArray, mastery: FloatArray) -> FloatArray:
        """(states,) the shares of a population with this mastery, and these students at each point."""
        return self.cohort_shares(students)

    def cohort_shares(self, students: FloatArray) -> FloatArray:
        """(states,) the shares of its own cohort, whose posteriors over the states add up to `students`."""
        return np.asarray(students / students.sum())

    def state_draws(self) -> FloatArray:
        """(draws, states) about the published shares, with the mean inflation. Some may be below 0.

        A linked year's `share_draws` are its students' prior, which is tilted away from those shares.
        """
        draws = self.share_draws * ratio(self.shares, self.share_draws.mean(axis=0), 0)
        errors = draws / draws.sum(axis=1, keepdims=True) - self.shares
        return np.asarray(self.shares + np.sqrt(self.inflation.mean()) * errors)

    def __repr__(self) -> str:
        students, draws = self.fit.n_students, len(self.share_draws)
        return f"<Posterior of {students:,} students, {self.mastery_model}: {draws} draws>"
