"""The Q-matrix before any fit: where it comes from, and what it can determine."""

from cdm_engine.design.identifiability import (
    AttributeDesign,
    check_design,
    equivalence_classes,
    ideal_responses,
)
from cdm_engine.design.raters import RaterPanel, convene, drop_thin_attributes, fleiss_kappa, kendall_w

__all__ = [
    "AttributeDesign",
    "RaterPanel",
    "check_design",
    "convene",
    "drop_thin_attributes",
    "equivalence_classes",
    "fleiss_kappa",
    "ideal_responses",
    "kendall_w",
]
