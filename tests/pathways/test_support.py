from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from cdm_engine import QMatrix, Truth, fit, fit_posterior, pool, simulate
from cdm_engine.data.states import all_states
from cdm_engine.pathways import (
    ScoreSpread,
    Stability,
    pathway_scale,
    score_spread,
    split_half,
    stability,
    trace,
)
from cdm_engine.statistics import Sampling


def two_attributes(shares, gap=0.6):
    qmatrix = QMatrix.of(np.tile(np.eye(2), (4, 1)))
    return Truth(
        qmatrix, all_states(2), np.array(shares), 0.5 + gap * (qmatrix.entries @ all_states(2).T - 0.5)
    )


def analysed(truth, students, seed=0):
    patterns = pool(simulate(truth, students, seed).responses, items=truth.qmatrix.items)
    fitted = fit(patterns, truth.qmatrix, monotone=True, starts=1)
    return patterns, fitted, trace(fitted.states, fitted.shares * students)


def stable_of(patterns, truth, **options):
    posterior = fit_posterior(patterns, truth.qmatrix, **options)
    return stability(patterns, posterior, trace(posterior.fit.states, posterior.shares))


def test_a_clear_lead_is_well_supported_unless_the_effective_sample_is_small():
    truth = two_attributes([0.3, 0.25, 0.15, 0.3])
    patterns, fitted, network = analysed(truth, 4000)
    stable = stability(patterns, fitted, network)
    assert stable.step_support(network.dominant_path).tolist() == [1, 1]
    assert stable.path_support(network.runner_up) == 0
    assert (stable.places.tolist(), stable.precedence.tolist()) == ([[2, 2], [1, 1]], [[0, 0], [1, 0]])
    doubtful = stable_of(patterns, truth, sampling=Sampling(patterns.weights * 80))  # as precise as 50
    assert 0.1 < doubtful.path_support(network.runner_up) < 0.5
    assert doubtful.places.tolist() == [[1, 2], [1, 2]]


def test_copies_of_a_student_in_one_school_add_no_support_and_stay_in_one_half():
    truth = two_attributes([0.3, 0.25, 0.15, 0.3])
    once, fitted, network = analysed(truth, 300)
    copies = pool(np.tile(simulate(truth, 300).responses, (20, 1)), items=truth.qmatrix.items)
    schools = Sampling.of(copies, clusters=np.tile(np.arange(300), 20))
    clustered, naive = (
        stable_of(copies, truth, sampling=each, draws=800).path_support(network.dominant_path)
        for each in (schools, None)
    )
    lead = abs(fitted.shares[1] - fitted.shares[2])
    spread = np.diff(fit_posterior(once, truth.qmatrix).share_draws[:, 1:3]).std()  # among 300 students
    assert clustered == pytest.approx(norm.cdf(lead / spread), abs=0.05)
    assert naive > clustered + 0.1
    assert [half.n_students for half in split_half(copies, fitted, schools)] == [3000, 3000]


def test_an_undetermined_attribute_leaves_the_order_and_puts_the_steps_of_its_range_in_doubt():
    network = trace(all_states(3), [30, 40, 0, 0, 0, 10, 0, 20])
    paths = np.array([[0, 1, 5, 7]] * 9 + [[0, 1, 3, 7]])  # A3, A1, A2; and once A3, A2, A1
    stable = Stability(network, ("A1", "A2", "A3"), np.array([True, False, True]), paths)
    assert stable.order.tolist() == [2, 0]
    assert stable.places.tolist() == [[2, 3], [2, 3], [1, 1]]
    assert stable.doubts(network.dominant_path) == {1: "A2", 2: "A2"}
    assert stable.step_support(network.dominant_path).tolist() == [1, 0.5, 0.5]
    assert stable.path_support(network.dominant_path) == 0.5


def test_halves_are_equal_refitted_and_different():
    patterns, fitted, _ = analysed(two_attributes([0.3, 0.25, 0.15, 0.3]), 4001)
    first, second = split_half(patterns, fitted)
    assert (first.n_students, second.n_students, first.converged, first.monotone) == (2000, 2001, True, True)
    assert (first.shares + second.shares) / 2 == pytest.approx(fitted.shares, abs=0.005)
    assert np.abs(first.shares - second.shares).max() > 0.002


def test_halves_owe_nothing_to_the_estimates_of_the_whole_cohort():
    patterns, fitted, _ = analysed(two_attributes([0.3, 0.25, 0.15, 0.3]), 500)
    other = replace(fitted, cohort_shares=fitted.cohort_shares[:, ::-1])
    assert np.array_equal(split_half(patterns, fitted)[0].shares, split_half(patterns, other)[0].shares)


def test_an_item_that_one_student_answered_does_not_stop_the_halves():
    truth = two_attributes([0.25] * 4)
    responses = simulate(truth, 500).responses.astype(float)
    responses[1:, 0] = np.nan
    halves = split_half(responses, fit(responses, truth.qmatrix, starts=1))
    assert sorted(len(half.qmatrix.items) for half in halves) == [7, 8]


def test_ability_rises_along_a_pathway_on_its_own_scale():
    patterns, fitted, network = analysed(two_attributes([0.3, 0.25, 0.15, 0.3]), 4000)
    scale, students = pathway_scale(patterns, fitted, network.runner_up), network.students[network.runner_up]
    assert scale.irt.n_students == pytest.approx(students.sum(), abs=2)
    assert (np.diff(scale.theta) > 0.3).all()
    assert np.average(scale.theta, weights=students) == pytest.approx(0, abs=0.02)


def test_score_spread_counts_the_states_behind_each_score():
    spreads = score_spread(np.array([3, 5, 3, 3]), np.array([0, 1, 2, 2]), np.array([2.0, 7, 1, 5]))
    assert spreads == [ScoreSpread(3, 8, 2, 1.6, 2, 0.75), ScoreSpread(5, 7, 1, 1, 1, 1)]
