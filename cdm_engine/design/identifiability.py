"""What a Q-matrix can and cannot determine, before any student has answered."""

from dataclasses import dataclass

import numpy as np

from cdm_engine.arrays import BoolArray, IntArray
from cdm_engine.data.qmatrix import QMatrix
from cdm_engine.data.states import implications
from cdm_engine.findings import Finding, note, warning

MIN_ITEMS = 3  # per attribute: necessary to identify DINA's slips and guesses (Xu and Zhang, 2016)


@dataclass(frozen=True)
class AttributeDesign:
    attribute: str
    items: int
    items_alone: int  # that need nothing else, its prerequisites aside
    never_without: tuple[str, ...]  # attributes that all its items need too, its prerequisites aside

    @property
    def is_determined(self) -> bool:
        return self.is_determined_with(set())

    def is_determined_with(self, held: set[str]) -> bool:
        """Whether the exam determines the attribute among students who hold these others."""
        return self.items >= MIN_ITEMS and held.issuperset(self.never_without)

    @property
    def findings(self) -> list[Finding]:
        name, others = self.attribute, list(self.never_without)
        found = []
        if self.items < MIN_ITEMS:
            found.append(warning("skills.few_items", name, attribute=name, n=self.items, least=MIN_ITEMS))
        if others:
            found.append(warning("skills.never_without", name, attribute=name, others=others, n=len(others)))
        elif self.items and not self.items_alone:
            found.append(note("skills.never_alone", name, attribute=name))
        return found


def check_design(qmatrix: QMatrix, states: BoolArray | None = None) -> list[AttributeDesign]:
    """Says how well each attribute is measured. With a hierarchy's `states`, prerequisites are excused."""
    identity = np.eye(len(qmatrix.attributes), dtype=bool)
    implied = identity if states is None else implications(states)
    names, checks = np.array(qmatrix.attributes), []
    for k, attribute in enumerate(qmatrix.attributes):
        others = qmatrix.reaching(k) & ~implied[k]
        companions = names[others.all(axis=0) & others.any(axis=0)].tolist()
        checks.append(
            AttributeDesign(attribute, len(others), int((~others.any(axis=1)).sum()), tuple(companions))
        )
    return checks


def ideal_responses(states: BoolArray, required: BoolArray) -> BoolArray:
    """(states, items): whether the state holds everything that the item requires."""
    return ~(~states @ required.T)


def equivalence_classes(qmatrix: QMatrix, states: BoolArray) -> list[IntArray]:
    """The groups of two or more states, as positions, that have the same ideal responses."""
    earlier = (np.logical_or.accumulate(steps) for steps in qmatrix.by_step.values())
    ideal = np.packbits(ideal_responses(states, np.vstack([qmatrix.entries, *earlier])), axis=1)
    _, group, sizes = np.unique(ideal, axis=0, return_inverse=True, return_counts=True)
    groups = np.split(np.argsort(group, kind="stable"), np.cumsum(sizes)[:-1])
    return sorted((members for members in groups if len(members) > 1), key=lambda members: members[0])
