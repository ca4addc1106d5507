"""Subgroups of a cohort: their state shares, gaps, item DIF, and which to suppress. See docs/groups.md."""

from cdm_engine.groups.dif import Dif, item_dif
from cdm_engine.groups.gaps import adjusted_gaps, disattenuated
from cdm_engine.groups.mastery import GroupMastery, group_mastery
from cdm_engine.groups.suppression import EXACT, Rounding, shown_groups, suppressed_groups

__all__ = [
    "EXACT",
    "Dif",
    "GroupMastery",
    "Rounding",
    "adjusted_gaps",
    "disattenuated",
    "group_mastery",
    "item_dif",
    "shown_groups",
    "suppressed_groups",
]
