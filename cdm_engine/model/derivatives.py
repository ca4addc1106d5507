"""How a fit's probabilities move with its parameters."""

import numpy as np

from cdm_engine.arrays import FloatArray
from cdm_engine.model.fit import Fit
from cdm_engine.model.items import LINKS, ItemModel, from_link, to_link
from cdm_engine.model.structure import HigherOrder


def item_models(fit: Fit) -> list[ItemModel]:
    """One per step."""
    return ItemModel.of_steps(fit.models, fit.required, fit.states)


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
    derivative = from_link(link, to_link(link, per_group(item, success)))[1]
    basis = np.linalg.svd(item.main_effects, full_matrices=False)[0][:, : item.n_parameters]
    jacobian: FloatArray = derivative[:, None] * basis
    return jacobian


def share_jacobian(fit: Fit) -> FloatArray | None:
    """(states, parameters) of a higher-order structure; None where each share is a parameter."""
    if fit.structure == "free":
        return None
    structure = HigherOrder(fit.states)
    return structure.shares(structure.coordinates(fit.shares, 0))[1]
