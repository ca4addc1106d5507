"""Assigns the students to groups, and applies disclosure control to decide which groups are shown."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import polars as pl

from cdm_engine.arrays import IntArray
from cdm_engine.data.survey import Sample
from cdm_engine.groups import Rounding, shown_groups, without_hidden_clusters
from tasks.intake.sample import DesignColumns, StudentRows, sample
from tasks.runtime.steps import SUPPRESSED, Setting


@dataclass(frozen=True, eq=False)
class Grouping:
    column: str
    names: list[str | None]  # None is the group of those who have no value
    codes: IntArray  # (students,) each one's place among the names
    shown: dict[str | None, Sample]  # whose rows are those of the `patterns` table
    rounding: dict[str | None, Rounding]  # of each that is shown

    @property
    def hidden(self) -> list[str | None]:
        return [name for name in self.names if name not in self.shown]

    def label(self, name: str | None) -> dict[str, str | None]:
        return {"grouped_by": self.column, "group_name": name}


def whole_sample(students: StudentRows, design: DesignColumns) -> Sample:
    return sample(students, design)


Everyone = Annotated[Sample, whole_sample]


def groupings(
    students: StudentRows,
    everyone: Everyone,
    design: DesignColumns,
    named: Annotated[tuple[str, ...], Setting("responses.groups")],
    fewest: Annotated[int, Setting("groups.min_students")],
    suppressed: Annotated[list[tuple[str, str | None]], SUPPRESSED],
) -> list[Grouping]:
    columns = [name for name in named if name not in design.halves + design.replicates]
    codes = [group_codes(students[column]) for column in columns]
    labels = [students[column].unique().sort(nulls_last=True).to_list() for column in columns]
    known = set(suppressed)
    earlier = [
        np.array([(column, name) in known for name in own])
        for column, own in zip(columns, labels, strict=True)
    ]
    found, by_column = [], shown_groups(codes, fewest, everyone.weights, earlier)
    in_hidden_cluster = np.zeros(students.height, bool)
    if design.cluster in columns:
        place = columns.index(design.cluster)
        in_hidden_cluster = ~np.isin(codes[place], list(by_column[place]))
    for column, names, code, shown in zip(columns, labels, codes, by_column, strict=True):
        order = np.argsort(code.astype(np.min_scalar_type(len(names))), kind="stable")  # quick when narrow
        members = np.split(order, np.cumsum(np.bincount(code))[:-1])
        samples = {
            names[place]: without_hidden_clusters(everyone.take(own), in_hidden_cluster[own], fewest)
            for place, own in enumerate(members)
            if place in shown
        }
        found.append(
            Grouping(column, names, code, samples, {names[place]: own for place, own in shown.items()})
        )
    return found


Groupings = Annotated[list[Grouping], groupings]


def group_codes(labels: pl.Series) -> IntArray:
    """Each label's place in alphabetical order. A missing label comes last."""
    names = labels.drop_nulls().unique().sort()
    return labels.cast(pl.Enum(names)).to_physical().cast(pl.Int64).fill_null(len(names)).to_numpy()
