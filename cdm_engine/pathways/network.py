"""The pathway network: frequent states, their edges, the dominant path and its alternatives.

A route gains one attribute at a time, and its weight is the sum of its states' students. The heaviest route
is a longest path in a directed acyclic graph, found by dynamic programming.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray, IntArray, Tabular
from cdm_engine.data.states import all_states, find_states, state_labels

COVERAGE = 0.97  # the share of students in frequent states, as in the reading study that the demo follows
# A further pathway must add this share of the cohort. Set by judgement, to leave out trivial variants.
MAJOR_SHARE = 0.02
MAX_PATHWAYS = 5  # set by judgement, to keep the map readable


@dataclass(frozen=True, eq=False)
class Lattice:
    """The graph whose edges join states that differ by the gain of one attribute."""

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
    def is_connected(self) -> bool:
        """Whether some route leads from no attribute to all."""
        totals, _ = self.onward(np.zeros(len(self.states)))
        return not self.states[self.bottom].any() and bool(np.isfinite(totals[self.bottom]))

    def onward(self, weights: FloatArray) -> tuple[FloatArray, IntArray]:
        """For each state, the weight of the heaviest route to full mastery, and the attribute gained first.

        Ties go to the earlier attribute. The attribute is -1 at full mastery, and where there is no route.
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


@dataclass(frozen=True, eq=False)
class Network:
    """A cohort's students on the lattice of states. Paths and edges hold positions in `states`."""

    lattice: Lattice
    students: FloatArray  # (states,)
    is_frequent: BoolArray  # (states,)

    @property
    def states(self) -> BoolArray:
        return self.lattice.states

    def labels(self, positions: IntArray) -> list[str]:
        return state_labels(self.states[positions])

    @cached_property
    def dominant_path(self) -> IntArray:
        """The route with the most students. Its states that are not frequent are called bridges."""
        return self.lattice.heaviest(self.students)

    @cached_property
    def order(self) -> IntArray:
        """The attributes, in the order in which the dominant path gains them."""
        return self.lattice.gained(self.dominant_path)

    @cached_property
    def is_dominant(self) -> BoolArray:
        return np.isin(np.arange(len(self.states)), self.dominant_path)

    @cached_property
    def edges(self) -> IntArray:
        """(edges, 3): from, to and the attribute gained, between frequent states and over the bridges."""
        sources, attributes = np.nonzero(self.lattice.successors >= 0)
        ends = np.column_stack([sources, self.lattice.successors[sources, attributes]])
        kept = self.is_frequent[ends].all(axis=1) | self.is_dominant[ends].all(axis=1)
        return np.column_stack([ends, attributes])[kept]

    @cached_property
    def runner_up(self) -> IntArray | None:
        """The heaviest route through a frequent state off the dominant path, or else through a rare one."""
        elsewhere = ~self.is_dominant
        route = self.lattice.heaviest_through(self.students, elsewhere & self.is_frequent)
        return self.lattice.heaviest_through(self.students, elsewhere) if route is None else route

    @cached_property
    def major_pathways(self) -> tuple[IntArray, ...]:
        """The dominant path, the runner-up, then whichever route adds most students to those before it."""
        routes = [self.dominant_path] + ([] if self.runner_up is None else [self.runner_up])
        while len(routes) < MAX_PATHWAYS:
            left = self.students.copy()
            left[np.concatenate(routes)] = 0
            route = self.lattice.heaviest(left + 1e-9 * self.students)  # the second term breaks ties
            if left[route].sum() < MAJOR_SHARE * self.students.sum():
                break
            routes.append(route)
        return tuple(routes)

    def next_attribute(self, is_determined: BoolArray) -> IntArray:
        """(states,): the first determined attribute on the most travelled route onward, or -1."""
        onward = self.lattice.onward(self.students)[1]
        state, gained = np.arange(len(onward)), onward.copy()
        while (passing := (gained >= 0) & ~is_determined[gained]).any():
            state[passing] = self.lattice.successors[state[passing], gained[passing]]
            gained = onward[state]
        return gained


def frequent_states(students: FloatArray, coverage: float = COVERAGE) -> BoolArray:
    """The fewest most common states that hold this share of the students; ties go to the earlier state."""
    if not 0 < coverage <= 1:
        raise ValueError(f"The coverage is a share above 0 and at most 1, not {coverage}.")
    ranked = np.argsort(-students, kind="stable")
    covered = np.cumsum(students[ranked])
    count = np.searchsorted(covered, coverage * covered[-1] * (1 - 1e-12)) + 1
    return np.isin(np.arange(len(students)), ranked[:count])


def trace(states: BoolArray, students: Tabular, coverage: float = COVERAGE) -> Network:
    """Builds the network of these states from the number of students in each.

    Routes keep to the listed states. Only when those hold no route at all are the others appended, empty.
    """
    counts = np.asarray(students, dtype=float)
    if counts.shape != (len(states),) or not (np.isfinite(counts).all() and counts.min() >= 0 < counts.sum()):
        raise ValueError("Give one count of students per state: none negative, and not all zero.")
    lattice = Lattice.of(states)
    if not lattice.is_connected:
        every = all_states(states.shape[1])
        lattice = Lattice.of(np.vstack([states, every[find_states(every, states) < 0]]))
        counts = np.pad(counts, (0, len(every) - len(states)))
    return Network(lattice, counts, frequent_states(counts, coverage))
