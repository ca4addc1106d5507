"""Classical statistics against their textbook formulas."""

import numpy as np
import pytest

from cdm_engine.statistics import classical_statistics
from tests.statistics.designs import in_booklets


def alpha(marks):
    items = marks.shape[1]
    return items / (items - 1) * (1 - marks.var(axis=0).sum() / marks.sum(axis=1).var())


@pytest.mark.parametrize("has_marks", [False, True])
def test_classical_statistics_follow_the_textbook_with_weights_as_copies(simulated, has_marks):
    marks, copies = simulated.responses[:500], np.arange(500) % 4 + 1
    if has_marks:  # negative, fractional, and on scales so fine that a model would pool them
        marks = np.where(marks, np.random.default_rng(0).uniform(0, np.arange(1, 22), marks.shape), -0.25)
    found, copied = classical_statistics(marks, copies), np.repeat(marks, copies, axis=0)
    assert found.alpha == pytest.approx(alpha(copied))
    for column, item in enumerate(found.items):
        own, rest = copied[:, column], np.delete(copied, column, axis=1)
        assert (item.students, item.mean_mark, item.share_correct) == pytest.approx(
            (500, own.mean(), own.mean() / own.max())
        )
        assert (item.item_rest_correlation, item.alpha_if_dropped) == pytest.approx(
            (np.corrcoef(own, rest.sum(axis=1))[0, 1], alpha(rest))
        )


def test_taking_the_items_in_blocks_changes_no_alpha(simulated, monkeypatch):
    def alphas():
        return [
            item.alpha_if_dropped for item in classical_statistics(in_booklets(simulated.responses)).items
        ]

    whole = alphas()
    monkeypatch.setattr("cdm_engine.statistics.classical.ITEMS_AT_ONCE", 4)
    assert alphas() == pytest.approx(whole, rel=1e-12)


def test_alpha_of_booklets_is_that_of_a_typical_one(simulated):
    each = [alpha(simulated.responses[:, np.arange(21) % 3 != missed]) for missed in range(3)]
    found = classical_statistics(in_booklets(simulated.responses))
    assert found.alpha == pytest.approx(np.mean(each), abs=0.005)


@pytest.mark.parametrize("marks", [[[1], [0]], [[1, 0], [0, 1]], [[1, np.nan], [np.nan, 0], [0, np.nan]]])
def test_alpha_is_none_without_two_items_whose_total_varies(marks):
    found = classical_statistics(marks)
    assert found.alpha is None
    assert all(item.alpha_if_dropped is None and item.reason for item in found.items)
