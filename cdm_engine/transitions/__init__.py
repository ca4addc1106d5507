"""The same students over several sittings: discrete or graded skills, or one ability.

See docs/methods.md#growth.
"""

from cdm_engine.transitions.ability import AbilityGrowth, fit_ability_growth, one_ability
from cdm_engine.transitions.discrete import DiscreteGrowth, fit_growth
from cdm_engine.transitions.figures import Figures
from cdm_engine.transitions.graded import GradedGrowth, fit_graded_growth, graded_throughout, link_sittings
from cdm_engine.transitions.growth import Growth
from cdm_engine.transitions.maximum import Maximum, fit_transitions
from cdm_engine.transitions.panel import MISSED, Panel, Sitting
from cdm_engine.transitions.pathway import StepTest, path_steps

__all__ = [
    "MISSED",
    "AbilityGrowth",
    "DiscreteGrowth",
    "Figures",
    "GradedGrowth",
    "Growth",
    "Maximum",
    "Panel",
    "Sitting",
    "StepTest",
    "fit_ability_growth",
    "fit_graded_growth",
    "fit_growth",
    "fit_transitions",
    "graded_throughout",
    "link_sittings",
    "one_ability",
    "path_steps",
]
