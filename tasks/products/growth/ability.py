"""The rows of growth in ability: of everyone, of each group, and of each student."""

from collections.abc import Iterator, Sequence
from itertools import chain, combinations

import numpy as np
import polars as pl

from cdm_engine.groups import EXACT, Rounding
from cdm_engine.transitions.ability import Means
from tasks.products.growth.measuring import Measured
from tasks.runtime.rows import Row

CHANGE = ("change", "change_low", "change_high")
SPAN = 2  # standard deviations, as in the rounding of a group's mean ability


def ability_rows(measured: Measured) -> Iterator[Row]:
    roster, everyone = measured.roster, [each.growth.cohort for each in measured.abilities]
    reasons = [measured.ability_reason(t, t + 1) for t in range(len(roster.runs) - 1)]
    for t, why in enumerate(reasons):
        row = {"grouped_by": None, "group_name": None, "students": int(roster.sat_both[t].sum())}
        yield row | roster.between(t, t + 1) | _change(measured, everyone, t, t + 1) | {"reason": why}
    for members, clusters, shown in () if all(reasons) else chain(*measured.groups):
        means = [each.growth.of_group(members, clusters) for each in measured.abilities]
        for t, (row, rounding) in shown.items():
            if not reasons[t]:
                yield row | _change(measured, means, t, t + 1, rounding) | {"reason": None}


def whole_change(measured: Measured) -> Row:
    """The columns of `growth_fit`: everyone's change from the first sitting to the last."""
    everyone = [each.growth.cohort for each in measured.abilities]
    found = _change(measured, everyone, 0, len(measured.roster.runs) - 1)
    return {f"ability_{name}": value for name, value in found.items()}


def _change(
    measured: Measured, means: Sequence[Means], earlier: int, later: int, rounding: Rounding = EXACT
) -> Row:
    """The columns of a change. `means` has one group's for each set of linked sittings."""
    for (sittings, _), own in zip(measured.abilities, means, strict=True):
        if earlier in sittings and not measured.ability_reason(earlier, later):
            value, low, high = map(float, own.change(sittings.index(earlier), sittings.index(later)))
            return dict(zip(CHANGE, rounding.estimate(value, low, high, SPAN), strict=True))
    return dict.fromkeys(CHANGE)


def student_ability_rows(measured: Measured) -> Iterator[pl.DataFrame]:
    """A frame for each pair of linked sittings, with the students who sat both and none between them."""
    roster = measured.roster
    for sittings, growth in (each for each in measured.abilities if each.growth.converged):
        for a, b in combinations(range(len(sittings)), 2):
            has_sat = growth.has_answers
            students = np.flatnonzero(has_sat[a] & has_sat[b] & ~has_sat[a + 1 : b].any(axis=0))
            changes = dict(zip(CHANGE, growth.of_students(students, a, b), strict=True))
            between = {
                name: pl.lit(value) for name, value in roster.between(sittings[a], sittings[b]).items()
            }
            yield pl.DataFrame({"student_id": roster.ids.gather(students), **changes}).with_columns(**between)
