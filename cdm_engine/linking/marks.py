"""Puts an anchor's marks in two years on the same steps."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from cdm_engine.arrays import FloatArray
from cdm_engine.categories import Categories
from cdm_engine.linking.joint import Calibration
from cdm_engine.models import HIGHEST, LOWEST, Model


def common_steps(before: Categories, after: Categories) -> tuple[Categories, Categories] | None:
    """Each year's categories, with the steps that both can tell apart. None if there is no such step.

    Marks that are those of the other year times a constant stand for the same answers.
    """
    ours, theirs = np.array(before.marks), np.array(after.marks)
    if len(ours) == len(theirs) > 1 and np.allclose(ours * theirs[-1], theirs * ours[-1], rtol=1e-3):
        places = [h for h, mark in enumerate(ours) if mark in before.cuts and theirs[h] in after.cuts]
        first, second = (replace(each, cuts=tuple(each.marks[h] for h in places)) for each in (before, after))
        return (first, second) if places else None
    shared = Categories.shared([before, after])
    return (shared, shared) if shared else None


def recoded(cohort: Calibration, categories: Mapping[str, Categories]) -> Calibration:
    """With some items in other categories. Its fit is then only a start for the fit of both years."""
    fit = cohort.fit
    changed = {item: each for item, each in categories.items() if each.cuts != fit.categories[item].cuts}
    success: list[FloatArray] = []
    models: list[Model] = []
    for item, rows in fit.item_steps.spans.items():
        if item in changed:
            success.append(_regrouped(fit.success[rows], fit.categories[item], changed[item]))
            models += ["GDINA"] * changed[item].n_steps
        else:
            success.append(fit.success[rows])
            models += [fit.models[row] for row in rows]
    fit = replace(
        fit, success=np.vstack(success), models=tuple(models), categories={**fit.categories, **changed}
    )
    return replace(cohort, patterns=cohort.patterns.recoded(fit.categories), fit=fit)


def _regrouped(success: FloatArray, old: Categories, new: Categories) -> FloatArray:
    """(new steps, states), with the same chance of reaching each cut."""
    at_least = np.vstack([np.ones(success.shape[1]), success.cumprod(axis=0), np.zeros(success.shape[1])])
    reached = at_least[np.searchsorted(new(old.floors), np.arange(new.n_steps + 1))]
    return np.asarray(reached[1:] / reached[:-1].clip(LOWEST**2)).clip(LOWEST, HIGHEST)
