"""Writes the growth of the cohort and of each student. No sitting's released results are changed."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from cdm_engine.kernel.threads import single_threaded_blas
from tasks.products.growth import cohort
from tasks.products.growth.measuring import Measured
from tasks.products.growth.roster import Roster, SittingRun
from tasks.runtime.rows import english, store
from warehouse.folders import Folder
from warehouse.schema import growth as tables
from warehouse.schema.growth import VERDICTS

# The probability that a verdict needs; by judgement, so that at most one in five is expected to be wrong.
CLEAR = 0.8
UNCLEAR, UNDETERMINED, NOT_TESTED = map(VERDICTS.index, ("unclear", "undetermined", "not_tested"))


def student_rows(measured: Measured, t: int) -> pl.DataFrame:
    """Each student's probability of gaining and losing each attribute between sitting `t` and the next."""
    roster, is_measured = measured.roster, measured.is_measured[t]
    own, k = np.flatnonzero(roster.spans[t]), len(roster.attributes)
    chances, verdicts = np.full((3, len(own), k), np.nan), np.full((len(own), k), UNDETERMINED)
    if is_measured.any():
        found = measured.growth.students
        gained, lost, held = chances = np.array(
            [found.gained[t, own], found.lost[t, own], found.mastery[t + 1, own]], float
        )
        outcomes = np.array([gained, held - gained, lost, 1 - held - lost])  # in the order of VERDICTS
        verdicts = np.where(outcomes.max(axis=0) >= CLEAR, outcomes.argmax(axis=0), UNCLEAR)
        for each in (t, t + 1):
            verdicts[roster.runs[each].is_misfit[roster.patterns[each, own]]] = UNDETERMINED
        verdicts[~measured.panel.is_tested[t : t + 2, own].all(axis=0)] = NOT_TESTED
        chances[:, :, ~is_measured], verdicts[:, ~is_measured] = np.nan, UNDETERMINED
    names = ("probability_gained", "probability_lost", "probability_held")
    columns = {
        "student_id": roster.ids.gather(np.repeat(own, k)),
        "attribute": pl.Series(roster.attributes, dtype=pl.String).gather(np.tile(np.arange(k), len(own))),
        "verdict": pl.Series(VERDICTS).gather(verdicts.ravel()),
    } | {name: pl.Series(each.ravel(), nan_to_null=True) for name, each in zip(names, chances, strict=True)}
    between = (pl.lit(value).alias(name) for name, value in roster.between(t, t + 1).items())
    return pl.DataFrame(columns).with_columns(between)


ROWS = {
    tables.GROWTH_SITTINGS: cohort.sitting_rows,
    tables.GROWTH_FIT: cohort.fit_rows,
    tables.GROWTH_ANCHORS: cohort.anchor_rows,
    tables.SITTING_MASTERY: cohort.mastery_rows,
    tables.ATTRIBUTE_TRANSITIONS: cohort.transition_rows,
    tables.GROUP_TRANSITIONS: cohort.group_rows,
    tables.STATE_MOVES: cohort.move_rows,
    tables.PATHWAY_TESTS: cohort.pathway_rows,
}


def write_growth(runs: Sequence[Folder], growth: Folder) -> None:
    """`runs` are in order of time.

    A figure that cannot be measured is null, so that growth never blocks an ingest.
    """
    roster = Roster([SittingRun(run) for run in runs])
    measured = Measured(roster)
    words = english({name: own for run in roster.runs for name, own in run.study.skill_names.items()})
    with single_threaded_blas():
        for table, rows in ROWS.items():
            store(growth, table, list(rows(measured)), words)
        for t in range(len(runs) - 1):
            growth.write(tables.STUDENT_GROWTH, student_rows(measured, t), part=str(t))
