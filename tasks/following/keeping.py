"""Keeps two versions of a growth from revealing a few students, as `warehouse.differencing` does for runs."""

from collections.abc import Sequence

import polars as pl

from tasks.linking.cohorts import Cohort
from warehouse.folders import Folder
from warehouse.integrity import damaged_files
from warehouse.schema.amendments import KEPT_GROUPS
from warehouse.schema.groups import KEY
from warehouse.schema.growth import ATTRIBUTE_TRANSITIONS, GROUP_TRANSITIONS, GROWTH
from warehouse.store import Warehouse

TRANSITION = ("from_sitting", "to_sitting", "attribute")


def keep_released_groups(warehouse: Warehouse, runs: Sequence[Folder], growth: Folder) -> None:
    """A group whose figures a new run kept also keeps its growth. An amendment keeps every group's."""
    snapshot, ours = warehouse.snapshot(), [Cohort(run) for run in runs]
    for entry in reversed(snapshot.products):
        if entry.kind != GROWTH or len(entry.run_ids) != len(ours):
            continue
        released = warehouse.folder(entry)
        theirs = [warehouse.folder(snapshot.find(run_id)) for run_id in entry.run_ids]
        if damaged_files(released.path, *(run.path for run in theirs)):
            continue
        pairs = zip(ours, map(Cohort, theirs), strict=True)
        match [(new, old) for new, old in pairs if new.calibration_id != old.calibration_id]:
            case []:
                both = pl.concat(each.read(GROUP_TRANSITIONS) for each in (growth, released))
                _replace_rows(growth, released, both)
                return
            case [(new, old)] if (kept := new.read(KEPT_GROUPS).filter(kept_run_id=old.run_id)).height:
                _replace_rows(growth, released, kept)
                return


def _replace_rows(growth: Folder, released: Folder, groups: pl.DataFrame) -> None:
    """Only for the transitions that are still measured."""
    measured = growth.read(ATTRIBUTE_TRANSITIONS).drop_nulls("gain")
    own, earlier = (each.read(GROUP_TRANSITIONS) for each in (growth, released))
    earlier = earlier.join(measured, TRANSITION, "semi", maintain_order="left")
    rows = [
        own.join(groups, KEY, "anti", nulls_equal=True, maintain_order="left"),
        earlier.join(groups, KEY, "semi", nulls_equal=True, maintain_order="left"),
    ]
    growth.write(GROUP_TRANSITIONS, pl.concat(rows).sort(KEY, nulls_last=True, maintain_order=True))
