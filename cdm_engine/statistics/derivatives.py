"""How a fit's probabilities move with its parameters."""

import numpy as np

from cdm_engine.arrays import FloatArray
from cdm_engine.estimation.structure import HigherOrder
from cdm_engine.models import LINKS, ItemModel, from_link, to_link
from cdm_engine.results import Fit

STEP = 1e-5  # of a central difference


def item_models(fit: Fit) -> list[ItemModel]:
    return [ItemModel.of(*item, fit.states) for item in zip(fit.models, fit.qmatrix.entries, strict=True)]


def per_group(item: ItemModel, success: FloatArray) -> FloatArray:
    """(groups,) from an item's success per state."""
    values = np.empty(len(item.groups))
    values[item.of_state] = success
    return values


def item_jacobian(item: ItemModel, success: FloatArray) -> FloatArray:
    """(groups, parameters), from an item's success per state."""
    if item.is_free:
        return np.eye(len(item.groups))
    link = LINKS[item.model]
    rise = from_link(link, to_link(link, per_group(item, success)))[1]
    basis = np.linalg.svd(item.main_effects, full_matrices=False)[0][:, : item.n_parameters]
    jacobian: FloatArray = rise[:, None] * basis
    return jacobian


def share_jacobian(fit: Fit) -> FloatArray | None:
    """(states, parameters) of a higher-order structure; None where each share is a parameter."""
    if fit.structure == "free":
        return None
    structure = HigherOrder(fit.states)
    z = _coordinates(structure, fit.shares)
    rises = [structure.at(z + step).values - structure.at(z - step).values for step in STEP * np.eye(len(z))]
    return np.transpose(rises) / (2 * STEP)


def _coordinates(structure: HigherOrder, shares: FloatArray) -> FloatArray:
    """The slopes and intercepts behind these shares, which a fit does not keep: by Fisher scoring."""
    z = structure.coordinates(shares, 0)
    for _ in range(200):
        local = structure.at(z)
        gradient, solve = local.respond(-1e8 * shares / local.values, 1e8 / local.values)
        step = solve(gradient)
        z = z - step / max(1, 2 * np.abs(step).max())
        if np.abs(local.values - shares).sum() < 1e-7:
            break
    return z
