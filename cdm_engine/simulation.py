"""Simulated students, for the demo, tests and benchmarks."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cdm_engine.arrays import BoolArray, FloatArray, IntArray, Tabular
from cdm_engine.estimation.structure import HigherOrder
from cdm_engine.models import LINKS, ItemModel, Model, from_link, to_link
from cdm_engine.qmatrix import QMatrix
from cdm_engine.states import all_states, parse_states, state_labels


@dataclass(frozen=True, eq=False)
class Truth:
    qmatrix: QMatrix
    states: BoolArray  # (states, attributes)
    shares: FloatArray  # (states,)
    success: FloatArray  # (items, states)

    @property
    def mastery(self) -> FloatArray:
        return self.shares @ self.states

    @classmethod
    def from_dict(cls, truth: Mapping[str, Any]) -> Self:
        """From `attributes`, `state_shares` by label, and `items`, each with `item`, `q` and `success`."""
        items = truth["items"]
        entries = parse_states(item["q"] for item in items)
        states = parse_states(truth["state_shares"])
        shares = np.array(list(truth["state_shares"].values()), dtype=float)
        success = [
            [item["success"][held] for held in state_labels(states[:, required])]
            for item, required in zip(items, entries, strict=True)
        ]
        qmatrix = QMatrix(tuple(item["item"] for item in items), tuple(truth["attributes"]), entries)
        return cls(qmatrix, states, shares / shares.sum(), np.array(success, dtype=float))


class Simulated(NamedTuple):
    responses: NDArray[np.int8]  # (students, items)
    state: IntArray  # (students,) the true state, as a row of the truth's states


def simulate(truth: Truth, students: int, seed: int = 0) -> Simulated:
    rng = np.random.RandomState(seed)  # the one generator whose stream NumPy promises never to change
    state = rng.choice(len(truth.states), students, p=truth.shares)
    responses = np.empty((students, len(truth.success)), dtype=np.int8, order="F")
    for answers, success in zip(responses.T, truth.success, strict=True):
        answers[:] = rng.random_sample(students) < success[state]
    return Simulated(responses, state)


def random_truth(
    qmatrix: Tabular | QMatrix, states: BoolArray | None = None, model: Model = "GDINA", seed: int = 0
) -> Truth:
    """Monotone items with guesses and slips of 0.1 to 0.25; correlated attributes, the first the easiest."""
    q, rng = QMatrix.of(qmatrix), np.random.RandomState(seed)
    k = len(q.attributes)
    states = all_states(k) if states is None else states
    shares = HigherOrder(states).shares(np.r_[np.full(k, 1.5), np.linspace(1.5, -1.5, k)])[0]
    success = [_random_item(ItemModel.of(model, required, states), rng) for required in q.entries]
    return Truth(q, states, shares / shares.sum(), np.array(success))


def _random_item(item: ItemModel, rng: np.random.RandomState) -> FloatArray:
    link = LINKS.get(item.model, "identity")
    low, high = to_link(link, np.array([rng.uniform(0.1, 0.25), rng.uniform(0.75, 0.9)]))
    effects = rng.uniform(0.5, 1, size=item.groups.shape[1])
    height = item.groups @ effects / np.sum(effects)
    if item.model in ("GDINA", "LCDM"):
        height **= rng.uniform(1, 2.5)
    return from_link(link, low + (high - low) * height)[0][item.of_state]
