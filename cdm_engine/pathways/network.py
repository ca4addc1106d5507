"""The pathway network: frequent states, their edges, the dominant path and its alternatives."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray, IntArray, Tabular
from cdm_engine.data.states import all_states, find_states, state_labels
from cdm_engine.pathways.routes import Lattice

COVERAGE = 0.97
MAJOR_SHARE = 0.02  # of the cohort, that a further pathway must add to those before it
MAX_PATHWAYS = 5


@dataclass(frozen=True, eq=False)
class Network:
    """Paths and edges hold positions in `states`."""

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
        """The route with the most students on its states. Those that are not frequent are bridges."""
        return self.lattice.heaviest(self.students)

    @cached_property
    def order(self) -> IntArray:
        """The attributes, as the dominant path gains them."""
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
    """The network of these states, given the students in each.

    Routes keep to the listed states. Only when those hold no route at all are the others appended, empty.
    """
    counts = np.asarray(students, dtype=float)
    if counts.shape != (len(states),) or not (np.isfinite(counts).all() and counts.min() >= 0 < counts.sum()):
        raise ValueError("Give one count of students per state: none negative, and not all zero.")
    lattice = Lattice.of(states)
    if not lattice.is_passable:
        every = all_states(states.shape[1])
        lattice = Lattice.of(np.vstack([states, every[find_states(every, states) < 0]]))
        counts = np.pad(counts, (0, len(every) - len(states)))
    return Network(lattice, counts, frequent_states(counts, coverage))
