"""An attribute hierarchy (Leighton, Gierl and Hunka, 2004): its matrices, states and test blueprint."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import compress, pairwise
from typing import Self

import numpy as np

from cdm_engine.arrays import BoolArray
from cdm_engine.data.qmatrix import QMatrix
from cdm_engine.data.states import MAX_STATES, all_states, state_labels
from cdm_engine.design.identifiability import equivalence_classes, ideal_responses

Edge = tuple[str, str]  # prerequisite, attribute
Names = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Hierarchy:
    attributes: tuple[str, ...]
    adjacency: BoolArray  # (attributes, attributes): the row is a direct prerequisite of the column

    def __post_init__(self) -> None:
        if self.adjacency.shape != (len(self.attributes),) * 2:
            raise ValueError("An adjacency matrix has one row and one column per attribute.")
        self._learning_order()

    @classmethod
    def from_edges(cls, attributes: Sequence[str], edges: Iterable[Edge]) -> Self:
        pairs, position = list(edges), {name: k for k, name in enumerate(attributes)}
        if unknown := sorted({name for pair in pairs for name in pair} - position.keys()):
            raise ValueError(
                f"The hierarchy names {', '.join(unknown)}, but the attributes are {', '.join(attributes)}."
            )
        adjacency = np.zeros((len(attributes),) * 2, dtype=bool)
        for prerequisite, attribute in pairs:
            adjacency[position[prerequisite], position[attribute]] = True
        return cls(tuple(attributes), adjacency)

    @classmethod
    def from_reachability(cls, attributes: Sequence[str], reach: BoolArray) -> Self:
        """The hierarchy with only the links that no others imply: the transitive reduction."""
        strict = cls(tuple(attributes), reach & ~np.eye(len(reach), dtype=bool)).reachability.copy()
        np.fill_diagonal(strict, False)
        return cls(tuple(attributes), strict & ~(strict @ strict))

    @classmethod
    def linear(cls, attributes: Sequence[str]) -> Self:
        """Each attribute needs the one before it."""
        return cls.from_edges(attributes, pairwise(attributes))

    @classmethod
    def convergent(cls, attributes: Sequence[str]) -> Self:
        """The middle attributes each need the first, and the last needs all of them."""
        edges = [
            edge for name in attributes[1:-1] for edge in ((attributes[0], name), (name, attributes[-1]))
        ]
        return cls.from_edges(attributes, edges or pairwise(attributes))

    @classmethod
    def divergent(cls, attributes: Sequence[str]) -> Self:
        """A binary tree, whose root is the first attribute."""
        edges = [(attributes[(k - 1) // 2], attributes[k]) for k in range(1, len(attributes))]
        return cls.from_edges(attributes, edges)

    @classmethod
    def unstructured(cls, attributes: Sequence[str]) -> Self:
        """All the others need the first attribute, and nothing else."""
        return cls.from_edges(attributes, [(attributes[0], name) for name in attributes[1:]])

    @property
    def edges(self) -> list[Edge]:
        return [
            (self.attributes[row], self.attributes[column]) for row, column in np.argwhere(self.adjacency)
        ]

    @cached_property
    def reachability(self) -> BoolArray:
        """R: the row is the column, or one of its direct or indirect prerequisites."""
        reach = np.eye(len(self.attributes), dtype=bool)
        for attribute in self._learning_order():
            reach[:, attribute] |= reach[:, self.adjacency[:, attribute]].any(axis=1)
        return reach

    @cached_property
    def states(self) -> BoolArray:
        """The states that hold every prerequisite of what they hold, in the order of their labels."""
        states = np.zeros((1, len(self.attributes)), dtype=bool)
        for attribute in self._learning_order():
            ready = states[states[:, self.adjacency[:, attribute]].all(axis=1)]
            ready[:, attribute] = True
            states = np.vstack([states, ready])
            if len(states) > MAX_STATES:
                raise ValueError(
                    f"The hierarchy permits more than {MAX_STATES:,} knowledge states. "
                    "Add prerequisites, or merge attributes."
                )
        return np.asarray(states[np.lexsort(states.T[::-1])])

    @property
    def incidence(self) -> BoolArray:
        """Q, (attributes, potential items): every combination of attributes, whatever the hierarchy."""
        return all_states(len(self.attributes))[1:].T

    @property
    def reduced_incidence(self) -> BoolArray:
        """Qr, (attributes, potential items): the combinations that include their prerequisites."""
        return self.states[1:].T

    def expected_responses(self, qmatrix: QMatrix | None = None) -> BoolArray:
        """E, (states, items): the answers without slips or guesses; by default to the items of R."""
        return ideal_responses(
            self.states, self.reachability.T if qmatrix is None else self.close(qmatrix).entries
        )

    def select(self, attributes: Sequence[str]) -> Self:
        """The hierarchy of these attributes alone, in this order. Links through the others are kept."""
        kept = [self.attributes.index(name) for name in attributes]
        return self.from_reachability(attributes, self.reachability[np.ix_(kept, kept)])

    def close(self, qmatrix: QMatrix) -> QMatrix:
        """The stated Q-matrix with each item's prerequisites added to its row."""
        if qmatrix.attributes != self.attributes:
            raise ValueError(
                "The hierarchy and the Q-matrix must list the same attributes in the same order."
            )
        return qmatrix.stated.mapped(self.attributes, self.reachability.T)

    def _learning_order(self) -> list[int]:
        needs = {k: np.flatnonzero(column).tolist() for k, column in enumerate(self.adjacency.T)}
        try:
            return list(TopologicalSorter(needs).static_order())
        except CycleError as error:
            cycle = " -> ".join(self.attributes[k] for k in error.args[1])
            raise ValueError(f"The hierarchy has a cycle: {cycle}. Remove one of these links.") from None


