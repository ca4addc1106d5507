"""Prepares one or several cohorts for one fit, in which items of the same name are the same item."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from cdm_engine.arrays import FloatArray, Tabular
from cdm_engine.data.categories import Categories
from cdm_engine.data.patterns import Patterns, pool
from cdm_engine.data.steps import ItemSteps


def pool_cohorts(
    responses: Tabular, weights: ArrayLike | None, items: Sequence[str] | None, held: Mapping[str, Categories]
) -> list[Patterns]:
    """Takes a list of `Patterns` as cohorts, each with its own items, and anything else as one cohort.

    An item has the same categories in every cohort: the `held` ones, or those that the cohorts share.
    """
    if not (isinstance(responses, list | tuple) and responses and isinstance(responses[0], Patterns)):
        return [pool(responses, weights, items=items, categories=held)]
    cohorts = [pool(cohort, weights, categories=held) for cohort in responses]
    shared = {item: _shared(item, cohorts) for item in cohort_categories(cohorts)}
    return [cohort.recoded(shared) for cohort in cohorts]


def cohort_categories(cohorts: Sequence[Patterns]) -> dict[str, Categories]:
    """The categories of all the cohorts' items, in the order in which these first appear."""
    return {item: each for cohort in cohorts for item, each in cohort.categories.items()}


def pass_rates(steps: ItemSteps, cohorts: Sequence[Patterns]) -> FloatArray:
    """The share who passed each step once they reached it, with half a pass and half a failure added."""
    wrong, right = _totals(steps, cohorts)
    shares: FloatArray = (right + 0.5) / (wrong + right + 1)
    return shares


def require_answers(steps: ItemSteps, cohorts: Sequence[Patterns], excused: Collection[str]) -> None:
    answered = zip(steps.items, _totals(steps, cohorts).sum(axis=0)[steps.firsts], strict=True)
    if absent := [item for item, weight in answered if not weight and item not in excused]:
        raise ValueError(f"Nobody answered {', '.join(absent)}. Leave out such items.")


def _totals(steps: ItemSteps, cohorts: Sequence[Patterns]) -> FloatArray:
    totals = np.zeros((2, len(steps)))
    for patterns in cohorts:
        totals[:, steps.rows(patterns.items)] += patterns.totals
    return totals


def _shared(item: str, cohorts: Sequence[Patterns]) -> Categories:
    shared = Categories.shared([each.categories[item] for each in cohorts if item in each.categories])
    if shared is None:
        raise ValueError(f"The cohorts share no step of {item}: give `pool` the same `categories` for all.")
    return shared
