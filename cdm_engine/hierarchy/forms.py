"""A test form against its hierarchy: the items it needs, and what it gets wrong."""

from collections import Counter
from dataclasses import dataclass
from itertools import compress

from cdm_engine.arrays import BoolArray
from cdm_engine.data.qmatrix import QMatrix
from cdm_engine.data.states import state_labels
from cdm_engine.design import lookalikes
from cdm_engine.hierarchy.structure import Hierarchy

Names = tuple[str, ...]


@dataclass(frozen=True)
class Combination:
    """A column of the reduced incidence matrix."""

    state: str
    attributes: Names
    is_essential: bool  # a column of R: one attribute and its prerequisites
    items: int  # on the form, once their prerequisites are added


@dataclass(frozen=True)
class Blueprint:
    combinations: tuple[Combination, ...]
    omissions: dict[str, Names]  # item: the prerequisites that its row leaves out
    lookalikes: tuple[Names, ...]  # groups of permitted states with the same expected answers

    @property
    def lacking(self) -> tuple[Combination, ...]:
        """The essential combinations with no item. With none lacking, the form tells all states apart."""
        return tuple(each for each in self.combinations if each.is_essential and not each.items)


def blueprint(hierarchy: Hierarchy, qmatrix: QMatrix | None = None) -> Blueprint:
    """What the hierarchy asks of a form, and how this Q-matrix, if there is one yet, meets it."""
    if qmatrix is None:
        return Blueprint(_combinations(hierarchy, Counter()), {}, ())
    closed = hierarchy.close(qmatrix)
    added = zip(qmatrix.items, closed.entries & ~qmatrix.entries, strict=True)
    groups = lookalikes(closed, hierarchy.states)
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
