"""Q-matrix validation by the proportion of variance accounted for (PVAF; de la Torre and Chiu)."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import sparse

from cdm_engine.arrays import BoolArray, FloatArray, ratio
from cdm_engine.findings import Finding, reason
from cdm_engine.inference.scores import aligned
from cdm_engine.kernel.estep import expect
from cdm_engine.models import ItemModel
from cdm_engine.patterns import Patterns
from cdm_engine.results import Fit
from cdm_engine.statistics.margins import Margins
from cdm_engine.statistics.residuals import chance_rmsea, is_misfit

EXHAUSTIVE = 1000  # every row of one size is tried, up to this many: always, with up to 12 attributes
FLAT = 1e-8  # a variance of success over states that leaves nothing to account for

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
    """Per item, the best of the shortest rows whose PVAF reaches `cutoff`. `fit` is a G-DINA fit."""
    spread = _Spread(patterns, fit, margins)
    stated = [tuple(np.flatnonzero(required).tolist()) for required in fit.qmatrix.entries]
    found = _search(spread, stated, cutoff)
    return [_suggestion(fit, spread, item, row, found.get(item)) for item, row in enumerate(stated)]


class _Spread:
    """The variance of each item's share right over the groups of states that a row tells apart."""

    def __init__(self, patterns: Patterns, fit: Fit, margins: Margins) -> None:
        counts = expect(aligned(patterns, fit), fit.success, fit.shares)
        answered = counts.wrong + counts.right
        success = np.where(answered > 0, ratio(counts.right, answered), fit.success)
        self.states, self.shares = fit.states, counts.students / counts.students.sum()
        centred = success - (success @ self.shares)[:, None]
        self.total: FloatArray = centred**2 @ self.shares
        self.chance = chance_rmsea(counts, fit, margins)
        self._weighted = np.ascontiguousarray((centred * self.shares).T)

    def pvaf(self, row: Row) -> FloatArray:
        """(items,) if every item required these attributes."""
        group = ItemModel.of("GDINA", _required(row, self.states), self.states).of_state
        members = sparse.csc_array((np.ones(len(group)), group, np.arange(len(group) + 1)))
        variance = ratio((members @ self._weighted) ** 2, (members @ self.shares)[:, None], 0).sum(axis=0)
        return ratio(variance, self.total, 0).clip(max=1)


def _search(spread: _Spread, stated: list[Row], cutoff: float) -> dict[int, Row]:
    """Tries longer and longer rows. Items whose success does not vary get none."""
    width, found = spread.states.shape[1], {}
    best: dict[int, Row] = dict.fromkeys(np.flatnonzero(spread.total > FLAT).tolist(), ())
    for size in range(1, width + 1):
        if not best:
            break
        rows = _candidates(width, size, best.values(), stated)
        pvaf = np.array([spread.pvaf(row) for row in rows])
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


def _suggestion(fit: Fit, spread: _Spread, item: int, stated: Row, found: Row | None) -> Suggestion:
    name = fit.qmatrix.items[item]
    row = stated if found is None else _with_listed_prerequisites(found, stated, fit.states)
    before, after = (tuple(fit.qmatrix.attributes[k] for k in each) for each in (stated, row))
    if found is None:
        return Suggestion(name, before, after, None, None, reason=reason("statistics.flat_item"))
    old, new = (float(spread.pvaf(each)[item]) for each in (stated, row))
    gain = math.sqrt(max(new - old, 0) * spread.total[item])  # on the scale of the item's RMSEA
    return Suggestion(name, before, after, old, new, is_misfit(gain, spread.chance[item]))


def _with_listed_prerequisites(row: Row, stated: Row, states: BoolArray) -> Row:
    """Under a hierarchy, a row may list what its other attributes imply, or leave that unsaid."""
    implied = np.asarray(states[states[:, row].all(axis=1)].all(axis=0))
    return tuple(sorted({*row, *(k for k in stated if implied[k])}))


def _required(row: Row, states: BoolArray) -> BoolArray:
    required = np.zeros(states.shape[1], dtype=bool)
    required[list(row)] = True
    return required
