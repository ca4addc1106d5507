"""The order in which a cohort acquires attributes, and the levels along the way.

See docs/methods.md#pathways-and-hierarchies.
"""

from cdm_engine.pathways.abilities import PathwayScale, ScoreSpread, pathway_scale, score_spread
from cdm_engine.pathways.halves import split_half
from cdm_engine.pathways.levels import (
    Progression,
    cluster,
    even_cuts,
    level_of,
    level_probability,
    progression,
)
from cdm_engine.pathways.network import Network, frequent_states, trace
from cdm_engine.pathways.support import Stability, stability

__all__ = [
    "Network",
    "PathwayScale",
    "Progression",
    "ScoreSpread",
    "Stability",
    "cluster",
    "even_cuts",
    "frequent_states",
    "level_of",
    "level_probability",
    "pathway_scale",
    "progression",
    "score_spread",
    "split_half",
    "stability",
    "trace",
]
