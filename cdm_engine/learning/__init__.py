"""Learns a Q-matrix from the answers, or mends a draft. See docs/planning.md."""

from cdm_engine.learning.dimensions import guarding_p_value, one_ability_p_value
from cdm_engine.learning.draft import Draft, found_attributes
from cdm_engine.learning.proposal import Proposal, propose_qmatrix

__all__ = [
    "Draft",
    "Proposal",
    "found_attributes",
    "guarding_p_value",
    "one_ability_p_value",
    "propose_qmatrix",
]
