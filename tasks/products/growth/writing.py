"""Writes the growth of the cohort and of each student. No sitting's released results are changed."""

from collections.abc import Sequence

from cdm_engine.kernel.threads import single_threaded_blas
from tasks.products.growth import ability, cohort, students
from tasks.products.growth.measuring import Measured
from tasks.products.growth.roster import Roster, SittingRun
from tasks.runtime.rows import english, store
from warehouse.folders import Folder
from warehouse.schema import growth as tables

ROWS = {
    tables.GROWTH_SITTINGS: cohort.sitting_rows,
    tables.GROWTH_FIT: cohort.fit_rows,
    tables.GROWTH_ANCHORS: cohort.anchor_rows,
    tables.ABILITY_GROWTH: ability.ability_rows,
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
            growth.write(tables.STUDENT_GROWTH, students.student_rows(measured, t), part=str(t))
        for part, frame in enumerate(ability.student_ability_rows(measured)):
            growth.write(tables.STUDENT_ABILITY_GROWTH, frame, part=str(part))
