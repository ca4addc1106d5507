"""Where a monotone fit had to overrule the answers."""

import numpy as np

from cdm_engine.kernel.estep import expect
from cdm_engine.models import ItemModel
from cdm_engine.patterns import Patterns, pool
from cdm_engine.results import Fit

LEVEL = 1e-3  # probabilities this close are held level by the constraint
LEAST_DROP = 0.005


def bent_items(patterns: Patterns, fit: Fit) -> dict[str, float]:
    """Items that the fit holds level across an attribute, although students with it did worse.

    Each comes with its largest such drop, in binomial standard errors.
    """
    expected = expect(pool(patterns, items=fit.qmatrix.items), fit.success, fit.shares)
    bent = {}
    for row, name in enumerate(fit.qmatrix.items):
        item = ItemModel.of(fit.models[row], fit.qmatrix.entries[row], fit.states)
        right, wrong = (item.totals(each[row]) for each in (expected.right, expected.wrong))
        fitted, students = item.means(fit.success[row], fit.shares), right + wrong + 1
        observed, variance = (right + fitted) / students, fitted * (1 - fitted) / students
        lower, upper = item.covers
        drop = observed[lower] - observed[upper]  # none for an empty group
        if (is_bent := (fitted[upper] - fitted[lower] < LEVEL) & (drop > LEAST_DROP)).any():
            bent[name] = float((drop / np.sqrt(variance[lower] + variance[upper]))[is_bent].max())
    return bent
