"""All that is needed to score a script as its cohort was scored."""

from dataclasses import dataclass
from typing import Annotated

from cdm_engine import Fit, Fit2PL
from cdm_engine.hierarchy import Hierarchy, NeuralNetwork
from cdm_engine.pathways import Progression
from tasks.hierarchy.network import stored_network
from tasks.intake.hierarchy import HierarchyIfStated
from tasks.models.fits import AbilityFit, DiagnosticFit
from tasks.pathways.levels import Levels


@dataclass(frozen=True, eq=False)
class Calibration:
    fit: Fit
    ability: Fit2PL
    levels: Progression
    hierarchy: Hierarchy | None
    network: NeuralNetwork | None  # with a hierarchy


def calibration(
    fit: DiagnosticFit,
    ability: AbilityFit,
    levels: Levels,
    hierarchy: HierarchyIfStated = None,
    network: Annotated[NeuralNetwork | None, stored_network] = None,
) -> Calibration:
    return Calibration(fit, ability, levels, hierarchy, network)
