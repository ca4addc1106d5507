from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import brentq, minimize
from scipy.stats import binom

from cdm_engine import fit, pool, random_truth, simulate
from cdm_engine.intervals import mastery_intervals


def intervals_of(truth, students, model="GDINA", **options):
    patterns = pool(simulate(truth, students).responses)
    fitted = fit(patterns, truth.qmatrix, model, monotone=True)
    return fitted, mastery_intervals(patterns, fitted, **options)


def test_with_certain_diagnoses_it_is_the_binomial_likelihood_interval():
    fitted, (low, high, converged) = intervals_of(random_truth(np.ones((40, 1))), 500)
    masters = round(fitted.mastery[0] * 500)

    def excess(share):
        return 2 * (binom.logpmf(masters, 500, masters / 500) - binom.logpmf(masters, 500, share)) - 3.8415

    exact = brentq(excess, 0.01, masters / 500), brentq(excess, masters / 500, 0.99)
    assert converged.all()
    assert (low[0], high[0]) == pytest.approx(exact, abs=0.0005)


def test_design_effect_of_four_doubles_the_width():
    truth = random_truth(np.vstack([np.eye(2)] * 5))
    (_, plain), (_, clustered) = (intervals_of(truth, 5000, design_effects=effect) for effect in (1, [4, 1]))
    assert (clustered.high - clustered.low) / (plain.high - plain.low) == pytest.approx([2, 1], abs=0.03)


def test_where_the_likelihood_is_flat_it_spans_every_possible_value():
    truth = random_truth([[1, 0]] * 6 + [[1, 1]] * 6, model="DINA")
    truth = replace(truth, shares=np.array([0.35, 0.05, 0.3, 0.3]))
    _, (low, high, converged) = intervals_of(truth, 50_000, "DINA")
    assert converged.all()
    assert high[0] - low[0] < 0.02
    assert (low[1], high[1]) == pytest.approx((0.3, 0.7), abs=0.015)  # A2 is unseen in the 40% without A1


def test_a_wide_interval_ends_at_the_limit_for_two_degrees_of_freedom():
    truth = replace(
        random_truth(np.ones((6, 1))), shares=np.array([0.5, 0.5]), success=np.tile([0.35, 0.65], (6, 1))
    )
    fitted, (low, high, _) = intervals_of(truth, 5000)
    rows, counts = np.unique(simulate(truth, 5000).responses, axis=0, return_counts=True)

    def deviance(success, share):
        given = np.where(rows[:, :, None], success.reshape(6, 2), 1 - success.reshape(6, 2)).prod(axis=1)
        return -2 * counts @ np.log(given @ [1 - share, share])

    for end in (*low, *high):
        profile = minimize(deviance, fitted.success.ravel(), (end,), bounds=[(0.01, 0.99)] * 12).fun
        assert profile - fitted.deviance == pytest.approx(5.99, abs=0.1)
