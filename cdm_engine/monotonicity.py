"""Where a monotone fit had to overrule the answers."""

import numpy as np

from cdm_engine.estep import expect
from cdm_engine.models import ItemModel
from cdm_engine.patterns import Patterns, pool
from cdm_engine.results import Fit

LEVEL = 1e-3  # probabilities this close are held level by the constraint
LEAST_DROP = 0.005


def bent_items(patterns: Patterns, fit: Fit) -> list[str]:
    """Items that the fit holds level across an attribute, although students with it did worse."""
    expected = expect(pool(patterns, items=fit.qmatrix.items), fit.success, fit.shares)
    bent = []
    for row, name in enumerate(fit.qmatrix.items):
        item = ItemModel.of(fit.models[row], fit.qmatrix.entries[row], fit.states)
        right, wrong = (
            np.bincount(item.of_state, counts[row]) for counts in (expected.right, expected.wrong)
        )
        fitted = item.means(fit.success[row], fit.shares)
        observed = (right + fitted) / (right + wrong + 1)  # an empty group shows no drop
        lower, upper = item.steps
        if ((fitted[upper] - fitted[lower] < LEVEL) & (observed[lower] - observed[upper] > LEAST_DROP)).any():
            bent.append(name)
    return bent
