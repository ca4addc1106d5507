"""What the sampler needs of a likelihood, and that of a latent class model at one sitting."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from cdm_engine.arrays import FloatArray, IntArray
from cdm_engine.data.patterns import Patterns
from cdm_engine.kernel.estep import Dependence, EStep
from cdm_engine.model.effects import PassageEffects
from cdm_engine.model.monotone import MonotoneItems
from cdm_engine.model.prior import Matrix, Term, n_coefficients
from cdm_engine.model.replicates import simulate_like
from cdm_engine.model.shares import Shares

MOST_STUDENTS = 500_000  # of a larger cohort, a random sample of about this many calibrates
# The rest trade the sampler's speed against its mixing, and were set by judgement.
SAMPLED, FEWEST_SAMPLED = 4, 5000  # a power that makes the cohort worth n students reads 4 n of them
FEWEST_SIMULATED = 400  # students behind a Fisher information; and at least two for each coefficient
MOST_DENSE = 1500  # coefficients of the items, of which a step has about four
BATCH = 50  # simulated students whose scores are held at once, on a very long test
TILE = 256  # states whose posteriors are held at once
NEGLIGIBLE = -9.0  # log odds against a student's own state, below which a whole tile is passed over


class Likelihood(Protocol):
    """A log-likelihood in coefficients u, each in units of its term's prior scale."""

    @property
    def terms(self) -> list[Term]: ...

    @property
    def effective_students(self) -> float: ...

    def at(self, u: FloatArray) -> tuple[float, FloatArray]:
        """The log-likelihood and its gradient."""

    def metric(self, u: FloatArray, rng: np.random.Generator) -> Matrix:
        """A rough Fisher information. It sets how fast a chain explores, and not what it samples."""

    def approximated(self, power: float, rng: np.random.Generator) -> Self:
        """A version that may be cheaper, and is accurate enough once it is raised to this power."""


class Parameters(NamedTuple):
    probabilities: FloatArray  # (cells,)
    shares: FloatArray  # (states,)


def subsample(patterns: Patterns, rng: np.random.Generator, most: int | None = None) -> Patterns:
    """All the students, or of a larger cohort a random sample of about `most`."""
    if patterns.n_students <= (most := most or MOST_STUDENTS):
        return patterns
    chance = most / patterns.n_students
    return patterns.recount(rng.binomial(patterns.counts.round().astype(int), chance).astype(float))


