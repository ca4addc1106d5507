"""Assembles a paper from a bank, under linear limits.

Accuracy does not add up over items, but near one paper it nearly does. So an integer programme exchanges a few
items for the best that their effects promise, and the exchange stands if the paper's accuracy bears it out.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.planning.bank import Bank
from cdm_engine.planning.worth import MEAN_WEIGHT, Pretest, merit

MOST_ROUNDS = 25
NODES = 50  # of branch and bound: the promise is only a guess, and a limit in seconds would not repeat
INFEASIBLE = 2  # a status of `milp`


class Limit(NamedTuple):
    """low <= the sum of the chosen items' `values` <= high"""

    name: str
    values: FloatArray  # (items,)
    low: float = -np.inf
    high: float = np.inf


class Clash(ValueError):
    """No paper meets these limits together. Without any one of them, the others could be met."""

    def __init__(self, limits: Sequence[Limit]) -> None:
        super().__init__(f"No paper meets these limits together: {'; '.join(each.name for each in limits)}.")
        self.limits = limits


def choose_items(
    bank: Bank,
    count: int,
    limits: Sequence[Limit] = (),
    seed: int = 0,
    progress: Callable[[], object] = lambda: None,
) -> list[str]:
    """The `count` items, in the bank's order, that judge the weakest attribute best."""
    limits = [Limit(f"{count} items", np.ones(len(bank.items)), count, count), *limits]
    if (is_chosen := _any_paper(limits)) is None:
        raise Clash(_irreducible(limits))
    with single_threaded_blas():
        pretest, reach = Pretest(bank.truth(), np.random.default_rng(seed)), (count + 1) // 2
        accuracy, effects = pretest.accuracy(is_chosen), pretest.effects(is_chosen)
        for _ in range(MOST_ROUNDS):
            progress()
            other = _exchanged(is_chosen, accuracy, effects, limits, reach)
            if merit(found := pretest.accuracy(other)) > merit(accuracy):
                is_chosen, accuracy, effects = other, found, pretest.effects(other)
            elif not (reach := reach // 2):
                break
    return [bank.items[item] for item in np.flatnonzero(is_chosen)]


def _exchanged(
    is_chosen: BoolArray, accuracy: FloatArray, effects: FloatArray, limits: Sequence[Limit], reach: int
) -> BoolArray:
    """With at most `reach` new items. A last variable stays under every attribute's promised accuracy."""
    is_item = np.arange(len(effects) + 1) < len(effects)
    weakest = LinearConstraint(np.c_[effects.T, -np.ones(len(accuracy))], is_chosen @ effects - accuracy)
    near = Limit("", ~is_chosen * 1.0, 0, reach)
    found = milp(
        -np.r_[MEAN_WEIGHT * effects.mean(axis=1), 1]
        * 1e3,  # in thousandths, clear of the solver's tolerances
        constraints=[weakest, _constraint([*limits, near], spare=1)],
        integrality=is_item,
        bounds=Bounds(0, np.where(is_item, 1, np.inf)),
        options={"node_limit": NODES, "mip_rel_gap": 2e-4},
    )
    return is_chosen if found.x is None else found.x[:-1] > 0.5


def _any_paper(limits: Sequence[Limit]) -> BoolArray | None:
    nothing = np.zeros(len(limits[0].values))
    found = milp(nothing, constraints=_constraint(limits), integrality=1, bounds=Bounds(0, 1))
    return None if found.status == INFEASIBLE else found.x > 0.5


def _irreducible(limits: list[Limit]) -> list[Limit]:
    """Chinneck's deletion filter: a limit goes if the others still clash. Later ones go first."""
    for number in reversed(range(len(limits))):
        others = limits[:number] + limits[number + 1 :]
        if others and _any_paper(others) is None:
            limits = others
    return limits


def _constraint(limits: Sequence[Limit], spare: int = 0) -> LinearConstraint:
    _, values, lows, highs = zip(*limits, strict=True)
    return LinearConstraint(np.pad(np.array(values, float), ((0, 0), (0, spare))), lows, highs)
