"""The Q-matrix before any fit: where it comes from, and what it can determine."""

from cdm_engine.design.identifiability import AttributeDesign, check_design, ideal_responses, lookalikes
from cdm_engine.design.raters import Panel, convene, drop_thin_attributes, fleiss_kappa, kendall_w

__all__ = [
    "AttributeDesign",
    "Panel",
    "check_design",
    "convene",
    "drop_thin_attributes",
    "fleiss_kappa",
    "ideal_responses",
    "kendall_w",
    "lookalikes",
]
