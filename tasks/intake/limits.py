"""The size of the model that a Q-matrix implies, against the engine's limits."""

from itertools import compress
from math import log2

import numpy as np

from cdm_engine.arrays import BoolArray, IntArray
from cdm_engine.data.qmatrix import QMatrix
from cdm_engine.data.states import MAX_STATES
from cdm_engine.estimation.fitting import MAX_GROUPS
from warehouse.errors import Refusal
from warehouse.readers.names import listing
from warehouse.readers.tables import qmatrix as sheets


def count_states(qmatrix: QMatrix, permitted: BoolArray | None) -> int:
    """Refuses a model past the engine's limits. `permitted` are the states that a hierarchy leaves."""
    n_items, n_attributes = qmatrix.entries.shape
    states: int = 2**n_attributes if permitted is None else len(permitted)
    advice = "Merge attributes, or restrict the states with a hierarchy."
    advice += f" {sheets.TRANSPOSED}" if n_attributes > n_items else ""
    if states > MAX_STATES:
        raise Refusal(
            f"The Q-matrix has {n_attributes} free attributes, which give {states:,} knowledge states. "
            f"The limit is {MAX_STATES:,} states, or {log2(MAX_STATES):.0f} free attributes. {advice}"
        )
    if heavy := list(compress(qmatrix.items, _groups(qmatrix, states) > MAX_GROUPS)):
        raise Refusal(
            f"Items that require more than {log2(MAX_GROUPS):.0f} attributes: {listing(heavy)}. {advice}"
        )
    return states


def count_parameters(qmatrix: QMatrix, states: int) -> int:
    """Of the saturated model, at most."""
    return int(_groups(qmatrix, states).sum()) + states - 1


def _groups(qmatrix: QMatrix, states: int) -> IntArray:
    groups: IntArray = np.minimum(2 ** qmatrix.entries.sum(axis=1), states)
    return groups
