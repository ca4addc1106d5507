"""Subgroups: their levels, mastery, gaps and changes, item DIF, and which to suppress.

See docs/methods.md#groups.
"""

from cdm_engine.groups.dif import Dif, item_dif
from cdm_engine.groups.gaps import adjusted_gaps, disattenuated, group_means
from cdm_engine.groups.levels import level_shares
from cdm_engine.groups.mastery import GroupMastery, group_mastery
from cdm_engine.groups.rounding import EXACT, Rounding
from cdm_engine.groups.suppression import shown_groups, suppressed_groups, without_hidden_clusters

__all__ = [
    "EXACT",
    "Dif",
    "GroupMastery",
    "Rounding",
    "adjusted_gaps",
    "disattenuated",
    "group_mastery",
    "group_means",
    "item_dif",
    "level_shares",
    "shown_groups",
    "suppressed_groups",
    "without_hidden_clusters",
]
