"""The likelihood of a latent class model in its coefficients: value, slope and Fisher information."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from cdm_engine.arrays import FloatArray, IntArray
from cdm_engine.inference.posterior.prior import Pull, Term
from cdm_engine.inference.posterior.shares import Shares
from cdm_engine.inference.survey import Sampling
from cdm_engine.kernel.estep import POSTERIOR_CELLS, expect
from cdm_engine.kernel.layout import MISSING
from cdm_engine.patterns import Patterns

MOST_STUDENTS = 500_000  # of a larger cohort, a random sample of about this many calibrates


class Curves(Protocol):
    """The measurement model. A cell is a success probability that some states share."""

    terms: list[Term]
    cells: IntArray  # (steps, states)
    step: IntArray  # (cells,)

    def at(self, u: FloatArray) -> tuple[FloatArray, Pull]: ...


class Parameters(NamedTuple):
    probabilities: FloatArray  # (cells,)
    shares: FloatArray  # (states,)


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The coefficients are the items', then the shares'."""

    patterns: Patterns
    items: Curves
    shares: Shares
    power: float = 1.0  # what a student counts for: Kish's effective sample size, over the actual one

    @classmethod
    def of(
        cls, patterns: Patterns, sampling: Sampling, items: Curves, shares: Shares, rng: np.random.Generator
    ) -> Self:
        power = float(patterns.weights.sum() / sampling.squares.sum())
        if patterns.n_students > MOST_STUDENTS:
            sample = rng.binomial(patterns.counts.round().astype(int), MOST_STUDENTS / patterns.n_students)
            patterns = patterns.recount(sample.astype(float))
        return cls(patterns, items, shares, power)

    @cached_property
    def cut(self) -> int:
        """How many coefficients the items have."""
        return sum(term.design.shape[1] for term in self.items.terms)

    def parameters(self, u: FloatArray) -> Parameters:
        return Parameters(self.items.at(u[: self.cut])[0], self.state_shares(u))

    def state_shares(self, u: FloatArray) -> FloatArray:
        return self.shares.at(u[self.cut :])[0]

    def at(self, u: FloatArray) -> tuple[float, FloatArray]:
        """The log-likelihood, and its slope: by Fisher's identity, that of the E-step's expected counts."""
        (values, pull), (shares, slopes) = self.items.at(u[: self.cut]), self.shares.at(u[self.cut :])
        cells = self.items.cells
        found = expect(self.patterns, values.take(cells), shares)
        passed, failed = (np.bincount(cells.ravel(), each.ravel()) for each in (found.right, found.wrong))
        surplus = found.students - found.students.sum() * shares
        slope = np.concatenate([pull(passed / values - failed / (1 - values)), surplus @ slopes])
        return self.power * found.log_likelihood, self.power * slope

    def information(self, u: FloatArray, students: int, rng: np.random.Generator) -> FloatArray:
        """The cohort's expected information: the outer product of the scores of simulated students.

        A class has too few students of its own. Rare states are drawn more often than they occur, and weigh less.
        """
        (values, pull), (shares, slopes) = self.items.at(u[: self.cut]), self.shares.at(u[self.cut :])
        chance = (shares + np.sqrt(shares) / np.sqrt(shares).sum()) / 2
        state = np.searchsorted(np.cumsum(chance)[:-1], (np.arange(students) + rng.random()) / students)
        success, step = values[self.items.cells], self.items.step
        outcomes = self._simulate(success[:, state].T, rng)
        targets = np.hstack([self._members, slopes - shares @ slopes], dtype=np.float32)
        means = _posterior_means(outcomes, success, shares, targets)
        passed, failed = outcomes[:, step] == 1, outcomes[:, step] == 0
        in_cells = means[:, : len(values)] * (passed / values - failed / (1 - values))
        scores = np.hstack([pull(in_cells), means[:, len(values) :]])
        weights = shares[state] / chance[state] * self.power * self.patterns.weights.sum() / students
        scores *= np.sqrt(weights)[:, None]
        return np.asarray(scores.T @ scores)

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
    outcomes: NDArray[np.int8], success: FloatArray, shares: FloatArray, targets: NDArray[np.float32]
) -> NDArray[Any]:
    """(students, columns of `targets`). Single precision will do for a curvature, and is twice as fast."""
    logarithms = np.log(np.vstack([success, 1 - success, shares]), dtype=np.float32)
    marks = np.hstack([outcomes == 1, outcomes == 0, np.ones((len(outcomes), 1))], dtype=np.float32)

    def means(piece: NDArray[np.float32]) -> NDArray[Any]:
        joint = piece @ logarithms
        joint = np.exp(
            np.maximum(joint - joint.max(axis=1, keepdims=True), -30)
        )  # subnormal numbers are slow
        return np.asarray(joint @ targets / joint.sum(axis=1, keepdims=True))

    return np.vstack(
        [*map(means, np.array_split(marks, 1 + len(marks) * len(shares) // (4 * POSTERIOR_CELLS)))]
    )
