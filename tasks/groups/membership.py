"""Who belongs to which group, and which groups may be shown."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from cdm_engine.findings import Finding
from cdm_engine.groups import Group, hidden_groups
from tasks.groups.sampling import cluster_column, sample
from tasks.inputs import patterns
from tasks.run import Run
from tasks.steps import step
from tasks.study import Study
from warehouse.errors import Refusal
from warehouse.readers.names import find, listing
from warehouse.schema.inputs import STUDENTS


@dataclass(frozen=True, eq=False)
class Grouping:
    column: str
    shown: dict[str | None, Group]  # None is the group of those who have no value
    hidden: list[str | None]


@step("Checking the groups")
def check_groups(run: Run) -> None:
    """Before any fit, so that a slip in the settings costs no time."""
    settings, columns = run.study.groups, run.study.responses.groups
    named = [*(settings.dif or ()), *filter(None, [settings.cluster])]
    if unknown := [name for name in named if find(columns, [name]) is None]:
        raise Refusal(f"[groups] names {listing(unknown)}. Add that to `groups` under [responses] too.")
    run.note("sampling", _sampling_findings(run.study, run.read(STUDENTS)))


def groupings(run: Run) -> Iterator[Grouping]:
    students, columns = run.read(STUDENTS), run.study.responses.groups
    drawn = sample(students, run.study)
    rows = patterns(run).index[drawn.pattern]
    names = [students[column].unique().sort(nulls_last=True) for column in columns]
    codes = [_codes(students[column]) for column in columns]
    hidden = hidden_groups(codes, run.study.groups.min_students)
    for column, labels, code, is_hidden in zip(columns, names, codes, hidden, strict=True):
        members = np.split(np.argsort(code, kind="stable"), np.cumsum(np.bincount(code))[:-1])
        shown = {
            name: Group(
                rows[own], drawn.weights[own], None if drawn.clusters is None else drawn.clusters[own]
            )
            for name, own, hide in zip(labels, members, is_hidden, strict=True)
            if not hide
        }
        yield Grouping(column, shown, labels.filter(is_hidden).to_list())


def _codes(labels: pl.Series) -> np.typing.NDArray[np.int64]:
    return (labels.rank("dense").fill_null(labels.n_unique()).cast(pl.Int64) - 1).to_numpy()


def _sampling_findings(study: Study, students: pl.DataFrame) -> Iterator[Finding]:
    if sample(students, study).clusters is not None:
        yield Finding("info", "clusters", f"Intervals and tests are clustered by {cluster_column(study)}.")
    elif study.responses.weight:
        message = (
            "The students have weights but no schools, so intervals take them as drawn one by one and may "
            "be too narrow. Add the school to `groups` under [responses], and as `cluster` under [groups]."
        )
        yield Finding("warning", "clusters", message)
