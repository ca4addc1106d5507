"""The students of several stored runs, joined by id."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from cdm_engine import Posterior
from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.linking import Calibration
from cdm_engine.transitions import MISSED
from tasks.analysis.groups.membership import group_codes, whole_sample
from tasks.analysis.models.linked_runs import LinkableRun
from tasks.analysis.models.standard import Standard
from tasks.intake.sample import design_columns
from tasks.intake.scores import Marks, read_marks
from tasks.runtime.rows import Row
from warehouse.readers.names import fold
from warehouse.schema.diagnoses import PATTERN_MASTERY, PATTERN_STATES
from warehouse.schema.inputs import ITEM_MARKS, ITEMS, PATTERNS, STUDENTS
from warehouse.sittings import split


class SittingRun(LinkableRun):
    """One sitting's run."""

    @cached_property
    def students(self) -> pl.DataFrame:
        return self.folder.read(STUDENTS)

    @cached_property
    def marks(self) -> Marks:
        """The marks of every pattern. One that only an amendment's script has counts as one student here."""
        rows = self.folder.read(PATTERNS).with_columns(pl.col("students", "weight").replace(0, 1))
        return read_marks(rows, self.folder.read(ITEMS), self.folder.read(ITEM_MARKS))

    @cached_property
    def calibration(self) -> Calibration:
        """The run as a standard. One of an older method is fitted again, and keeps its published mastery."""
        return Standard.of(self, {}, lambda _: None).calibration

    @property
    def posterior(self) -> Posterior:
        return self.calibration.posterior

    @cached_property
    def is_misfit(self) -> BoolArray:
        """Whether each pattern misfits the model."""
        return self.folder.read(PATTERN_STATES).sort("pattern")["is_misfit"].fill_null(False).to_numpy()

    def told(self, attribute: str) -> IntArray:
        """What each pattern's report says of an attribute: 1 for mastered, -1 for not yet, or else 0."""
        rows = self.folder.scan(PATTERN_MASTERY).filter(attribute=attribute).sort("pattern")
        sides = pl.col("band").replace_strict({"mastery": 1, "non-mastery": -1}, default=0)
        return rows.select(sides).collect().to_series().to_numpy()


@dataclass(frozen=True, eq=False)
class Roster:
    runs: Sequence[SittingRun]  # earliest first

    @cached_property
    def labels(self) -> list[str]:
        names = [split(str(run.folder.labels["exam"])) for run in self.runs]
        parts = ([exam for exam, _ in names], [str(run.year) for run in self.runs], [own for _, own in names])
        varying = [each for each in parts if len(set(each)) > 1]
        return [" ".join(filter(None, own)) or names[0][0] for own in zip(*varying, strict=True)]

    def between(self, first: int, last: int) -> Row:
        return {
            "from_sitting": self.labels[first],
            "to_sitting": self.labels[last],
            "to_year": self.runs[last].year,
        }

    @cached_property
    def attributes(self) -> list[str]:
        return list(dict.fromkeys(name for run in self.runs for name in run.attributes))

    @cached_property
    def ids(self) -> pl.Series:
        return pl.concat(run.students["student_id"] for run in self.runs).unique().sort()

    @cached_property
    def patterns(self) -> IntArray:
        """Each student's pattern at each sitting, or MISSED, as (sittings, students)."""
        return np.array([self._everyone(run.students)["pattern"].fill_null(MISSED) for run in self.runs])

    @cached_property
    def has_sat(self) -> BoolArray:
        return np.asarray(self.patterns != MISSED)

    @cached_property
    def sat_both(self) -> BoolArray:
        """Whether each student sat a sitting and the next, as (sittings - 1, students)."""
        return np.asarray(self.has_sat[:-1] & self.has_sat[1:])

    @cached_property
    def spans(self) -> BoolArray:
        """Whether each student sat on both sides of each gap in time, as (sittings - 1, students)."""
        before, after = (np.logical_or.accumulate(each) for each in (self.has_sat, self.has_sat[::-1]))
        return np.asarray(before[:-1] & after[::-1][1:])

    @cached_property
    def design(self) -> tuple[FloatArray, IntArray | None]:
        """Each student's weight at their first sitting, where the mean is 1, and their cluster.

        A column of clusters is read as a group's is, so that a school with newcomers is still one cluster.
        Clusters that only replicate weights imply are those of the first sitting.
        """
        weights, clusters, is_clustered = np.zeros(len(self.ids)), np.arange(len(self.ids)), False
        for t, run in reversed(list(enumerate(self.runs))):
            drawn = run.derive(whole_sample)
            own = self.ids.search_sorted(run.students["student_id"]).to_numpy()
            weights[own] = drawn.weights / drawn.weights.mean()
            if drawn.clusters is not None:
                clusters[own], is_clustered = -1 - t - len(self.runs) * drawn.clusters.ravel(), True
        if self.clustered_by:
            names = self.group(self.clustered_by)
            clusters = np.where(names.is_null(), -1 - np.arange(len(names)), group_codes(names))
        return weights, clusters if is_clustered else None

    @cached_property
    def clustered_by(self) -> str | None:
        """The column of the clusters, such as schools."""
        return next(filter(None, (run.derive(design_columns).cluster for run in reversed(self.runs))), None)

    @cached_property
    def groupings(self) -> list[str]:
        """The columns that name groups, as opposed to a survey's design."""
        design = {fold(name) for run in self.runs for name in run.study.groups.design}
        named = (name for run in self.runs for name in run.study.responses.groups)
        return [name for name in dict.fromkeys(named) if fold(name) not in design]

    def group(self, column: str) -> pl.Series:
        """Each student's value of a group column, from the latest sitting that gives one."""
        having = [run.students for run in reversed(self.runs) if column in run.students.columns]
        return pl.select(pl.coalesce(self._everyone(each)[column] for each in having)).to_series()

    def _everyone(self, students: pl.DataFrame) -> pl.DataFrame:
        return self.ids.to_frame().join(students, "student_id", "left", maintain_order="left")

    def results(self, t: int) -> pl.DataFrame:
        """The students of one sitting: their marks, and whether they sat no later one."""
        sat = self.has_sat[t]
        earned, possible = (each[self.patterns[t][sat]] for each in self.runs[t].marks.totals())
        has_left = ~self.spans[t][sat] if t < len(self.spans) else False
        columns = {"has_left": has_left, "earned": earned, "possible": possible}
        return pl.DataFrame({"student_id": self.ids.filter(sat), **columns})
