"""Who belongs to which group, and which groups may be shown."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import polars as pl

from cdm_engine.arrays import IntArray
from cdm_engine.groups import suppressed_groups
from cdm_engine.inference.survey import Sample
from tasks.intake.sample import DesignColumns, Students, sample
from tasks.runtime.sources import Setting


@dataclass(frozen=True, eq=False)
class Grouping:
    column: str
    names: list[str | None]  # None is the group of those who have no value
    codes: IntArray  # (students,) each one's place among the names
    shown: dict[str | None, Sample]  # whose rows are those of the `patterns` table

    @property
    def hidden(self) -> list[str | None]:
        return [name for name in self.names if name not in self.shown]

    def label(self, name: str | None) -> dict[str, str | None]:
        return {"grouped_by": self.column, "group_name": name}


def whole_sample(students: Students, design: DesignColumns) -> Sample:
    return sample(students, design)


Everyone = Annotated[Sample, whole_sample]


def groupings(
    students: Students,
    everyone: Everyone,
    design: DesignColumns,
    named: Annotated[tuple[str, ...], Setting("responses.groups")],
    fewest: Annotated[int, Setting("groups.min_students")],
) -> list[Grouping]:
    columns = [name for name in named if name not in design.halves + design.replicates]
    codes = [group_codes(students[column]) for column in columns]
    found = []
    for column, code, is_hidden in zip(columns, codes, suppressed_groups(codes, fewest), strict=True):
        names = students[column].unique().sort(nulls_last=True).to_list()
        order = np.argsort(code.astype(np.min_scalar_type(len(names))), kind="stable")  # quick when narrow
        members = np.split(order, np.cumsum(np.bincount(code))[:-1])
        shown = {names[place]: everyone.take(members[place]) for place in np.flatnonzero(~is_hidden)}
        found.append(Grouping(column, names, code, shown))
    return found


Groupings = Annotated[list[Grouping], groupings]


def group_codes(labels: pl.Series) -> IntArray:
    """The place of each label in alphabetical order. Those with none come last."""
    names = labels.drop_nulls().unique().sort()
    return labels.cast(pl.Enum(names)).to_physical().cast(pl.Int64).fill_null(len(names)).to_numpy()
