"""Where a monotone fit had to overrule the answers."""

import numpy as np

from cdm_engine.data.patterns import Patterns, pool
from cdm_engine.kernel.estep import expect
from cdm_engine.model.fit import Fit
from cdm_engine.model.items import ItemModel

LEAST_DROP = 0.005


def monotonicity_violations(patterns: Patterns, fit: Fit) -> dict[str, float]:
    """Items on which students with an attribute did worse than those without, which the fit cannot follow.

    Each comes with its largest such drop at any step, in binomial standard errors.
    """
    expected = expect(pool(patterns, items=fit.items, categories=fit.categories), fit.success, fit.shares)
    bent: dict[str, float] = {}
    for row, (name, _) in enumerate(fit.item_steps.labels):
        item = ItemModel.of(fit.models[row], fit.required[row], fit.states)
        right, wrong = (item.totals(each[row]) for each in (expected.right, expected.wrong))
        fitted, students = item.means(fit.success[row], fit.shares), right + wrong + 1
        observed, variance = (right + fitted) / students, fitted * (1 - fitted) / students
        lower, upper = item.covers
        drop = observed[lower] - observed[upper]  # none for an empty group
        if (is_bent := drop > LEAST_DROP).any():
            largest = float((drop / np.sqrt(variance[lower] + variance[upper]))[is_bent].max())
            bent[name] = max(largest, bent.get(name, 0))
    return bent
