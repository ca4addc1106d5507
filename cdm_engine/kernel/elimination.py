"""The order of variable elimination: the attribute that the fewest remaining items require goes next."""

from typing import NamedTuple, Self

import numpy as np

from cdm_engine.arrays import BoolArray, IntArray
from cdm_engine.data.states import MAX_STATES

OCTET = 8  # states that the kernel takes together, so three attributes are never summed out
# With more possible states than this for each permitted one, a hierarchy saves more than elimination does.
# Set by judgement.
SPARSEST = 6


class Elimination(NamedTuple):
    items: tuple[int, ...]  # in the order in which they are taken
    widths: tuple[int, ...]  # for each of these: the states that it and the later ones tell apart

    @classmethod
    def none(cls, items: int, states: int) -> Self:
        """No attribute is summed out. The states keep their order, and are padded to whole octets."""
        return cls(tuple(range(items)), (-(-states // OCTET) * OCTET,) * items)


def eliminate(states: BoolArray, required: BoolArray) -> tuple[Elimination, IntArray]:
    """Orders the items, given what each requires, and gives each state's position in the kernel.

    The attribute that is summed out first is the highest bit of a position.
    """
    if not OCTET < 2 ** states.shape[1] <= min(SPARSEST * len(states), MAX_STATES):
        return Elimination.none(len(required), len(states)), np.arange(len(states))
    alive, gone, is_left = list(range(states.shape[1])), [], np.ones(len(required), bool)
    items: list[int] = []
    widths: list[int] = []
    while alive:
        attribute = min(alive, key=lambda k: np.count_nonzero(is_left & required[:, k]))
        taken = np.flatnonzero(is_left & (required[:, attribute] | (len(alive) == 1)))
        items += taken.tolist()
        widths += [max(2 ** len(alive), OCTET)] * len(taken)
        is_left[taken] = False
        alive.remove(attribute)
        gone.append(attribute)
    widths[0] = 2 ** len(gone)  # the prior tells all apart
    return Elimination(tuple(items), tuple(widths)), states[:, gone[::-1]] @ 2 ** np.arange(len(gone))
