"""The likelihood of the reported model in its coefficients: the items', the first shares' and the moves'."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.model.likelihood import FEWEST_SIMULATED
from cdm_engine.model.monotone import MonotoneItems
from cdm_engine.model.prior import Term, n_coefficients
from cdm_engine.model.shares import LogLinear
from cdm_engine.transitions.model import TransitionModel
from cdm_engine.transitions.panel import Panel
from cdm_engine.transitions.recursion import Markov, Smoothed, count, simulated_information

MOST_OWN_TERMS = 128  # of more states than this, none has a term of its own
LEAST_SHARE = 1e-9  # keeps the recursion in single precision clear of underflow


@dataclass(frozen=True, eq=False)
class PanelLikelihood:
    panel: Panel
    items: MonotoneItems
    first: LogLinear  # the shares at the first sitting
    transitions: TransitionModel

    @classmethod
    def of(cls, panel: Panel) -> Self:
        size = len(panel.states)
        first = LogLinear(panel.states, np.arange(size if size <= MOST_OWN_TERMS else 0))
        moves = TransitionModel(panel.states, len(panel.papers) - 1)
        return cls(panel, MonotoneItems(panel.item_models), first, moves)

    @property
    def terms(self) -> list[Term]:
        return [*self.items.terms, *self.first.terms, *self.transitions.terms]

    @property
    def effective_students(self) -> float:
        return self.panel.effective_students

    @cached_property
    def cuts(self) -> list[int]:
        """Where the shares' coefficients begin, and the moves'."""
        sizes = [n_coefficients(each.terms) for each in (self.items, self.first)]
        return [sizes[0], sum(sizes)]

    def on(self, panel: Panel) -> Self:
        return replace(self, panel=panel)

    def model(self, u: FloatArray) -> Markov:
        items, first, moves = np.split(u, self.cuts)
        shares = self.first.at(first)[0].clip(LEAST_SHARE)
        return Markov(self.items.at(items)[0][self.items.cells], shares, self.transitions.at(moves))

    def at(self, u: FloatArray) -> tuple[float, FloatArray]:
        """The log-likelihood, and its gradient by Fisher's identity."""
        items, first, moves = np.split(u, self.cuts)
        (values, vjp), (shares, jacobian) = self.items.at(items), self.first.at(first)
        model = Markov(values[self.items.cells], shares.clip(LEAST_SHARE), self.transitions.at(moves))
        found, power = count(self.panel, model), self.effective_students / len(self.panel)
        in_cells = found.right / model.success - found.wrong / (1 - model.success)
        students = np.vstack([found.first, found.moves.sum(axis=1)])[..., None]
        holding = (found.moves @ self.panel.states).mT[..., None]
        gradient = [
            vjp(np.bincount(self.items.cells.ravel(), in_cells.ravel()).astype(float)),
            (found.first - found.first.sum() * shares) @ jacobian,
            self.transitions.scores(model.moves, list(students), list(holding))[0],
        ]
        return power * found.log_likelihood, power * np.concatenate(gradient)

    def approximated(self, power: float, rng: np.random.Generator) -> Self:
        """A panel's chain runs on a sample already, so no cheaper version is needed."""
        return self

    def metric(self, u: FloatArray, rng: np.random.Generator) -> FloatArray:
        return self.information(u, max(FEWEST_SIMULATED, 2 * len(u)), rng)

    def information(self, u: FloatArray, students: int, rng: np.random.Generator) -> FloatArray:
        (items, first, _), model, states = np.split(u, self.cuts), self.model(u), self.panel.states
        (values, vjp), (shares, jacobian) = self.items.at(items), self.first.at(first)

        def scores(found: Smoothed) -> FloatArray:
            in_cells = np.zeros((len(values), len(found.batch.weights)))
            for t, (cells, steps, members) in enumerate(self._cells):
                in_cells[cells] += found.item_scores(t, steps, members / (values * (1 - values))[cells, None])
            holding = [found.holding_next(t, states) for t in range(len(model.moves))]
            in_moves = self.transitions.scores(model.moves, found.posteriors, holding)
            in_shares = (found.posteriors[0].T - shares) @ jacobian
            return np.hstack([vjp(in_cells.T), in_shares, in_moves])

        return simulated_information(scores, self.panel, model, students, rng)

    @cached_property
    def _cells(self) -> list[tuple[IntArray, IntArray, BoolArray]]:
        """Per sitting: its cells, the place of each one's step in the paper, and (cells, states) members."""
        found: list[tuple[IntArray, IntArray, BoolArray]] = []
        for paper in self.panel.papers:
            steps, cells = np.nonzero(paper.rows[:, None] == self.items.step)
            found.append((cells, steps, self.items.cells[paper.rows[steps]] == cells[:, None]))
        return found
