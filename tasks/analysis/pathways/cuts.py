"""Where the levels begin: as the board or the standard says, or else by the number of attributes held."""

from typing import Annotated

import numpy as np
import polars as pl
from scipy.special import ndtri

from cdm_engine import Fit2PL, Patterns, Posterior
from cdm_engine.arrays import FloatArray
from cdm_engine.pathways import Network, even_cuts
from tasks.analysis.models.fits import POSTERIOR, AbilityFit
from tasks.analysis.models.standard import TheLink, TheStandard
from tasks.analysis.pathways.network import pathway_network, state_counts
from tasks.intake.scores import CohortMarks, Marks, Pooled
from tasks.runtime.sources import Setting
from tasks.runtime.steps import Outputs, step
from warehouse.schema.levels import EQUATED_BOUNDARIES, LEVEL_CUTS


@step("Cutting the ability scale into levels", LEVEL_CUTS)
def cut_levels(
    marks: CohortMarks,
    patterns: Pooled,
    ability: AbilityFit,
    cuts: Annotated[tuple[float, ...], Setting("levels.cuts")],
    stated: Annotated[tuple[float, ...], Setting("levels.boundaries")],
    equated: Annotated[pl.DataFrame, EQUATED_BOUNDARIES],
    n_levels: Annotated[int, Setting("levels.n_levels")],
    standard: TheStandard,
    link: TheLink,
    network: Annotated[Network | None, pathway_network] = None,
    counts: Annotated[pl.DataFrame | None, state_counts] = None,
    posterior: Annotated[Posterior | None, POSTERIOR] = None,
) -> Outputs:
    if boundaries := stated or tuple(equated["score_from"]):
        theta = np.interp(boundaries, _true_scores(marks, patterns, ability), ability.nodes)
    elif cuts:
        theta = np.array(cuts)
    elif standard and link and link.scale:
        theta = standard.cuts
    elif network and counts is not None and posterior and posterior.is_determined.any():
        theta = even_cuts(network, counts["theta"], n_levels)
    else:  # equal shares of the cohort
        theta = ndtri(np.arange(1, n_levels) / n_levels)
    scores = boundaries or [None] * len(theta)
    yield LEVEL_CUTS, {"level": np.arange(len(theta)) + 2, "theta_from": theta, "score_from": scores}


def _true_scores(marks: Marks, patterns: Patterns, ability: Fit2PL) -> FloatArray:
    """(nodes,): Lord's test characteristic curve, the total to expect at each ability.

    A category is worth its students' mean mark, and an item counts by the share who were given it. Items
    outside the model are taken to rise in proportion.
    """
    worth = []
    for item, answers in zip(patterns.items, patterns.answers.T, strict=True):
        category, count = answers[patterns.index], patterns.categories[item].n_steps + 1
        is_given = category >= 0
        weights, earned = marks.weights[is_given], marks.of(item)[is_given]
        sizes, sums = (np.bincount(category[is_given], each, count) for each in (weights, weights * earned))
        worth.append(sums / np.maximum(sizes, 1e-12) * weights.sum() / marks.weights.sum())
    curve = np.concatenate(worth) @ ability.item_steps.per_category(ability.success)
    scaled: FloatArray = (
        curve * np.average(marks.totals().earned, weights=marks.weights) / (curve @ ability.shares)
    )
    return np.maximum.accumulate(scaled)
