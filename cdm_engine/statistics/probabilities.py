"""Success probabilities with their standard errors."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cdm_engine.data.states import state_labels
from cdm_engine.findings import Finding, reason
from cdm_engine.inference.covariance import UNDETERMINED, Covariance
from cdm_engine.model.derivatives import item_models
from cdm_engine.model.fit import Fit
from cdm_engine.model.items import ItemModel, Model


@dataclass(frozen=True)
class ItemProbability:
    item: str
    model: Model
    held: str  # of the step's required attributes: '10' holds the first of two and lacks the second
    share: float  # of the cohort
    probability: float
    standard_error: float | None
    reason: Finding | None
    step: int = 1


def item_probabilities(fit: Fit, covariance: Covariance) -> list[ItemProbability]:
    """One per step of an item and permitted combination of its required attributes."""
    return [
        each for row, item in enumerate(item_models(fit)) for each in _of_item(fit, row, item, covariance)
    ]


def _of_item(fit: Fit, row: int, item: ItemModel, covariance: Covariance) -> Iterator[ItemProbability]:
    saturated = ItemModel.of("GDINA", fit.required[row], fit.states)
    name, step = fit.item_steps.labels[row]
    states = np.unique(saturated.of_state, return_index=True)[1]  # one from each combination
    shares = np.bincount(saturated.of_state, fit.shares).tolist()
    for held, share, state in zip(state_labels(saturated.groups), shares, states, strict=True):
        error = _standard_error(covariance, row, item.of_state[state])
        probability = float(fit.success[row, state])
        yield ItemProbability(name, item.model, held, share, probability, *error, step)


def _standard_error(covariance: Covariance, row: int, group: int) -> tuple[float | None, Finding | None]:
    if covariance.reason:
        return None, covariance.reason
    error = float(np.sqrt(max(covariance.items[row][group, group], 0)))
    if error < UNDETERMINED:
        return error, None
    return None, reason("statistics.undetermined_probability")
