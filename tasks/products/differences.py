"""Finds the students whom two runs of one cohort treat differently."""

from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from warehouse import catalog
from warehouse.errors import Refusal
from warehouse.history import History
from warehouse.integrity import naming_damage
from warehouse.schema import literal
from warehouse.snapshot import RunEntry, Snapshot
from warehouse.store import Warehouse

# `held` has a state's places for the attributes that both runs have, in one order for both.
PAIRED = """
    create temp view paired as
    with places as (
        select run_id, list(position order by attribute) as held
        from (select *, count(*) over (partition by attribute) as runs
              from (select distinct run_id, attribute, position from qmatrix))
        where runs = 2 group by run_id
    ), results as (
        select run_id, student_id, state, level, ability_level, total_score,
               [state[place] for place in held] as shared
        from knowledge_states left join places using (run_id)
    )
    select student_id,
           old.state as old_state, new.state as new_state, old.level as old_level, new.level as new_level,
           old.ability_level as old_ability_level, new.ability_level as new_ability_level,
           old.total_score as old_score, new.total_score as new_score,
           old.shared <> new.shared as state_differs
    from (from results where run_id = {old}) as old full join (from results where run_id = {new}) as new
        using (student_id)
"""
DIFFERENCES = {
    "in_both": "old_score is not null and new_score is not null",
    "added": "old_score is null",
    "removed": "new_score is null",
    "score_differs": "old_score <> new_score",
    "state_differs": "state_differs",
    "level_differs": "old_level <> new_level",
    "ability_level_differs": "old_ability_level <> new_ability_level",
}
DIFFERS = " or ".join(list(DIFFERENCES.values())[1:])
COUNTS = "select {} from paired".format(
    ", ".join(f"count(*) filter ({condition}) as {name}" for name, condition in DIFFERENCES.items())
)
STUDENTS = f"select * exclude (state_differs) from paired where {DIFFERS} order by student_id"
UNSHARED = "select attribute from qmatrix group by attribute having count(distinct run_id) = 1 order by 1"


def choose(snapshot: Snapshot, ids: tuple[str, ...]) -> tuple[RunEntry, RunEntry]:
    """The old run and the new.

    A single run is compared with the current one, or with the one that it replaced.
    """
    runs = [snapshot.find(each) for each in ids] or [run for run in snapshot.runs if run.status == "held"]
    if not ids and len(runs) != 1:
        raise Refusal(f"{len(runs)} runs are held, so name one. `cogpath runs` lists them.")
    if len(runs) == 1:
        history = History.of(snapshot, runs[0].exam, runs[0].year)
        other = history.previous if runs[0].is_current else history.latest
        if not (other and other != runs[0].run_id and snapshot.accepted_run(other)):
            raise Refusal(f"{runs[0].exam} {runs[0].year} has no other run to set against {runs[0].run_id}.")
        runs.insert(0, snapshot.find(other))
    old, new = runs
    if (old.exam, old.year) != (new.exam, new.year):
        raise Refusal("These runs are of different cohorts. `cogpath compare` compares years.")
    if old == new:
        raise Refusal("Name two different runs.")
    return old, new


@contextmanager
def connect(warehouse: Warehouse, old: RunEntry, new: RunEntry) -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection with the view `paired`, which the queries COUNTS and STUDENTS read."""
    folders = warehouse.folder(old), warehouse.folder(new)
    with naming_damage(*(each.path for each in folders)), catalog.connect_stored(*folders) as connection:
        yield connection.execute(PAIRED.format(old=literal(old.run_id), new=literal(new.run_id)))
