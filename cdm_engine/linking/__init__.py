"""Separates a change in the students from a change in the paper. See docs/cohorts.md."""

from cdm_engine.linking.joint import Calibration
from cdm_engine.linking.link import link_cohorts, unlinked
from cdm_engine.linking.results import Change, Link, Scale
from cdm_engine.linking.scales import level_changes, level_shares

__all__ = [
    "Calibration",
    "Change",
    "Link",
    "Scale",
    "level_changes",
    "level_shares",
    "link_cohorts",
    "unlinked",
]
