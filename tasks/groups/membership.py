"""Who belongs to which group, and which groups may be shown."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import polars as pl

from cdm_engine.groups import Group, suppressed_groups
from tasks.intake.sample import DesignColumns, Students, sample
from tasks.intake.scores import Pooled
from tasks.runtime.sources import Setting


@dataclass(frozen=True, eq=False)
class Grouping:
    column: str
    shown: dict[str | None, Group]  # None is the group of those who have no value
    hidden: list[str | None]


def groupings(
    students: Students,
    patterns: Pooled,
    design: DesignColumns,
    columns: Annotated[tuple[str, ...], Setting("responses.groups")],
    fewest: Annotated[int, Setting("groups.min_students")],
) -> list[Grouping]:
    drawn = sample(students, design)
    rows = patterns.index[drawn.pattern]
    names = [students[column].unique().sort(nulls_last=True) for column in columns]
    codes = [_codes(students[column]) for column in columns]
    hidden = suppressed_groups(codes, fewest)
    found = []
    for column, labels, code, is_hidden in zip(columns, names, codes, hidden, strict=True):
        members = np.split(np.argsort(code, kind="stable"), np.cumsum(np.bincount(code))[:-1])
        shown = {
            name: Group(
                rows[own], drawn.weights[own], None if drawn.clusters is None else drawn.clusters[own]
            )
            for name, own, hide in zip(labels, members, is_hidden, strict=True)
            if not hide
        }
        found.append(Grouping(column, shown, labels.filter(is_hidden).to_list()))
    return found


def _codes(labels: pl.Series) -> np.typing.NDArray[np.int64]:
    return (labels.rank("dense").fill_null(labels.n_unique()).cast(pl.Int64) - 1).to_numpy()
