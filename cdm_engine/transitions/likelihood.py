"""The likelihood of the reported model in its coefficients: the items', the first shares' and the moves'."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from cdm_engine.arrays import FloatArray, IntArray
from cdm_engine.model.monotone import Items
from cdm_engine.model.prior import Term
from cdm_engine.model.shares import LogLinear
from cdm_engine.transitions.moves import TransitionModel
from cdm_engine.transitions.panel import Panel
from cdm_engine.transitions.recursion import Markov, Smoothed, count, map_smoothed
from cdm_engine.transitions.simulation import simulate_panel

MOST_OWN_TERMS = 128  # of more states than this, none has a term of its own
LEAST_SHARE = 1e-9


@dataclass(frozen=True, eq=False)
class Structure:
    first: LogLinear
    moves: TransitionModel

    @property
    def terms(self) -> list[Term]:
        return [*self.first.terms, *self.moves.terms]


@dataclass(frozen=True, eq=False)
class PanelLikelihood:
    panel: Panel
    items: Items
    shares: Structure

    @classmethod
    def of(cls, panel: Panel) -> Self:
        size = len(panel.states)
        first = LogLinear(panel.states, np.arange(size if size <= MOST_OWN_TERMS else 0))
        moves = TransitionModel(panel.states, len(panel.papers) - 1)
        return cls(panel, Items(panel.item_models), Structure(first, moves))

    @cached_property
    def effective_students(self) -> float:
        """Kish's."""
        return float(len(self.panel) / np.mean(self.panel.weights**2))

    @cached_property
    def cuts(self) -> list[int]:
        """Where the shares' coefficients begin, and the moves'."""
        sizes = [sum(term.design.shape[1] for term in each.terms) for each in (self.items, self.shares.first)]
        return [sizes[0], sum(sizes)]

    def on(self, panel: Panel) -> Self:
        return replace(self, panel=panel)

    def model(self, u: FloatArray) -> Markov:
        items, first, moves = np.split(u, self.cuts)
        shares = self.shares.first.at(first)[0].clip(LEAST_SHARE)
        return Markov(self.items.at(items)[0][self.items.cells], shares, self.shares.moves.at(moves))

    def at(self, u: FloatArray) -> tuple[float, FloatArray]:
        """The log-likelihood, and its slope by Fisher's identity."""
        items, first, moves = np.split(u, self.cuts)
        (values, pull), (shares, slopes) = self.items.at(items), self.shares.first.at(first)
        model = Markov(values[self.items.cells], shares.clip(LEAST_SHARE), self.shares.moves.at(moves))
        found, power = count(self.panel, model), self.effective_students / len(self.panel)
        in_cells = found.right / model.success - found.wrong / (1 - model.success)
        students = np.vstack([found.first, found.moves.sum(axis=1)])[..., None]
        holding = (found.moves @ self.panel.states).mT[..., None]
        slope = [
            pull(np.bincount(self.items.cells.ravel(), in_cells.ravel()).astype(float)),
            (found.first - found.first.sum() * shares) @ slopes,
            self.shares.moves.scores(model.moves, list(students), list(holding))[0],
        ]
        return power * found.log_likelihood, power * np.concatenate(slope)

    def information(self, u: FloatArray, students: int, rng: np.random.Generator) -> FloatArray:
        """The expected information: the outer product of simulated students' scores."""
        (items, first, _), model, states = np.split(u, self.cuts), self.model(u), self.panel.states
        (values, pull), (shares, slopes) = self.items.at(items), self.shares.first.at(first)

        def product(found: Smoothed) -> FloatArray:
            in_cells = np.zeros((len(values), len(found.piece.weights)))
            for (cells, steps, members), outcomes, posterior in zip(
                self._cells, found.piece.outcomes, found.posteriors, strict=True
            ):
                passed, failed = outcomes.reshape(2, -1, outcomes.shape[1])[:, steps]
                chance = values[cells, None]
                in_cells[cells] += members @ posterior * (passed / chance - failed / (1 - chance))
            holding = [found.holding_next(t, states) for t in range(len(model.moves))]
            in_moves = self.shares.moves.scores(model.moves, found.posteriors, holding)
            in_shares = (found.posteriors[0].T - shares) @ slopes
            scores = np.hstack([pull(in_cells.T), in_shares, in_moves])
            return np.asarray(scores.T @ scores)

        like = self.panel.of_students(rng.choice(len(self.panel), students, p=self._chances))
        products = map_smoothed(product, simulate_panel(like, model, rng)[0], model)
        return np.asarray(sum(products) * self.effective_students / students)

    @cached_property
    def _chances(self) -> FloatArray:
        return np.asarray(self.panel.weights / self.panel.weights.sum())

    @cached_property
    def _cells(self) -> list[tuple[IntArray, IntArray, sparse.csr_array]]:
        """Per sitting: its cells, the place of each one's step in the paper, and (cells, states) members."""
        found: list[tuple[IntArray, IntArray, sparse.csr_array]] = []
        for paper in self.panel.papers:
            steps, cells = np.nonzero(paper.rows[:, None] == self.items.step)
            members = self.items.cells[paper.rows[steps]] == cells[:, None]
            found.append((cells, steps, sparse.csr_array(members, dtype=np.float32)))
        return found
