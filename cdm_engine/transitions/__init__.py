"""The same students over several sittings: a latent transition model. See docs/growth.md."""

from cdm_engine.transitions.figures import Figures
from cdm_engine.transitions.growth import Growth, fit_growth
from cdm_engine.transitions.maximum import Maximum, fit_transitions
from cdm_engine.transitions.panel import MISSED, Panel, Sitting
from cdm_engine.transitions.pathway import StepTest, path_steps

__all__ = [
    "MISSED",
    "Figures",
    "Growth",
    "Maximum",
    "Panel",
    "Sitting",
    "StepTest",
    "fit_growth",
    "fit_transitions",
    "path_steps",
]
