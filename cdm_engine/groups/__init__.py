"""Subgroups of a cohort: their own state shares, item DIF, and which to hide. See docs/groups.md."""

from cdm_engine.groups.dif import Dif, item_dif
from cdm_engine.groups.hiding import hidden_groups
from cdm_engine.groups.intervals import GroupIntervals
from cdm_engine.groups.shares import Group, group_shares

__all__ = ["Dif", "Group", "GroupIntervals", "group_shares", "hidden_groups", "item_dif"]
