"""The groups whose growth may be shown."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.data.survey import Sample
from cdm_engine.groups import Rounding, shown_groups, without_hidden_clusters
from tasks.analysis.groups.membership import group_codes
from tasks.products.growth.roster import Roster
from tasks.runtime.rows import Row

MOST_GROUPS = 50  # of a column, for skills, where a group's fit takes ten times as long as for ability


class Group(NamedTuple):
    members: IntArray
    clusters: IntArray | None  # (members,) with the hidden ones merged
    # By each sitting from which it may be shown: the columns that name and count it, and its rounding
    shown: dict[int, tuple[Row, Rounding]]


def groups(roster: Roster) -> Iterator[list[Group]]:
    """Yields each column's groups. One must be large enough in all, and among those who sat twice running."""
    if not (columns := list(map(roster.group, roster.groupings))):
        return
    codes, (weights, clusters) = list(map(group_codes, columns)), roster.design
    everyone = Sample(np.arange(len(weights)), weights, clusters)
    fewest = roster.runs[-1].study.groups.min_students
    whole = shown_groups(codes, fewest, weights)
    by_pair = zip(*(_shown(codes, among, fewest, weights) for among in roster.sat_both), strict=True)
    is_hidden, shown = np.zeros(len(weights), bool), []
    for column, code, overall, pairs in zip(columns, codes, whole, by_pair, strict=True):
        shown.append(list(_named(roster, column, code, overall, pairs)))
        if column.name == roster.clustered_by:
            is_hidden = ~np.isin(code, list(set(overall).intersection(*pairs)))
    for own in shown:
        yield [
            Group(
                members,
                without_hidden_clusters(everyone.take(members), is_hidden[members], fewest).clusters,
                rows,
            )
            for members, rows in own
        ]


def _named(
    roster: Roster,
    column: pl.Series,
    code: IntArray,
    overall: dict[int, Rounding],
    pairs: Sequence[dict[int, Rounding]],
) -> Iterator[tuple[IntArray, dict[int, tuple[Row, Rounding]]]]:
    """The `members` and `shown` of each group that may be shown between some two sittings."""
    for group in overall:
        members, shown = np.flatnonzero(code == group), {}
        label = {"grouped_by": column.name, "group_name": column[int(members[0])]}
        for t in (t for t, each in enumerate(pairs) if group in each):
            rounding = pairs[t][group] or overall[group]
            students = rounding.students_of(int(roster.sat_both[t, members].sum()))
            shown[t] = label | {"students": students} | roster.between(t, t + 1), rounding
        if shown:
            yield members, shown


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
