"""The size of the model that a Q-matrix implies, and the part of it that is analysed."""

from collections.abc import Sequence
from itertools import compress
from math import log2

import numpy as np

from cdm_engine.arrays import BoolArray, IntArray
from cdm_engine.fitting import MAX_GROUPS
from cdm_engine.qmatrix import QMatrix
from cdm_engine.states import MAX_STATES
from tasks.runtime.steps import Outputs
from warehouse.errors import Refusal
from warehouse.readers import qmatrix as sheets
from warehouse.readers.names import listing
from warehouse.schema.inputs import QMATRIX, QMATRIX_STEPS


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


def restrict(qmatrix: QMatrix, items: Sequence[str]) -> QMatrix:
    """To these items, and to the attributes that they require."""
    selected = qmatrix.select(items)
    is_measured = np.ravel(selected.entries.any(axis=0))
    kept = np.eye(len(is_measured), dtype=bool)[:, is_measured]
    return selected.mapped(tuple(compress(qmatrix.attributes, is_measured)), kept)


def qmatrix_tables(qmatrix: QMatrix) -> Outputs:
    n_items, n_attributes = qmatrix.entries.shape
    cells = {
        "item": np.repeat(qmatrix.items, n_attributes),
        "attribute": qmatrix.attributes * n_items,
        "position": np.tile(np.arange(n_attributes) + 1, n_items),
        "is_required": qmatrix.entries.ravel(),
    }
    yield QMATRIX, cells
    steps = [
        {"item": item, "step": step, "attribute": attribute, "is_required": is_required}
        for item, rows in qmatrix.by_step.items()
        for step, row in enumerate(rows.tolist(), 1)
        for attribute, is_required in zip(qmatrix.attributes, row, strict=True)
    ]
    yield QMATRIX_STEPS, steps
