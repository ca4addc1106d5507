"""Subgroups of a cohort: their own state shares, item DIF, and which to hide. See docs/groups.md."""

from cdm_engine.groups.hiding import hidden_groups
from cdm_engine.groups.weighting import design_effects

__all__ = ["design_effects", "hidden_groups"]
