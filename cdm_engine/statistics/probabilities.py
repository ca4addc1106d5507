"""A fit's success probabilities: their standard errors, and where the answers violate monotonicity."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cdm_engine.data.patterns import Patterns, pool
from cdm_engine.data.states import state_labels
from cdm_engine.findings import Finding, reason
from cdm_engine.inference.covariance import UNDETERMINED, Covariance
from cdm_engine.inference.information import GroupCounts
from cdm_engine.model.derivatives import item_models
from cdm_engine.model.fit import Fit
from cdm_engine.model.items import ItemModel, Model

LEAST_DROP = 0.005  # in the share who pass. Set by judgement: a smaller one is of no practical account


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
    """Lists the probability of each step and permitted combination of its required attributes."""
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


def monotonicity_violations(patterns: Patterns, fit: Fit) -> dict[str, float]:
    """Finds the items on which students with an attribute did worse than those without it.

    It compares the expected counts under a monotone fit, and gives each such item's largest drop at any
    step, in binomial standard errors.
    """
    items, groups, success, expected = GroupCounts.of(
        pool(patterns, items=fit.items, categories=fit.categories), fit
    )
    by_step = np.hsplit(np.array([success, expected.right, expected.reached + 1]), groups.min(axis=1)[1:])
    violations: dict[str, float] = {}
    for (name, _), item, (fitted, right, students) in zip(fit.item_steps.labels, items, by_step, strict=True):
        observed, variance = (right + fitted) / students, fitted * (1 - fitted) / students
        lower, upper = item.covers
        drop = observed[lower] - observed[upper]  # none for an empty group
        if (is_violated := drop > LEAST_DROP).any():
            largest = float((drop / np.sqrt(variance[lower] + variance[upper]))[is_violated].max())
            violations[name] = max(largest, violations.get(name, 0))
    return violations
