"""A regression on students' groups, in which small groups' effects are random, drawn by Gibbs sampling.

A *cell* holds the students who share all their groups, and its prediction is the sum of their effects. Each
outcome is a regression of its own, whose log-likelihood is taken to be quadratic about the present
prediction. So a group with the score g and the information H in its effect b has the estimate b + g / H.

A group with much information keeps that estimate. The others' effects are normal, with a deviation τ that
is learnt for each grouping. τ is drawn with those effects integrated out, so the chain cannot stick at 0.
Under weights, a group counts as Kish's effective number of students (Pfeffermann and others, 1998).
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import combinations

import numpy as np
from scipy import sparse

from cdm_engine.arrays import FloatArray, IntArray

# All by judgement. An effect is in standard deviations of the cohort, or in log standard deviations.
WELL_KNOWN = 200  # the information of an effect that needs no other group's help: its error is 0.07
VAGUE = 2.0  # the prior deviation of such an effect
DEVIATIONS = np.geomspace(0.003, 2, 48)  # the values that τ can take
LARGE_PAIRS = 100  # students to each pair of groups, on average, for two groupings to interact
TOLD = 0.9  # of the pairs of students who would be in different groups by chance


class GroupEffects:
    """The state of the chain. Every effect starts at 0."""

    def __init__(self, groupings: Sequence[IntArray], weights: FloatArray, scales: FloatArray) -> None:
        """A grouping numbers each student's group. `scales` are those of each outcome's half-normal τ."""
        terms = sorted(_terms(groupings, len(weights)), key=np.max)  # the coarsest goes first
        self.cells = reduce(_crossed, terms)  # (students,)
        firsts, weights = np.unique(self.cells, return_index=True)[1], weights / weights.mean()
        self.predictions = np.zeros((len(firsts), len(scales)))  # (cells, outcomes)
        self._scales, self._groups = scales, [each[firsts] for each in terms]
        self._effects = [np.zeros((each.max() + 1, len(scales))) for each in terms]
        self._members = [_sums(each, np.ones(len(each))) for each in self._groups]
        self._weighted, self._squared = (_sums(self.cells, weights**power) for power in (1, 2))

    def advance(
        self, scores: FloatArray, information: FloatArray, at: FloatArray, rng: np.random.Generator
    ) -> None:
        """Draws each grouping's effects in turn.

        The (students, outcomes) scores and information were found `at` some (cells, outcomes) predictions.
        """
        variances, information = self._squared @ information, self._weighted @ information
        at_zero = self._weighted @ scores + information * at
        for groups, members, effects in zip(self._groups, self._members, self._effects, strict=True):
            own = members @ information
            steps = members @ (at_zero - information * self.predictions) / own
            change = self._drawn(effects + steps, own**2 / (members @ variances), rng) - effects
            effects += change
            self.predictions += change[groups]

    def _drawn(self, estimates: FloatArray, precisions: FloatArray, rng: np.random.Generator) -> FloatArray:
        """(groups, outcomes) effects of one grouping."""
        is_random, priors = precisions < WELL_KNOWN, np.full(estimates.shape, VAGUE)
        for k, (chosen, scale) in enumerate(zip(is_random.T, self._scales, strict=True)):
            priors[chosen, k] = _deviation(estimates[chosen, k], 1 / precisions[chosen, k], scale, rng)
        posterior = precisions + priors**-2
        return np.asarray(rng.normal(precisions * estimates / posterior, posterior**-0.5))


def is_told_by(groups: IntArray, values: FloatArray) -> bool:
    """Whether students of equal value are nearly always of one group (Goodman and Kruskal's τ, 1954)."""
    equals = np.unique(values, return_inverse=True)[1]
    both = _crossed(equals, groups)
    peers, alike = (np.bincount(each)[each] - 1 for each in (equals, both))
    by_chance = np.sum(1 - np.bincount(groups)[groups[peers > 0]] / len(groups))
    unlike = np.sum(1 - alike[peers > 0] / peers[peers > 0])
    return bool(unlike + 1 < (1 - TOLD) * by_chance)


def _terms(groupings: Sequence[IntArray], students: int) -> Iterator[IntArray]:
    """Everyone, each grouping, and each pair of them that adds large groups. Groups are numbered from 0."""
    numbered = [np.unique(each, return_inverse=True)[1] for each in groupings]
    yield np.zeros(students, int)
    yield from numbered
    for first, second in combinations(numbered, 2):
        if max(first.max(), second.max()) < (pair := _crossed(first, second)).max() < students / LARGE_PAIRS:
            yield pair


def _crossed(first: IntArray, second: IntArray) -> IntArray:
    return np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]


def _sums(groups: IntArray, weights: FloatArray) -> sparse.csr_array:
    """(groups, members): multiplying by it gives each group's weighted sums."""
    return sparse.csr_array((weights, (groups, np.arange(len(groups)))))


def _deviation(estimates: FloatArray, errors: FloatArray, scale: float, rng: np.random.Generator) -> float:
    """Draws τ, given estimates that are N(0, τ² + errors). The largest sum with Gumbel noise is a draw."""
    variances = DEVIATIONS[:, None] ** 2 + errors
    log_likelihood = -np.sum(np.log(variances) + estimates**2 / variances, axis=1) / 2
    log_prior = np.log(DEVIATIONS) - (DEVIATIONS / scale) ** 2 / 2  # the grid is even in the logarithm
    return float(DEVIATIONS[np.argmax(log_likelihood + log_prior + rng.gumbel(size=len(DEVIATIONS)))])
