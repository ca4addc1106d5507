"""The likelihood of a latent class model in its coefficients: value, slope and Fisher information."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from cdm_engine.arrays import FloatArray, IntArray
from cdm_engine.data.coding import MISSING
from cdm_engine.data.patterns import Patterns
from cdm_engine.data.survey import Sampling
from cdm_engine.kernel.estep import Dependence, EStep
from cdm_engine.model.prior import Term, VectorJacobian
from cdm_engine.model.shares import Shares

MOST_STUDENTS = 500_000  # of a larger cohort, a random sample of about this many calibrates
LOT = 50  # simulated students whose scores are held at once, on a very long test
TILE = 256  # states whose posteriors are held at once


def kish_power(patterns: Patterns, sampling: Sampling) -> float:
    """Kish's effective sample size under unequal weights, over the actual one."""
    return float(patterns.weights.sum() / sampling.squares.sum())


def calibrating(patterns: Patterns, rng: np.random.Generator, most: int | None = None) -> Patterns:
    """All the students, or of a larger cohort a random sample of about `most`."""
    if patterns.n_students <= (most := most or MOST_STUDENTS):
        return patterns
    chance = most / patterns.n_students
    return patterns.recount(rng.binomial(patterns.counts.round().astype(int), chance).astype(float))


class Curves(Protocol):
    """The measurement model. A cell is a success probability that some states share."""

    terms: list[Term]
    cells: IntArray  # (steps, states)
    step: IntArray  # (cells,)

    def at(self, u: FloatArray) -> tuple[FloatArray, VectorJacobian]: ...


class Parameters(NamedTuple):
    probabilities: FloatArray  # (cells,)
    shares: FloatArray  # (states,)


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The coefficients are the items', then the shares'."""

    patterns: Patterns
    items: Curves
    shares: Shares
    power: float  # what a student counts for
    pseudo_counts: float = 0.0  # students added to each state: a Dirichlet prior, annealed with the rest
    dependence: Dependence | None = None

    @property
    def effective_students(self) -> float:
        return self.power * float(self.patterns.weights.sum())

    @cached_property
    def cut(self) -> int:
        """How many coefficients the items have."""
        return sum(term.design.shape[1] for term in self.items.terms)

    @cached_property
    def estep(self) -> EStep:
        return EStep(self.patterns, self.items.cells, self.dependence)

    def sampled(self, students: int, rng: np.random.Generator) -> Self:
        """A rough copy: from about so many of the students, who count for all."""
        sample = calibrating(self.patterns, rng, students)
        return replace(self, patterns=sample, power=self.effective_students / sample.weights.sum())

    def parameters(self, u: FloatArray) -> Parameters:
        return Parameters(self.items.at(u[: self.cut])[0], self.state_shares(u))

    def state_shares(self, u: FloatArray) -> FloatArray:
        return self.shares.at(u[self.cut :])[0]

    def at(self, u: FloatArray) -> tuple[float, FloatArray]:
        """The log-likelihood, and its slope: by Fisher's identity, that of the E-step's expected counts."""
        (values, pull), (shares, slopes) = self.items.at(u[: self.cut]), self.shares.at(u[self.cut :])
        found = self.estep(values, shares)
        students = self.power * found.students + self.pseudo_counts
        in_items = pull(self.power * (found.right / values - found.wrong / (1 - values)))
        value = self.power * found.log_likelihood + self.pseudo_counts * np.log(shares).sum()
        surplus = (students - students.sum() * shares).astype(slopes.dtype)
        return float(value), np.concatenate([in_items, surplus @ slopes])

    def information(self, u: FloatArray, students: int, rng: np.random.Generator) -> FloatArray:
        """The cohort's expected information: the outer product of the scores of simulated students.

        A class has too few of its own. Rare states are drawn more often than they occur, and weigh less.
        """
        scores = self._scores(u, students, rng)
        return np.asarray(scores.T @ scores)

    def sparse_information(self, u: FloatArray, students: int, rng: np.random.Generator) -> sparse.csr_array:
        """Only its diagonal for the items, and all of it for the shares, from a few students at a time."""
        lots = max(1, students // LOT)
        of_items, of_shares = np.zeros(self.cut), np.zeros((len(u) - self.cut,) * 2)
        for _ in range(lots):
            in_items, in_shares = np.hsplit(self._scores(u, LOT, rng), [self.cut])
            of_items += (in_items**2).sum(axis=0)
            of_shares += in_shares.T @ in_shares
        return sparse.block_diag([sparse.diags_array(of_items), of_shares], format="csr") / lots

    def _scores(self, u: FloatArray, students: int, rng: np.random.Generator) -> FloatArray:
        """(students, coefficients), weighted so that their outer product is the cohort's."""
        (values, pull), (shares, slopes) = self.items.at(u[: self.cut]), self.shares.at(u[self.cut :])
        chance = (shares + np.sqrt(shares) / np.sqrt(shares).sum()) / 2
        state = np.searchsorted(np.cumsum(chance)[:-1], (np.arange(students) + rng.random()) / students)
        success, step = values[self.items.cells], self.items.step
        outcomes = self._simulate(success[:, state].T, rng)
        in_cells, in_shares = _posterior_means(outcomes, state, (success, shares), self._members, slopes)
        passed, failed = outcomes[:, step] == 1, outcomes[:, step] == 0
        in_items = pull(in_cells * (passed / values - failed / (1 - values)))
        scores = np.hstack([in_items, in_shares - shares.astype(slopes.dtype) @ slopes])
        weights = shares[state] / chance[state] * self.effective_students / students
        scores *= np.sqrt(weights)[:, None]
        return scores

    def _simulate(self, success: FloatArray, rng: np.random.Generator) -> NDArray[np.int8]:
        """(students, steps) outcomes, each student answering the items that a real one did."""
        weights, steps = self.patterns.weights, self.patterns.item_steps
        real = self.patterns.answers[rng.choice(len(weights), len(success), p=weights / weights.sum())]
        answers = steps.answers(rng.random(success.shape) < success)
        return steps.outcomes(np.where(real == MISSING, real, answers))

    @cached_property
    def _members(self) -> NDArray[np.float32]:
        """(states, cells), of 0 and 1."""
        members = np.zeros((self.items.cells.shape[1], len(self.items.step)), np.float32)
        np.put_along_axis(members, self.items.cells.T, 1, axis=1)
        return members


def _posterior_means(
    outcomes: NDArray[np.int8], state: IntArray, model: tuple[FloatArray, FloatArray], *targets: NDArray[Any]
) -> list[NDArray[np.float32]]:
    """Of each (states, columns) target, for students who were drawn in this `state`.

    Single precision will do for a curvature. A student's own state scales their posterior, so that a few
    states at a time can be taken, in the cache.
    """
    success, shares = model
    logarithms = np.log(np.vstack([success, 1 - success, shares]).T, dtype=np.float32)
    marks = np.hstack([outcomes == 1, outcomes == 0, np.ones((len(outcomes), 1))], dtype=np.float32)
    own, total = np.vecdot(marks, logarithms[state])[:, None], np.zeros((len(marks), 1), np.float32)
    sums = [np.zeros((len(marks), each.shape[1]), np.float32) for each in targets]
    for first in range(0, len(shares), TILE):
        joint = marks @ logarithms[first : first + TILE].T
        joint -= own
        np.exp(joint.clip(-30, 60, out=joint), out=joint)  # subnormal numbers are slow
        total += joint.sum(axis=1, keepdims=True)
        for each, target in zip(sums, targets, strict=True):
            each += joint @ target[first : first + TILE].astype(np.float32, copy=False)
    return [each / total for each in sums]
