"""Knowledge states: rows of a (states, attributes) boolean array, or labels such as '0110011'."""

from collections.abc import Iterable, Sequence
from typing import cast

import numpy as np
from numpy.typing import NDArray

from cdm_engine.arrays import BoolArray, FloatArray, IntArray

MAX_STATES = 2**16  # set by judgement: an E-step's time and every table grow with the states
RAKINGS = 10  # rounds of iterative proportional fitting


def all_states(n_attributes: int) -> BoolArray:
    """Every state, in the order of their labels."""
    if 2**n_attributes > MAX_STATES:
        raise ValueError(
            f"{n_attributes} free attributes give more than {MAX_STATES:,} knowledge states. "
            "Merge attributes, or restrict the states with a hierarchy."
        )
    return (np.arange(2**n_attributes)[:, None] >> np.arange(n_attributes)[::-1] & 1).astype(bool)


def state_numbers(states: BoolArray) -> IntArray:
    """The position of each of these states among `all_states`."""
    return np.asarray(states @ 2 ** np.arange(states.shape[1])[::-1])


def state_labels(states: BoolArray) -> list[str]:
    characters = np.ascontiguousarray(states, np.uint32) + np.uint32(ord("0"))
    return cast(list[str], characters.view(f"U{states.shape[1]}")[:, 0].tolist())


def parse_states(labels: Iterable[str]) -> BoolArray:
    return np.array([[bit == "1" for bit in label] for label in labels], dtype=bool)


def checked_states(states: BoolArray | Sequence[str], n_attributes: int) -> BoolArray:
    """Validates a caller's permitted states, given as labels or as rows."""
    rows = np.array([list(map(int, state)) for state in states] if np.ndim(states) == 1 else states)
    if rows.ndim != 2 or rows.shape[1] != n_attributes or not np.isin(rows, (0, 1)).all():
        raise ValueError(f"Each state needs a 0 or a 1 for each of the {n_attributes} attributes.")
    if len(rows) > MAX_STATES or len(set(state_labels(rows))) < len(rows):
        raise ValueError(f"States must be distinct, and at most {MAX_STATES:,}.")
    return rows.astype(bool)


def find_states(wanted: BoolArray, states: BoolArray) -> IntArray:
    """The position of each wanted state in `states`, or -1."""
    keys, sought = _keys(states), _keys(wanted)
    order = np.argsort(keys)
    found = order[np.searchsorted(keys, sought, sorter=order) % len(keys)]
    return np.where(keys[found] == sought, found, -1)


def _keys(states: BoolArray) -> NDArray[np.bytes_]:
    packed = np.ascontiguousarray(np.packbits(states, axis=1))
    return packed.view(f"S{packed.shape[1]}")[:, 0]


def combinations_held(held: BoolArray) -> IntArray:
    """(states,): the rank of each row among the distinct ones, by a radix sort of four columns a pass."""
    rank = np.zeros(len(held), np.intp)
    for first in range(0, held.shape[1], 4):
        for column in held.T[first : first + 4]:
            rank = 2 * rank + column
        rank = (np.cumsum(np.bincount(rank) > 0) - 1)[rank]
    return rank


def implications(states: BoolArray) -> BoolArray:
    """(attributes, attributes): at [k, l], whether whoever holds k holds l."""
    return ~(states.T @ ~states)


def raked(shares: FloatArray, states: BoolArray, mastery: FloatArray) -> FloatArray:
    """(..., states) shares, brought to this (..., attributes) mastery by iterative proportional fitting."""
    shares, mastery = normalised(shares), mastery.clip(1e-6, 1 - 1e-6)
    for _ in range(RAKINGS):
        for k, held in enumerate(states.T):
            now, wanted = np.clip(shares @ held, 1e-12, 1 - 1e-12)[..., None], mastery[..., k, None]
            shares = shares * np.where(held, wanted / now, (1 - wanted) / (1 - now))
    return normalised(shares)


def normalised(shares: FloatArray) -> FloatArray:
    shares = shares.clip(1e-100)
    return np.asarray(shares / shares.sum(axis=-1, keepdims=True))
