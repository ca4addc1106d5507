"""Learns a Q-matrix from the answers, or mends a draft. See docs/methods.md#proposals-and-blueprints."""

from cdm_engine.learning.draft import Draft, found_attributes
from cdm_engine.learning.proposal import Proposal, propose_qmatrix
from cdm_engine.learning.unidimensionality import guarding_p_value, one_ability_p_value

__all__ = [
    "Draft",
    "Proposal",
    "found_attributes",
    "guarding_p_value",
    "one_ability_p_value",
    "propose_qmatrix",
]
