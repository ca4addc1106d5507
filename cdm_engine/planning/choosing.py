"""Assembles a paper from a bank, under linear limits.

Accuracy does not add up over items, but near one paper it nearly does. So an integer programme exchanges a
few items for the best that their effects promise, and the exchange stands if the paper's accuracy bears it
out.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.planning.bank import Bank
from cdm_engine.planning.worth import MEAN_WEIGHT, Pretest, merit

MOST_ROUNDS = 25
NODES = 50  # of branch and bound: the promise is only a guess, and a limit in seconds would not repeat
GAP = 0.1  # of the promised gain
SHORTLIST = 6  # each attribute's best items are offered too
SCALE = 1e3  # of accuracies, to keep them clear of the solver's tolerances
INFEASIBLE = 2  # a status of `milp`


class Limit(NamedTuple):
    """low <= the sum of the chosen items' `values` <= high"""

    name: str
    values: FloatArray | BoolArray  # (items,)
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
    """With at most `reach` new items. The variables say which items change sides; a last one is the gain
    of the weakest attribute. The linear relaxation says which new items are worth an offer.
    """
    signs, is_item = 1 - 2.0 * is_chosen, np.arange(len(effects) + 1) < len(effects)
    changes, lead = SCALE * effects.T * signs, SCALE * (accuracy - accuracy.min())
    kept = _constraint([*limits, Limit("", ~is_chosen, 0, reach)])
    met = kept.A @ is_chosen
    solve = partial(
        milp,
        -np.r_[MEAN_WEIGHT * changes.mean(axis=0), 1],
        constraints=[
            LinearConstraint(np.c_[changes, -np.ones(len(lead))], -lead),
            LinearConstraint(np.c_[kept.A * signs, np.zeros(len(met))], kept.lb - met, kept.ub - met),
        ],
        options={"node_limit": NODES, "mip_rel_gap": GAP},
    )
    is_offered = is_chosen | (solve(bounds=Bounds(0, np.where(is_item, 1, np.inf))).x[:-1] > 1e-6)
    is_offered[np.argsort(-effects, axis=0, kind="stable")[:SHORTLIST]] = True
    found = solve(integrality=is_item, bounds=Bounds(0, np.r_[is_offered, np.inf]))
    return is_chosen if found.x is None else is_chosen ^ (found.x[:-1] > 0.5)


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


def _constraint(limits: Sequence[Limit]) -> LinearConstraint:
    _, values, lows, highs = zip(*limits, strict=True)
    return LinearConstraint(np.array(values, float), lows, highs)
