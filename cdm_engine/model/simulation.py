"""Simulated students, for the demo, tests and benchmarks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cdm_engine.arrays import BoolArray, FloatArray, IntArray, Tabular
from cdm_engine.data.categories import Categories
from cdm_engine.data.passages import Passages, given_effect
from cdm_engine.data.qmatrix import QMatrix
from cdm_engine.data.states import all_states, parse_states, state_labels
from cdm_engine.data.steps import Marked
from cdm_engine.model.items import LINKS, ItemModel, Model, from_link, to_link
from cdm_engine.model.structure import HigherOrder


@dataclass(frozen=True, eq=False)
class Truth(Marked):
    """A population and its items. If skills are held by degrees, a state has a row for each of its points."""

    qmatrix: QMatrix
    states: BoolArray  # (states, attributes)
    shares: FloatArray  # (states,)
    success: FloatArray  # (steps, states)
    categories: Mapping[str, Categories] = field(default_factory=dict)
    passages: Passages = field(default_factory=Passages)

    @property
    def items(self) -> tuple[str, ...]:
        return self.qmatrix.items

    @property
    def required(self) -> BoolArray:
        """(steps, attributes)"""
        return self.qmatrix.step_rows(self.categories)

    @property
    def mastery(self) -> FloatArray:
        return self.shares @ self.states

    @classmethod
    def from_dict(cls, truth: Mapping[str, Any]) -> Self:
        """From `attributes`, `state_shares` by label, and `items`, each with `item`, `q` and `success`.

        An item of several marks has an entry for each step, with its `step`.
        """
        order = {name: n for n, name in enumerate(dict.fromkeys(each["item"] for each in truth["items"]))}
        steps = sorted(truth["items"], key=lambda each: (order[each["item"]], each.get("step", 1)))
        names, rows = [each["item"] for each in steps], parse_states(each["q"] for each in steps)
        states = parse_states(truth["state_shares"])
        shares = np.array(list(truth["state_shares"].values()), dtype=float)
        success = [
            [step["success"][held] for held in state_labels(states[:, required])]
            for step, required in zip(steps, rows, strict=True)
        ]
        q = QMatrix.of_steps(names, [each.get("step", 1) for each in steps], truth["attributes"], rows)
        return cls(q, states, shares / shares.sum(), np.array(success, dtype=float), _whole_marks(q, 1))


class Simulated(NamedTuple):
    responses: NDArray[Any]  # (students, items) marks: the least of each category
    state: IntArray  # (students,) the true state, as a row of the truth's states


def simulate(truth: Truth, students: int, seed: int = 0) -> Simulated:
    rng = np.random.RandomState(seed)  # the one generator whose stream NumPy promises never to change
    state = rng.choice(len(truth.states), students, p=truth.shares)
    floors = [np.array(each.floors) for each in truth.categories.values()]
    is_small = all(np.isin(each, range(128)).all() for each in floors)
    responses = np.empty((students, len(floors)), dtype=np.int8 if is_small else float, order="F")
    drawn = {passage: rng.standard_normal(students) for passage in truth.passages.effects}
    for marks, floor, (item, rows) in zip(responses.T, floors, truth.item_steps.spans.items(), strict=True):
        chances = [truth.success[row][state] for row in rows]
        if passage := truth.passages.of_item.get(item):
            chances = [
                given_effect(each, truth.passages.effects[passage], drawn[passage]) for each in chances
            ]
        is_passed = [rng.random_sample(students) < each for each in chances]
        marks[:] = floor[np.logical_and.accumulate(is_passed).sum(axis=0)]
    return Simulated(responses, state)


def random_truth(
    qmatrix: Tabular | QMatrix,
    states: BoolArray | None = None,
    model: Model = "GDINA",
    seed: int = 0,
    steps: int | Sequence[int] = 1,
) -> Truth:
    """Monotone steps with guesses and slips of 0.1 to 0.25; correlated attributes, the first the easiest.

    `steps` gives the top mark of every item, or of each, unless the Q-matrix has a row for each step.
    """
    q, rng = QMatrix.of(qmatrix), np.random.RandomState(seed)
    k = len(q.attributes)
    states = all_states(k) if states is None else states
    shares = HigherOrder(states).shares(np.r_[np.full(k, 1.5), np.linspace(1.5, -1.5, k)])[0]
    categories = _whole_marks(q, steps)
    success = [_random_item(ItemModel.of(model, row, states), rng) for row in q.step_rows(categories)]
    return Truth(q, states, shares / shares.sum(), np.array(success), categories)


def _whole_marks(q: QMatrix, steps: int | Sequence[int]) -> dict[str, Categories]:
    tops = zip(q.items, np.broadcast_to(steps, len(q.items)).tolist(), strict=True)
    return {item: Categories.up_to(len(q.by_step.get(item, ())) or top) for item, top in tops}


def _random_item(item: ItemModel, rng: np.random.RandomState) -> FloatArray:
    link = LINKS.get(item.model, "identity")
    low, high = to_link(link, np.array([rng.uniform(0.1, 0.25), rng.uniform(0.75, 0.9)]))
    effects = rng.uniform(0.5, 1, size=item.groups.shape[1])
    height = item.groups @ effects / np.sum(effects)
    if item.model in ("GDINA", "LCDM"):
        height **= rng.uniform(1, 2.5)
    return from_link(link, low + (high - low) * height)[0][item.of_state]
