"""The groups whose growth may be shown."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.groups import Rounding, shown_groups
from tasks.analysis.groups.membership import group_codes
from tasks.products.growth.roster import Roster
from tasks.runtime.rows import Row

MOST_GROUPS = 50  # of one column; each is a fit of its own


class Group(NamedTuple):
    members: IntArray
    # By each sitting from which it may be shown: the columns that name and count it, and its rounding
    shown: dict[int, tuple[Row, Rounding]]


def groups(roster: Roster) -> Iterator[Group]:
    """A group must be large enough among all students, and among those who sat a sitting and the next."""
    columns = [each for each in map(roster.group, roster.groupings) if each.n_unique() <= MOST_GROUPS]
    if not columns:
        return
    codes, weights = [group_codes(each) for each in columns], roster.design[0]
    fewest = roster.runs[-1].study.groups.min_students
    whole = shown_groups(codes, fewest, weights)
    by_pair = zip(*(_shown(codes, among, fewest, weights) for among in roster.sat_both), strict=True)
    for column, code, overall, pairs in zip(columns, codes, whole, by_pair, strict=True):
        for group in overall:
            members, shown = np.flatnonzero(code == group), {}
            label = {"grouped_by": column.name, "group_name": column[int(members[0])]}
            for t in (t for t, each in enumerate(pairs) if group in each):
                rounding = pairs[t][group] or overall[group]
                students = rounding.students_of(int(roster.sat_both[t, members].sum()))
                shown[t] = label | {"students": students} | roster.between(t, t + 1), rounding
            if shown:
                yield Group(members, shown)


def _shown(
    codes: list[IntArray], among: BoolArray, fewest: int, weights: FloatArray
) -> list[dict[int, Rounding]]:
    """Each column's groups that may be shown, if only these students count."""
    if among.sum() < fewest:
        return [{} for _ in codes]
    present, numbers = zip(*(np.unique(code[among], return_inverse=True) for code in codes), strict=True)
    return [
        {int(own[place]): rounding for place, rounding in shown.items()}
        for own, shown in zip(present, shown_groups(numbers, fewest, weights[among]), strict=True)
    ]
