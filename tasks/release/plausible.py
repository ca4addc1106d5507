"""Exports a stored run's plausible values. They are drawn from its models and students, and never stored."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Annotated
from zlib import crc32

import numpy as np
import polars as pl

from cdm_engine import Fit2PL, Posterior
from cdm_engine.arrays import FloatArray, IntArray
from cdm_engine.data.survey import Sample
from cdm_engine.inference.graded_posterior import GradedPosterior
from cdm_engine.inference.plausible import DRAWS, plausible_values
from cdm_engine.inference.regression import is_told_by
from tasks.analysis.groups.membership import group_codes
from tasks.analysis.models.fits import POSTERIOR, AbilityFit
from tasks.intake.sample import DesignColumns, StudentRows
from tasks.intake.scores import Marks, read_marks
from tasks.runtime.steps import Setting
from tasks.runtime.stored import StoredRun
from warehouse.export import check_destination, check_size, export_rows
from warehouse.readers.names import listing
from warehouse.schema.inputs import ITEM_MARKS, ITEMS, PATTERNS
from warehouse.store import Warehouse


@dataclass(frozen=True, eq=False)
class LatentRegression:
    """What a run's plausible values are drawn from."""

    students: pl.DataFrame
    groups: list[str]  # columns of `students`
    marks: Marks  # of every pattern, with those of amendments
    ability: Fit2PL
    skills: GradedPosterior | None

    @cached_property
    def groupings(self) -> dict[str, IntArray]:
        """A column such as a grade only repeats the total. It is left out, lest the answers count twice."""
        totals = self.marks.totals().earned[self.students["pattern"]]
        codes = {column: group_codes(self.students[column]) for column in self.groups}
        return {column: each for column, each in codes.items() if not is_told_by(each, totals)}

    def rows(self, seed: list[int]) -> pl.DataFrame:
        """One for each student and draw."""
        places = np.arange(self.students.height * DRAWS)
        columns = [
            self.students["student_id"].gather(places // DRAWS),
            pl.Series("draw", places % DRAWS + 1, pl.Int32),
            pl.Series("theta", self._drawn(self.ability, seed)[0]),
        ]
        if self.skills:
            names, taken = self.skills.fit.qmatrix.attributes, [each.name for each in columns]
            for name, values in zip(names, self._drawn(self.skills, seed), strict=True):
                columns.append(pl.Series(f"skill_{name}" if name.lower() in taken else name, values))
        return pl.DataFrame(columns)

    def notes(self) -> Iterator[str]:
        """What an analyst must know of the draws."""
        if self.groupings:
            yield f"They allow for {listing(list(self.groupings), 20)}. Any other gap comes out too small."
        else:
            yield "They allow for no groups, so any gap comes out too small. Name `groups` under [responses]."
        if told := [column for column in self.groups if column not in self.groupings]:
            yield f"The answers already allow for {listing(told, 20)}, which the total decides."
        if not self.skills:
            yield "The run has no graded skills, so only `theta` is drawn."
        elif names := list(compress(self.skills.fit.qmatrix.attributes, ~self.skills.is_determined)):
            yield f"The answers do not determine {listing(names, 20)}, so leave those columns aside."

    def _drawn(self, model: Fit2PL | GradedPosterior, seed: list[int]) -> FloatArray:
        """(dimensions, students x draws)"""
        fit = model if isinstance(model, Fit2PL) else model.fit
        patterns = self.marks.pooled(fit.items, fit.categories)
        sample = Sample(patterns.index[self.students["pattern"]], self.students["weight"].to_numpy())
        values = plausible_values(model, patterns, sample, [*self.groupings.values()], seed=seed).T
        return values.reshape(len(values), -1)


def latent_regression(
    students: StudentRows,
    named: Annotated[tuple[str, ...], Setting("responses.groups")],
    design: DesignColumns,
    patterns: Annotated[pl.DataFrame, PATTERNS],
    items: Annotated[pl.DataFrame, ITEMS],
    legend: Annotated[pl.DataFrame, ITEM_MARKS],
    ability: AbilityFit,
    posterior: Annotated[Posterior | None, POSTERIOR] = None,
) -> LatentRegression:
    """Erasures and amendments leave the patterns' counts as they were, so only `students` says who sat."""
    return LatentRegression(
        students,
        [name for name in named if name not in design.halves + design.replicates],
        read_marks(patterns.with_columns(students=1, weight=1), items, legend),
        ability,
        posterior if isinstance(posterior, GradedPosterior) else None,
    )


def write_plausible_values(warehouse: Warehouse, run: StoredRun, file: Path) -> str:
    """Gives the lines to print. Each cohort has its own seed, so that two years' draws are independent."""
    check_destination(warehouse, file)
    regression = run.derive(latent_regression)
    check_size(file, "plausible_values", DRAWS * (students := regression.students.height))
    seed = [run.study.models.seed, crc32(f"{run.folder.labels['exam']} {run.year}".encode())]
    export_rows(warehouse, regression.rows(seed), file)
    written = f"Wrote {DRAWS} plausible values for each of {students:,} students to {file}."
    return "\n".join([written, *regression.notes()])
