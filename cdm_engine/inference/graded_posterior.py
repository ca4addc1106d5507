"""The graded model's posterior, with a cut on each skill above which it is mastered."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
from scipy import sparse
from scipy.special import ndtr, softmax

from cdm_engine.arrays import BoolArray, FloatArray, weighted_quantiles
from cdm_engine.data.patterns import Patterns
from cdm_engine.data.states import raked, state_numbers
from cdm_engine.data.survey import Sampled
from cdm_engine.inference.conditional import posterior_mode
from cdm_engine.inference.graded_sampling import chain_nodes
from cdm_engine.inference.posterior import Diagnosed, MasteryModel, Posterior, Selection
from cdm_engine.inference.tilts import TabulatedTilt, likelihoods
from cdm_engine.kernel.means import Means, map_means
from cdm_engine.model.graded import GradedDraws, Nodes
from cdm_engine.model.space import LatentSpace

R = TypeVar("R")

# Factors on the standardised principal components, which set a tilt's prior. By judgement, populations differ
# twice as much along the first as along another, and then only to keep an estimate finite.
GENERAL_SCALE, SPECIFIC_SCALE = 0.7, 0.35
MEAN_DRAWS = 32  # whose curves are averaged, where the items are held
# Nodes are moved towards other students, in rounds, until a sample is so many deviations from them.
ROUNDS, SAMPLED, NEAR = 6, 2000, 0.3
MOST_COVERING = 2048  # nodes
FEW_POINTS = 4  # a state with fewer takes its share mostly from the normal distribution


@dataclass(frozen=True, eq=False, repr=False)
class GradedPosterior(Posterior):
    """`graded` is the model. `fit` and the other draws only summarise it, state by state."""

    graded: GradedDraws
    cuts: FloatArray  # (attributes,) on the scale of the skills

    @property
    def mastery_model(self) -> MasteryModel:
        return "graded"

    def map_students(self, function: Callable[[Diagnosed], R], patterns: Patterns) -> Iterator[R]:
        skills, n_states = self.graded.skills.T.astype(float), len(self.shares)
        state = state_numbers(skills > self.cuts)
        in_state = sparse.csr_array(
            (np.ones(len(state)), (np.arange(len(state)), state)), (len(state), n_states)
        )
        values, order = sparse.hstack([in_state, skills, skills**2], format="csr"), np.argsort(state)
        success = self.graded.success[self.fit.item_steps.rows(patterns.items)][:, order]

        def diagnosed(piece: Means) -> R:
            posterior, moments = np.hsplit(piece.means, [n_states])
            scores, squares = np.hsplit(moments.copy(), 2)  # a view would keep the whole piece in memory
            return function(Diagnosed(piece.rows, posterior, piece.log_likelihoods, scores, squares))

        return map_means(
            diagnosed,
            patterns,
            success,
            self.graded.nodes.weights[order],
            values[order],
            self.fit.passages.on(patterns.items),
        )

    def skill_moments(self, patterns: Patterns, skills: Sequence[int]) -> FloatArray:
        values, graded = self.graded.skills[list(skills)].T.astype(float), self.graded
        pieces = map_means(
            lambda piece: np.array(np.hsplit(piece.means, 2)),
            patterns,
            graded.success[self.fit.item_steps.rows(patterns.items)],
            graded.nodes.weights,
            sparse.csr_array(np.hstack([values, values**2])),
            self.fit.passages.on(patterns.items),
        )
        return np.hstack(list(pieces))

    @cached_property
    def space(self) -> LatentSpace:
        return self.space_on(self.graded.nodes.first(chain_nodes(self.graded.items.required)))

    def covering(self, students: Sampled, select: Selection) -> LatentSpace:
        """Half of the nodes lie about these students (adaptive importance sampling)."""
        sample, centre = students.thinned(SAMPLED), np.zeros(len(self.cuts))
        few, z = len(self.space.weights), np.zeros(len(self.space.marginal.features))
        for _ in range(ROUNDS):
            model = select(space := self.space_on(self.graded.nodes.first(few), centre).marginal)
            z = posterior_mode(TabulatedTilt(model, sample, likelihoods(model, sample.patterns)), z)
            last, centre = centre, space.tilted(z) @ space.coordinates / self._scales
            if np.linalg.norm(centre - last) < NEAR:
                break
        return self.space_on(self.graded.nodes.first(min(4 * few, MOST_COVERING)), centre)

    def success_on(self, space: LatentSpace) -> FloatArray:
        return np.asarray(sum(self.success_draws(space, MEAN_DRAWS)) / MEAN_DRAWS)

    def success_draws(self, space: LatentSpace, count: int) -> Iterator[FloatArray]:
        skills = space.skills.T.astype(np.float32)
        return (self.graded.items.success(p, skills) for p in self.graded.spaced(count))

    def shares_among(self, space: LatentSpace, students: FloatArray, mastery: FloatArray) -> FloatArray:
        return raked(
            state_shares(self.shares, space.states, space.weights, students), self.fit.states, mastery
        )

    def cohort_shares(self, students: FloatArray) -> FloatArray:
        """No student's posterior reaches a state that has no point, but its share is not 0."""
        return raked(self.shares, self.fit.states, students @ self.fit.states / students.sum())

    @cached_property
    def _scales(self) -> FloatArray:
        return np.where(np.arange(len(self.cuts)) == 0, GENERAL_SCALE, SPECIFIC_SCALE)

    @cached_property
    def _moments(self) -> tuple[FloatArray, FloatArray]:
        """The posterior means of the skills' mean and covariance."""
        draws = self.graded.parameters
        return np.mean([p.mean for p in draws], axis=0), np.mean([p.covariance for p in draws], axis=0)

    def space_on(self, nodes: Nodes, other: FloatArray | None = None) -> LatentSpace:
        """The cohort's normal distribution, in principal components. Half the nodes may lie about `other`.

        They are then weighted by the balance heuristic of Veach and Guibas (1995).
        """
        mean, covariance = self._moments
        variances, axes = np.linalg.eigh(covariance)
        components, weights = nodes.points[:-1].astype(float), nodes.weights
        if other is not None:
            components[:, len(weights) // 2 :] += other[:, None]
            own, moved = Nodes.log_density(components), Nodes.log_density(components - other[:, None])
            weights = softmax(-(components**2).sum(axis=0) / 2 - np.logaddexp(own, moved))
        skills = mean[:, None] + (axes * np.sqrt(variances.clip(0)))[:, ::-1] @ components
        # Each cut is moved a little, to leave on these few nodes the share that it leaves of all students.
        below = ndtr((self.cuts - mean) / np.sqrt(covariance.diagonal()))
        states = weighted_quantiles(skills, weights, below) < skills.T
        return LatentSpace(components.T * self._scales, weights, states, skills.T, self.cuts)


def state_shares(
    expected: FloatArray, states: BoolArray, weights: FloatArray, students: FloatArray
) -> FloatArray:
    """(states,) in proportion to the shares of a population with so many students at each point.

    Of many states, most have few points or none. So the `expected` shares, which the points' own weights
    stand for, are multiplied by the ratio of students to weight in each (a ratio estimator).
    """
    state, few, students = state_numbers(states), FEW_POINTS / len(students), students / students.sum()
    found, weight = (np.bincount(state, each, len(expected)) + few for each in (students, weights))
    return np.asarray(expected * found / weight)
