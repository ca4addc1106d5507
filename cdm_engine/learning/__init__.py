"""Learns a Q-matrix from the answers, or mends a draft. See docs/planning.md."""

from cdm_engine.learning.draft import MOST_ATTRIBUTES, Draft
from cdm_engine.learning.proposal import HeldOut, Proposal, propose_qmatrix

__all__ = ["MOST_ATTRIBUTES", "Draft", "HeldOut", "Proposal", "propose_qmatrix"]
