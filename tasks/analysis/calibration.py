"""All that is needed to score a script as its cohort was scored."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import polars as pl

from cdm_engine import Fit2PL, Posterior
from cdm_engine.arrays import FloatArray, IntArray
from cdm_engine.hierarchy import Hierarchy, NeuralNetwork
from cdm_engine.pathways import Progression
from tasks.analysis.hierarchy.network import stored_network
from tasks.analysis.models.fits import AbilityFit, Diagnosis
from tasks.analysis.pathways.levels import Cuts, Levels
from tasks.intake.hierarchy import HierarchyIfStated
from warehouse.schema.pathways import LEARNING_ORDER


@dataclass(frozen=True, eq=False)
class Skills:
    """The part that needs a Q-matrix."""

    posterior: Posterior
    order: IntArray  # the determined attributes, as they are learnt
    progression: Progression
    hierarchy: Hierarchy | None
    network: NeuralNetwork | None  # with a hierarchy


@dataclass(frozen=True, eq=False)
class Calibration:
    ability: Fit2PL
    cuts: FloatArray  # between the levels, on the ability scale
    boundaries: FloatArray  # the same on the total score, if the levels are grades; else empty
    skills: Skills | None


def skills(
    posterior: Diagnosis,
    order: Annotated[pl.DataFrame, LEARNING_ORDER],
    progression: Levels,
    hierarchy: HierarchyIfStated = None,
    network: Annotated[NeuralNetwork | None, stored_network] = None,
) -> Skills:
    learnt = order.drop_nulls("place").sort("place")["attribute"]
    positions = np.array([posterior.fit.qmatrix.attributes.index(name) for name in learnt], int)
    return Skills(posterior, positions, progression, hierarchy, network)


def calibration(
    ability: AbilityFit, cuts: Cuts, skills: Annotated[Skills | None, skills] = None
) -> Calibration:
    return Calibration(
        ability, cuts["theta_from"].to_numpy(), cuts["score_from"].drop_nulls().to_numpy(), skills
    )
