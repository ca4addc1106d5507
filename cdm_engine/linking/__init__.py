"""Separates a change in the students from a change in the paper. See docs/methods.md#linking-years."""

from cdm_engine.linking.anchors import Calibration
from cdm_engine.linking.link import chained, link_cohorts, unlinked
from cdm_engine.linking.results import Change, Link, Scale
from cdm_engine.linking.standard import abilities_on_standard, on_standard

__all__ = [
    "Calibration",
    "Change",
    "Link",
    "Scale",
    "abilities_on_standard",
    "chained",
    "link_cohorts",
    "on_standard",
    "unlinked",
]
