"""The likelihood of a latent class model in its coefficients: value, slope and Fisher information."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cdm_engine.arrays import FloatArray
from cdm_engine.inference.posterior.items import Items
from cdm_engine.inference.posterior.shares import Shares
from cdm_engine.kernel.estep import POSTERIOR_CELLS, expect
from cdm_engine.patterns import MISSING, Patterns


class Parameters(NamedTuple):
    probabilities: FloatArray  # (cells,)
    shares: FloatArray  # (states,)


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The coefficients are the items', then the shares'."""

    patterns: Patterns
    items: Items
    shares: Shares

    def parameters(self, u: FloatArray) -> Parameters:
        cut = len(self.items.start)
        return Parameters(self.items.at(u[:cut])[0], self.shares.at(u[cut:])[0])

    def at(self, u: FloatArray) -> tuple[float, FloatArray]:
        """The log-likelihood, and its slope by Fisher's identity."""
        cut, cells = len(self.items.start), self.items.cells
        (values, pull), (shares, slopes) = self.items.at(u[:cut]), self.shares.at(u[cut:])
        found = expect(self.patterns, values.take(cells), shares)
        passed, failed = (np.bincount(cells.ravel(), each.ravel()) for each in (found.right, found.wrong))
        surplus = found.students - found.students.sum() * shares
        return found.log_likelihood, np.concatenate([pull(passed / values - failed / (1 - values)), surplus @ slopes])

    def information(self, u: FloatArray, students: int, rng: np.random.Generator) -> FloatArray:
        """The cohort's expected information: the outer product of the scores of simulated students.

        Rare states are drawn more often than they occur, and weigh less.
        """
        cut = len(self.items.start)
        (values, pull), (shares, slopes) = self.items.at(u[:cut]), self.shares.at(u[cut:])
        chance = (shares + np.sqrt(shares) / np.sqrt(shares).sum()) / 2
        state = np.searchsorted(np.cumsum(chance)[:-1], (np.arange(students) + rng.random()) / students)
        success = values[self.items.cells]
        passed, failed = self._simulate(success[:, state].T, rng)
        logs = np.log(np.vstack([success, 1 - success, shares]), dtype=np.float32)
        answers = np.hstack([passed, failed, np.ones((students, 1))], dtype=np.float32)
        targets = np.hstack([self._members, slopes - shares @ slopes], dtype=np.float32)
        pieces = np.array_split(answers, 1 + students * len(shares) // (4 * POSTERIOR_CELLS))
        means = np.vstack([_normalised(piece @ logs) @ targets for piece in pieces])
        step = self.items.step
        in_cells = means[:, : len(values)] * (passed[:, step] / values - failed[:, step] / (1 - values))
        jacobian = np.array([pull(unit) for unit in np.eye(len(values))])
        scores = np.hstack([in_cells @ jacobian, means[:, len(values) :]])
        scores *= np.sqrt(shares[state] / chance[state] * self.patterns.weights.sum() / students)[:, None]
        return scores.T @ scores

    def _simulate(self, success, rng):
        weights = self.patterns.weights
        rows = rng.choice(len(weights), len(success), p=weights / weights.sum())
        reached, passes = self.patterns.answers[rows] != MISSING, rng.random(success.shape) < success
        return reached & passes, reached & ~passes

    @cached_property
    def _members(self):
        """(states, cells)"""
        members = np.zeros((self.items.cells.shape[1], len(self.items.step)), np.float32)
        np.put_along_axis(members, self.items.cells.T, 1, axis=1)
        return members


def _normalised(logarithms):
    weights = np.exp(np.maximum(logarithms - logarithms.max(axis=1, keepdims=True), -30))
    return weights / weights.sum(axis=1, keepdims=True)
