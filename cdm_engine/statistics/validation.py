"""Q-matrix validation by the proportion of variance accounted for (PVAF; de la Torre and Chiu, 2016).

A row's PVAF is the variance of an item's success between the groups of states that the row tells apart,
over its variance between all states.

It is the counterpart of `Qval` in R's GDINA, and an ingest does not use it. It rests on a discrete fit, so it
adds attributes to right rows where skills are held by degrees. It also drops true attributes that have a
small effect, adds needless ones in a small sample, and misses an omitted one if the others reach the cut-off.
`python -m benchmarks calibration` measures how often.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import sparse

from cdm_engine.arrays import BoolArray, FloatArray, ratio
from cdm_engine.data.patterns import Patterns
from cdm_engine.data.states import combinations_held
from cdm_engine.findings import Finding, reason
from cdm_engine.inference.information import aligned
from cdm_engine.kernel.estep import expect
from cdm_engine.model.fit import Fit
from cdm_engine.statistics.margins import Margins
from cdm_engine.statistics.residuals import chance_squares, is_misfit

EXHAUSTIVE = 1000  # rows of one size that are all tried. It covers 12 attributes, which have at most 924
FLAT = 1e-8  # a variance of success that is only rounding, and leaves nothing to account for
EMPTY = 1e-6  # the states that are left out as empty hold at most this share of the students

Row = tuple[int, ...]  # required attributes, by position


@dataclass(frozen=True)
class Suggestion:
    item: str
    stated: tuple[str, ...]  # attributes
    suggested: tuple[str, ...]
    stated_pvaf: float | None
    suggested_pvaf: float | None
    is_material: bool = False  # the suggested row explains clearly more, beyond chance
    reason: Finding | None = None
    step: int | None = None  # if the Q-matrix has a row for each step of the item

    @property
    def is_changed(self) -> bool:
        return self.stated != self.suggested

    @property
    def added(self) -> list[str]:
        return [name for name in self.suggested if name not in self.stated]

    @property
    def removed(self) -> list[str]:
        return [name for name in self.stated if name not in self.suggested]


def suggest_qmatrix(patterns: Patterns, fit: Fit, margins: Margins, cutoff: float = 0.95) -> list[Suggestion]:
    """Suggests for each row the best of the shortest whose PVAF reaches `cutoff`. `fit` is G-DINA."""
    variances = _SuccessVariance(patterns, fit, margins)
    stated = [tuple(np.flatnonzero(required).tolist()) for required in fit.required[variances.firsts]]
    found = _search(variances, stated, cutoff)
    return [_suggestion(fit, variances, item, row, found.get(item)) for item, row in enumerate(stated)]


class _SuccessVariance:
    """The variance of the share who pass, over the groups of states that a row tells apart.

    Steps that share a row of the Q-matrix count as one item, each by the students who reach it.
    """

    def __init__(self, patterns: Patterns, fit: Fit, margins: Margins) -> None:
        counts, steps = expect(aligned(patterns, fit), fit.success, fit.shares), fit.item_steps
        self.firsts = np.flatnonzero(
            [step == 1 or item in fit.qmatrix.by_step for item, step in steps.labels]
        )
        success = np.where(counts.reached > 0, ratio(counts.right, counts.reached), fit.success)
        shares = counts.students / counts.students.sum() * steps.at_least(fit.success) / fit.success
        centred = success - (np.vecdot(success, shares) / shares.sum(axis=1))[:, None]
        self._sizes = self._summed(shares.sum(axis=1))
        self.total = self._summed(np.vecdot(centred**2, shares)) / self._sizes
        reached = self._summed(counts.reached.sum(axis=1))
        self.chance = np.sqrt(ratio(self._summed(chance_squares(counts, fit, margins)), reached, np.inf))
        is_occupied = counts.students > EMPTY * counts.students.mean()
        self.states, self._found = fit.states[is_occupied], dict[Row, FloatArray]()
        self._weighted, self._shares = (each.T[is_occupied] for each in (centred * shares, shares))

    def pvaf(self, row: Row) -> FloatArray:
        """(items,): each item's PVAF if it required these attributes."""
        if row not in self._found:
            group = combinations_held(self.states[:, row])
            members = sparse.csc_array((np.ones(len(group)), group, np.arange(len(group) + 1)))
            variance = ratio((members @ self._weighted) ** 2, members @ self._shares, 0).sum(axis=0)
            self._found[row] = ratio(self._summed(variance) / self._sizes, self.total, 0).clip(max=1)
        return self._found[row]

    def _summed(self, per_step: FloatArray) -> FloatArray:
        return np.asarray(np.add.reduceat(per_step, self.firsts))


def _search(variances: _SuccessVariance, stated: list[Row], cutoff: float) -> dict[int, Row]:
    """Tries longer and longer rows. Items whose success does not vary get none."""
    width, found = variances.states.shape[1], {}
    best: dict[int, Row] = dict.fromkeys(np.flatnonzero(variances.total > FLAT).tolist(), ())
    for size in range(1, width + 1):
        if not best:
            break
        rows = _candidates(width, size, best.values(), stated)
        pvaf = np.array([variances.pvaf(row) for row in rows])
        for item in list(best):
            is_stated = np.array([row == stated[item] for row in rows])
            winner = (pvaf[:, item] + 1e-9 * is_stated).argmax()  # a tie changes nothing
            best[item] = rows[winner]
            if pvaf[winner, item] >= cutoff or size == width:
                found[item] = best.pop(item)
    return found


def _candidates(width: int, size: int, shorter: Iterable[Row], stated: list[Row]) -> list[Row]:
    if math.comb(width, size) <= EXHAUSTIVE:
        return list(combinations(range(width), size))
    longer = {tuple(sorted({*row, extra})) for row in shorter for extra in range(width)}
    return sorted(row for row in longer | set(stated) if len(row) == size)


def _suggestion(
    fit: Fit, variances: _SuccessVariance, item: int, stated: Row, found: Row | None
) -> Suggestion:
    name, number = fit.item_steps.labels[variances.firsts[item]]
    step = number if name in fit.qmatrix.by_step else None
    row = stated if found is None else _with_listed_prerequisites(found, stated, fit.states)
    before, after = (tuple(fit.qmatrix.attributes[k] for k in each) for each in (stated, row))
    if found is None:
        return Suggestion(name, before, after, None, None, reason=reason("statistics.flat_item"), step=step)
    old, new = (float(variances.pvaf(each)[item]) for each in (stated, row))
    gain = math.sqrt(max(new - old, 0) * variances.total[item])  # on the scale of the item's RMSEA
    return Suggestion(name, before, after, old, new, is_misfit(gain, variances.chance[item]), step=step)


def _with_listed_prerequisites(row: Row, stated: Row, states: BoolArray) -> Row:
    """Keeps the stated attributes that the row implies under a hierarchy."""
    implied = np.asarray(states[states[:, row].all(axis=1)].all(axis=0))
    return tuple(sorted({*row, *(k for k in stated if implied[k])}))