@dataclass(frozen=True, eq=False)
class SittingLikelihood(ABC):
    """What the likelihoods of one sitting share. Coefficients are of passages, items and population."""

    patterns: Patterns
    power: float  # what a student counts for

    @property
    @abstractmethod
    def n_item_coefficients(self) -> int:
        """With those of the passages."""

    @cached_property
    def passages(self) -> PassageEffects:
        return PassageEffects.of(self.patterns)

    @abstractmethod
    def _scores(self, u: FloatArray, students: int, rng: np.random.Generator) -> FloatArray:
        """(students, coefficients) of simulated students, scaled to have the cohort's outer product."""

    @property
    def effective_students(self) -> float:
        return self.power * float(self.patterns.weights.sum())

    @property
    def is_sparse(self) -> bool:
        """Whether the test is so long that the metric keeps only its diagonal for the items."""
        return self.n_item_coefficients > MOST_DENSE

    def approximated(self, power: float, rng: np.random.Generator) -> Self:
        """Under a power below 1, a random sample of the students counts for all of them."""
        if power >= 1:
            return self
        sample = subsample(
            self.patterns, rng, int(max(FEWEST_SAMPLED, SAMPLED * power * self.patterns.n_students))
        )
        return replace(self, patterns=sample, power=self.effective_students / sample.weights.sum())

    def metric(self, u: FloatArray, rng: np.random.Generator) -> Matrix:
        """The outer product of the scores of simulated students, since a class has too few of its own."""
        if self.is_sparse:
            return self._sparse_metric(u, rng)
        scores = self._scores(u, max(FEWEST_SIMULATED, 2 * len(u)), rng)
        return np.asarray(scores.T @ scores)

    def _sparse_metric(self, u: FloatArray, rng: np.random.Generator) -> sparse.csr_array:
        """The diagonal for the items, which needs few students, and the whole block for the population."""
        n_items = self.n_item_coefficients
        batches = max(FEWEST_SIMULATED // 4, 2 * (len(u) - n_items)) // BATCH
        of_items, of_shares = np.zeros(n_items), np.zeros((len(u) - n_items,) * 2)
        for _ in range(batches):
            in_items, in_shares = np.hsplit(self._scores(u, BATCH, rng), [n_items])
            of_items += (in_items**2).sum(axis=0)
            of_shares += in_shares.T @ in_shares
        return sparse.block_diag([sparse.diags_array(of_items), of_shares], format="csr") / batches


@dataclass(frozen=True, eq=False)
class LatentClassLikelihood(SittingLikelihood):
    """The discrete model's."""

    items: MonotoneItems
    shares: Shares
    pseudo_counts: float = 0.0  # students added to each state: a Dirichlet prior, annealed with the rest
    dependence: Dependence | None = None

    @property
    def terms(self) -> list[Term]:
        return [*self.passages.terms, *self.items.terms, *self.shares.terms]

    @cached_property
    def n_item_coefficients(self) -> int:
        return self.passages.size + n_coefficients(self.items.terms)

    @cached_property
    def estep(self) -> EStep:
        return EStep(
            self.patterns, self.items.cells, self.dependence, self.passages.testlets, has_squares=False
        )

    def parameters(self, u: FloatArray) -> Parameters:
        return Parameters(self.items.at(self._split(u)[0])[0], self.state_shares(u))

    def state_shares(self, u: FloatArray) -> FloatArray:
        return self.shares.at(u[self.n_item_coefficients :])[0]

    def at(self, u: FloatArray) -> tuple[float, FloatArray]:
        """By Fisher's identity, the gradient is that of the E-step's expected counts."""
        of_items, of_shares = self._split(u)
        (values, vjp), (shares, jacobian) = self.items.at(of_items), self.shares.at(of_shares)
        found = self.estep(values, shares, self.passages.at(u))
        students = self.power * found.students + self.pseudo_counts
        in_items = vjp(self.power * (found.right / values - found.wrong / (1 - values)))
        value = self.power * found.log_likelihood + self.pseudo_counts * np.log(shares).sum()
        surplus = (students - students.sum() * shares).astype(jacobian.dtype)
        in_passages = self.passages.gradient(u, self.power * found.in_effects[0])
        return float(value), np.concatenate([in_passages, in_items, surplus @ jacobian])

    def _split(self, u: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The items' coefficients, and the shares'."""
        return u[self.passages.size : self.n_item_coefficients], u[self.n_item_coefficients :]

    def _scores(self, u: FloatArray, students: int, rng: np.random.Generator) -> FloatArray:
        """Rare states are drawn more often than they occur, and weigh less (importance sampling)."""
        of_items, of_shares = self._split(u)
        (values, vjp), (shares, jacobian) = self.items.at(of_items), self.shares.at(of_shares)
        chance = (shares + np.sqrt(shares) / np.sqrt(shares).sum()) / 2
        state = np.searchsorted(np.cumsum(chance)[:-1], (np.arange(students) + rng.random()) / students)
        success, step = values[self.items.cells], self.items.step
        outcomes = self.patterns.item_steps.outcomes(simulate_like(self.patterns, success[:, state].T, rng))
        in_cells, in_shares = _posterior_means(outcomes, state, (success, shares), self._members, jacobian)
        passed, failed = outcomes[:, step] == 1, outcomes[:, step] == 0
        in_items = vjp(in_cells * (passed / values - failed / (1 - values)))
        in_passages = self.passages.scores(u, outcomes, success[:, state].T)
        scores = np.hstack([in_passages, in_items, in_shares - shares.astype(jacobian.dtype) @ jacobian])
        weights = shares[state] / chance[state] * self.effective_students / students
        scores *= np.sqrt(weights)[:, None]
        return scores

    @cached_property
    def _members(self) -> NDArray[np.float32]:
        """(states, cells), of 0 and 1."""
        members = np.zeros((self.items.cells.shape[1], len(self.items.step)), np.float32)
        np.put_along_axis(members, self.items.cells.T, 1, axis=1)
        return members


def _posterior_means(
    outcomes: NDArray[np.int8], state: IntArray, model: tuple[FloatArray, FloatArray], *targets: NDArray[Any]
) -> list[NDArray[np.float32]]:
    """The posterior mean of each (states, columns) target, for students who were drawn in this `state`.

    Single precision will do for a curvature. A student's own state scales their posterior, so that a few
    states at a time can be taken, in the cache.
    """
    success, shares = model
    logarithms = np.log(np.vstack([success, 1 - success, shares]).T).astype(np.float32)
    marks = np.hstack([outcomes == 1, outcomes == 0, np.ones((len(outcomes), 1))], dtype=np.float32)
    own, total = np.vecdot(marks, logarithms[state]), np.zeros((len(marks), 1), np.float32)
    sums = [np.zeros((len(marks), each.shape[1]), np.float32) for each in targets]
    for first in range(0, len(shares), TILE):
        joint = marks @ logarithms[first : first + TILE].T
        near = np.flatnonzero(joint.max(axis=1) > own + NEGLIGIBLE)
        joint = np.exp((joint[near] - own[near, None]).clip(-30, 60))  # subnormal numbers are slow
        total[near] += joint.sum(axis=1, keepdims=True)
        for each, target in zip(sums, targets, strict=True):
            each[near] += joint @ target[first : first + TILE].astype(np.float32, copy=False)
    return [each / total for each in sums]