@dataclass(frozen=True)
class Combination:
    """A column of the reduced incidence matrix."""

    state: str
    attributes: Names
    is_essential: bool  # a column of R: one attribute and its prerequisites
    items: int  # on the form, once their prerequisites are added


@dataclass(frozen=True)
class Blueprint:
    """The items that a hierarchy calls for, and where a test form falls short of them."""

    combinations: tuple[Combination, ...]
    omissions: dict[str, Names]  # item: the prerequisites that its row leaves out
    equivalent_states: tuple[Names, ...]  # groups of permitted states with the same expected answers

    @property
    def lacking(self) -> tuple[Combination, ...]:
        """The essential combinations with no item. With none lacking, the form tells all states apart."""
        return tuple(each for each in self.combinations if each.is_essential and not each.items)


def blueprint(hierarchy: Hierarchy, qmatrix: QMatrix | None = None) -> Blueprint:
    """Lists the combinations that the hierarchy permits, and checks the Q-matrix against them if given."""
    if qmatrix is None:
        return Blueprint(_combinations(hierarchy, Counter()), {}, ())
    closed = hierarchy.close(qmatrix)
    added = zip(qmatrix.items, closed.entries & ~qmatrix.entries, strict=True)
    groups = equivalence_classes(closed, hierarchy.states)
    return Blueprint(
        _combinations(hierarchy, Counter(state_labels(closed.entries))),
        {item: _names(hierarchy, row) for item, row in added if row.any()},
        tuple(tuple(state_labels(hierarchy.states[group])) for group in groups),
    )


def _combinations(hierarchy: Hierarchy, items: Counter[str]) -> tuple[Combination, ...]:
    essential, columns = set(state_labels(hierarchy.reachability.T)), hierarchy.reduced_incidence.T
    return tuple(
        Combination(label, _names(hierarchy, column), label in essential, items[label])
        for label, column in zip(state_labels(columns), columns, strict=True)
    )


def _names(hierarchy: Hierarchy, row: BoolArray) -> Names:
    return tuple(compress(hierarchy.attributes, row))
