"""Test assembly: chooses a paper from a bank under linear constraints, or adds new questions to one.

Accuracy is not additive over items, but near one paper it nearly is. So `choose_items` is a trust-region
search: an integer programme proposes the best exchange of a few parts by their first-order effects, and the
exchange is kept if it raises the paper's utility. A *part* is a whole passage, or an item that has none.
`add_questions` is greedy.

The constants were set by judgement.
docs/methods.md#proposals-and-blueprints compares the chosen papers with random ones.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, combinations, compress, islice
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import Bounds, LinearConstraint, milp

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.data.qmatrix import QMatrix
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.planning.bank import Bank
from cdm_engine.planning.simulation import Forecast, Sitting, forecast
from cdm_engine.planning.utility import MEAN_WEIGHT, SimulatedPretest, utility

MOST_ROUNDS = 25  # bounds the time
PATIENCE = 10  # exchanges of the least radius that may fail in a row: a passage's effect is far from linear
LEAST_RADIUS = 3  # parts, so that a passage can still make way for shorter ones
NODES = 50  # of branch and bound. The objective is only approximate, and a limit in seconds would not repeat
GAP = 0.1  # the relative optimality gap, which is loose for the same reason
SHORTLIST = 6  # each attribute's best parts are candidates too, whatever the relaxation says
SCALE = 1e3  # of accuracies, to keep them clear of the solver's tolerances
INFEASIBLE = 2  # a status of `milp`
WIDEST = 2  # attributes of a new question, besides their prerequisites: more would diagnose each one less
MOST_PRIOR_PART = 0.25  # the prior's share of an attribute's variance: half of what can leave it undetermined


class Limit(NamedTuple):
    """A linear constraint: low <= the sum of the chosen items' `values` <= high."""

    name: str
    values: FloatArray | BoolArray  # (items,)
    low: float = -np.inf
    high: float = np.inf

    def on(self, parts: Sequence[list[int]]) -> Self:
        """The same limit on the choice of parts."""
        return self._replace(values=np.array([self.values[part].sum() for part in parts], float))


class InfeasibleError(ValueError):
    """No paper meets these limits together. Without any one of them, the others could be met."""

    def __init__(self, limits: Sequence[Limit], needs_split: bool, counts: Sequence[int]) -> None:
        paper = "paper of whole passages" if needs_split else "paper"
        super().__init__(
            f"No {paper} meets these limits together: {'; '.join(each.name for each in limits)}."
        )
        self.limits = limits
        self.needs_split = needs_split  # they could be met by taking some of a passage
        self.counts = counts  # the nearest numbers of items, below and above, that meet every other limit


