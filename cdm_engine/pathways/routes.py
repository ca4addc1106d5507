"""Routes through a list of states that gain one attribute a step, and the heaviest of them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.data.states import find_states


@dataclass(frozen=True, eq=False)
class Lattice:
    states: BoolArray  # (states, attributes)
    successors: IntArray  # (states, attributes): the state reached by gaining the attribute, else -1

    @classmethod
    def of(cls, states: BoolArray) -> Self:
        gains = np.eye(states.shape[1], dtype=bool)
        reached = np.column_stack([find_states(states | gain, states) for gain in gains])
        return cls(states, np.where(states, -1, reached))

    @property
    def bottom(self) -> int:
        return int(self.states.sum(axis=1).argmin())

    @property
    def is_passable(self) -> bool:
        """Whether some route leads from no attribute to all."""
        totals, _ = self.onward(np.zeros(len(self.states)))
        return not self.states[self.bottom].any() and bool(np.isfinite(totals[self.bottom]))

    def onward(self, weights: FloatArray) -> tuple[FloatArray, IntArray]:
        """From each state, the heaviest route to full mastery: its weight, and the attribute it gains first.

        Ties go to the earlier attribute. Full mastery, and a state with no route, gain -1.
        """
        sizes = self.states.sum(axis=1)
        totals = np.append(np.where(self.states.all(axis=1), weights, -np.inf), -np.inf)  # the last is for -1
        gains = np.full(len(weights), -1)
        for size in reversed(range(self.states.shape[1])):
            layer = np.flatnonzero(sizes == size)
            ahead = totals[self.successors[layer]]
            totals[layer] = weights[layer] + ahead.max(axis=1)
            gains[layer] = ahead.argmax(axis=1)
        return totals[:-1], np.where(np.isfinite(totals[:-1]), gains, -1)

    def heaviest(self, weights: FloatArray) -> IntArray:
        """The states of the heaviest route from no attribute to all."""
        return self._follow(self.onward(weights)[1], self.bottom)

    def heaviest_through(self, weights: FloatArray, candidates: BoolArray) -> IntArray | None:
        """The heaviest route that visits at least one candidate, if any route does."""
        backward = Lattice.of(~self.states)  # gaining there is losing here
        (ahead, gains), (behind, losses) = self.onward(weights), backward.onward(weights)
        through = np.where(candidates, ahead + behind - weights, -np.inf)
        via = int(through.argmax())
        if not np.isfinite(through[via]):
            return None
        return np.concatenate([backward._follow(losses, via)[:0:-1], self._follow(gains, via)])

    def gained(self, route: IntArray) -> IntArray:
        """The attribute gained at each step of a route."""
        return np.asarray(np.diff(self.states[route], axis=0).argmax(axis=1))

    def _follow(self, gains: IntArray, start: int) -> IntArray:
        route = [start]
        while gains[route[-1]] >= 0:
            route.append(int(self.successors[route[-1], gains[route[-1]]]))
        return np.array(route)
