"""The order in which a cohort acquires attributes, and the levels along the way."""

from cdm_engine.pathways.levels import Progression, best_cuts, cluster, progression
from cdm_engine.pathways.network import Network, frequent_states, trace

__all__ = ["Network", "Progression", "best_cuts", "cluster", "frequent_states", "progression", "trace"]