def choose_items(bank: Bank, count: int, limits: Sequence[Limit] = (), seed: int = 0) -> list[str]:
    """Chooses the `count` items of the highest utility, in whole passages and in the bank's order."""
    limits = [Limit(f"{count} items", np.ones(len(bank.items)), count, count), *limits]
    parts = bank.parts
    whole = [limit.on(parts) for limit in limits]
    if (is_chosen := _feasible_paper(whole)) is None:
        clash = _irreducible(limits, parts)
        raise InfeasibleError(clash, _feasible_paper(clash) is not None, [*_nearest_counts(*whole)])
    with single_threaded_blas():
        pretest = SimulatedPretest(bank.truth(), np.random.default_rng(seed))
        is_chosen = _improved(is_chosen, pretest, whole, (count + 1) // 2)
    return [bank.items[item] for item in sorted(chain(*compress(parts, is_chosen)))]


def _improved(is_chosen: BoolArray, pretest: SimulatedPretest, limits: list[Limit], radius: int) -> BoolArray:
    """Keeps the exchanges that raise the utility. One that fails halves the radius."""
    accuracy, effects = pretest.accuracy(is_chosen), pretest.effects(is_chosen)
    last, failures = is_chosen, 0
    for _ in range(MOST_ROUNDS):
        limits = [*limits, Limit("no paper twice", last, high=last.sum() - 1)]
        if (other := _exchanged(is_chosen, accuracy, effects, limits, max(radius, LEAST_RADIUS))) is None:
            break
        if utility(found := pretest.accuracy(last := other)) > utility(accuracy):
            is_chosen, accuracy, effects, failures = other, found, pretest.effects(other), 0
        elif radius > LEAST_RADIUS:
            radius //= 2
        elif not pretest.passages or (failures := failures + 1) == PATIENCE:
            break
    return is_chosen


def _exchanged(
    is_chosen: BoolArray, accuracy: FloatArray, effects: FloatArray, limits: Sequence[Limit], radius: int
) -> BoolArray | None:
    """Solves the linearised problem, with at most `radius` new parts, if it has a solution.

    A binary variable says whether a part enters or leaves, and a last variable is the weakest attribute's
    gain. Only the parts that the linear relaxation uses, and a shortlist, may enter.
    """
    signs, is_part = 1 - 2.0 * is_chosen, np.arange(len(effects) + 1) < len(effects)
    changes, lead = SCALE * effects.T * signs, SCALE * (accuracy - accuracy.min())
    kept = _constraint([*limits, Limit("", ~is_chosen, 0, radius)])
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
    lowest = np.where(is_part, 0, -np.inf)
    if (relaxed := solve(bounds=Bounds(lowest, np.where(is_part, 1, np.inf)))).x is None:
        return None
    is_offered = is_chosen | (relaxed.x[:-1] > 1e-6)
    is_offered[np.argsort(-effects, axis=0, kind="stable")[:SHORTLIST]] = True
    found = solve(integrality=is_part, bounds=Bounds(lowest, np.r_[is_offered, np.inf]))
    return None if found.x is None else is_chosen ^ (found.x[:-1] > 0.5)


def _feasible_paper(limits: Sequence[Limit], cost: ArrayLike = 0) -> BoolArray | None:
    found = milp(
        np.broadcast_to(cost, len(limits[0].values)),
        constraints=_constraint(limits),
        integrality=1,
        bounds=Bounds(0, 1),
    )
    return None if found.status == INFEASIBLE else found.x > 0.5


def _nearest_counts(count: Limit, *others: Limit) -> Iterator[int]:
    for sign, side in ((-1.0, count._replace(low=1)), (1.0, count._replace(high=np.inf))):
        if (is_chosen := _feasible_paper([side, *others], sign * count.values)) is not None:
            yield int(count.values[is_chosen].sum())


def _irreducible(limits: list[Limit], parts: Sequence[list[int]]) -> list[Limit]:
    """Finds an irreducible infeasible subset by Chinneck's deletion filter, trying later limits first."""
    for number in reversed(range(len(limits))):
        others = limits[:number] + limits[number + 1 :]
        if others and _feasible_paper([limit.on(parts) for limit in others]) is None:
            limits = others
    return limits


def _constraint(limits: Sequence[Limit]) -> LinearConstraint:
    _, values, lows, highs = zip(*limits, strict=True)
    return LinearConstraint(np.array(values, float), lows, highs)


class Additions(NamedTuple):
    paper: Bank  # with the new questions last, the most needed first
    before: Forecast
    after: Forecast


def add_questions(paper: Bank, donors: Bank, questions: int, sitting: Sitting) -> Additions:
    """Adds a question on each undetermined attribute alone until it is determined, then for accuracy.

    Only a simulated calibration can tell what is determined. With known parameters, an attribute that is
    correlated with the others seems well measured, even if the answers could never estimate that
    correlation.
    """
    rng, wanted = np.random.default_rng(sitting.seed), len(paper.items) + questions
    before = after = forecast(paper, sitting)
    while (left := wanted - len(paper.items)) > 0:
        is_borderline = ~before.is_always_determined & (after.prior_part > MOST_PRIOR_PART)
        is_weak = ~after.is_always_determined | is_borderline
        weakest = [k for k in np.argsort(-after.prior_part, kind="stable") if is_weak[k]]
        rows = (
            paper.implied[weakest[:left]]
            if weakest
            else np.array([*_for_accuracy(paper, donors, left, sitting, rng)])
        )
        paper = paper + _new(rows, paper, donors, rng)
        after = forecast(paper, sitting)
    return Additions(paper, before, after)


def _for_accuracy(
    paper: Bank, donors: Bank, questions: int, sitting: Sitting, rng: np.random.Generator
) -> Iterator[BoolArray]:
    """Yields Q-matrix rows one at a time, each the best given those before it."""
    implied = paper.implied
    subsets = (
        list(each) for size in range(1, WIDEST + 1) for each in combinations(range(len(implied)), size)
    )
    rows = np.unique([implied[subset].any(axis=0) for subset in subsets], axis=0)
    for _ in range(questions):
        offered = paper + _new(rows, paper, donors, rng)
        is_chosen = np.arange(len(offered.parts)) < len(paper.parts)
        with single_threaded_blas():
            pretest = SimulatedPretest(offered.truth(), rng, sitting.design)
            predicted = pretest.accuracy(is_chosen) + pretest.gains(is_chosen)[~is_chosen]
        best = rows[utility(predicted).argmax()]
        paper = paper + _new(best[None], paper, donors, rng)
        yield best


def _new(rows: BoolArray, paper: Bank, donors: Bank, rng: np.random.Generator) -> Bank:
    taken = {*paper.items, *donors.items}
    names = (name for number in range(1, len(taken) + len(rows) + 1) if (name := f"new{number}") not in taken)
    return donors.hypothetical(QMatrix(tuple(islice(names, len(rows))), paper.qmatrix.attributes, rows), rng)
