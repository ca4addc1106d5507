import json
from dataclasses import replace

import numpy as np
import pytest
from cdm_engine.pathways.resampling import resample_shares

from cdm_engine import QMatrix, Truth, fit, pool, simulate
from cdm_engine.design import check_design
from cdm_engine.pathways import (
    ScoreSpread,
    Stability,
    pathway_scale,
    score_spread,
    split_half,
    stability,
    trace,
)
from cdm_engine.states import all_states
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


def test_resampled_shares_vary_as_much_as_those_of_new_cohorts():
    truth = two_attributes([0.3, 0.25, 0.15, 0.3], gap=0.45)
    cohorts = [analysed(truth, 3000, seed) for seed in range(60)]
    actual = np.std([each.shares[1] - each.shares[2] for _, each, _ in cohorts], ddof=1)
    _, draws = resample_shares(*cohorts[0][:2], np.ones(4, dtype=bool), 500, 3000, seed=0)
    assert np.std(draws[:, 1] - draws[:, 2]) == pytest.approx(actual, rel=0.25)
    assert actual > 2 * np.sqrt(0.4 / 3000)  # what counting known states would give


def test_a_clear_lead_is_well_supported_unless_the_effective_sample_is_small():
    patterns, fitted, network = analysed(two_attributes([0.3, 0.25, 0.15, 0.3]), 4000)
    stable = stability(patterns, fitted, network)
    assert stable.step_support(network.dominant_path).tolist() == [1, 1]
    assert stable.path_support(network.runner_up) == 0
    doubtful = stability(patterns, fitted, network, Sampling(patterns.weights * 80))  # as precise as 50
    assert 0.1 < doubtful.path_support(network.runner_up) < 0.5


def test_copies_of_a_student_in_one_school_add_no_support_and_stay_in_one_half():
    truth = two_attributes([0.3, 0.25, 0.15, 0.3])
    once, fitted, network = analysed(truth, 300)
    copies = pool(np.tile(simulate(truth, 300).responses, (20, 1)), items=truth.qmatrix.items)
    schools = Sampling.of(copies, clusters=np.tile(np.arange(300), 20))
    alone, clustered, naive = (
        stability(patterns, fitted, network, sampling).path_support(network.dominant_path)
        for patterns, sampling in ((once, None), (copies, schools), (copies, None))
    )
    assert clustered == pytest.approx(alone, abs=0.02)
    assert naive > alone + 0.1
    assert [half.n_students for half in split_half(copies, fitted, schools)] == [3000, 3000]


def test_items_that_everybody_answers_alike_do_not_widen_the_resamples():
    truth = two_attributes([0.3, 0.25, 0.15, 0.3])
    padded = Truth(
        QMatrix.of(np.vstack([truth.qmatrix.entries, [[1, 1]]]).astype(int)),
        truth.states,
        truth.shares,
        np.vstack([truth.success, np.ones(4)]),
    )
    plain, with_constant = (
        resample_shares(*analysed(each, 2000)[:2], np.ones(4, dtype=bool), 200, 2000, 0)[1].std(axis=0)
        for each in (truth, padded)
    )
    assert with_constant == pytest.approx(plain, rel=0.02)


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


def test_steps_that_rest_on_a2_of_the_reading_exam_never_look_well_supported(shared_data):
    truth = Truth.from_dict(json.loads((shared_data / "reading-sim/truth.json").read_text()))
    patterns = pool(simulate(truth, 5000).responses, items=truth.qmatrix.items)
    start = fit(patterns, truth.qmatrix, states=truth.states, max_steps=2, starts=1)
    exact = replace(start, success=truth.success, cohort_shares=truth.shares[None])
    network = trace(exact.states, exact.shares)
    stable = stability(patterns, exact, network, Sampling(patterns.weights / 20_000))
    assert stable.doubts(network.dominant_path) == {1: "A2", 2: "A2"}
    assert stable.step_support(network.dominant_path).tolist() == [1, 0.5, 0.5, 1, 1, 1, 1]
    assert stable.path_support(network.dominant_path) == 0.5


def test_an_unsettled_attribute_is_in_doubt_even_where_the_path_gains_it_last():
    design = check_design(QMatrix.of(np.tile([[1, 0, 0], [1, 1, 0], [0, 0, 1]], (3, 1))))
    network = trace(all_states(3), [30, 40, 0, 0, 0, 10, 0, 20])  # those in 001 may really be in 011
    stable = Stability(network, design, network.dominant_path[None], unsettled={"A2"})
    assert stable.step_support(network.dominant_path).tolist() == [1, 0.5, 0.5]  # the last two may swap
    assert stable.path_support(network.dominant_path) == 0.5


def test_ability_rises_along_a_pathway_on_its_own_scale():
    patterns, fitted, network = analysed(two_attributes([0.3, 0.25, 0.15, 0.3]), 4000)
    scale, students = pathway_scale(patterns, fitted, network.runner_up), network.students[network.runner_up]
    assert scale.irt.n_students == pytest.approx(students.sum(), abs=2)
    assert (np.diff(scale.theta) > 0.3).all()
    assert np.average(scale.theta, weights=students) == pytest.approx(0, abs=0.02)


def test_score_spread_counts_the_states_behind_each_score():
    spreads = score_spread(np.array([3, 5, 3, 3]), np.array([0, 1, 2, 2]), np.array([2.0, 7, 1, 5]))
    assert spreads == [ScoreSpread(3, 8, 2, 1.6, 2, 0.75), ScoreSpread(5, 7, 1, 1, 1, 1)]


@pytest.mark.parametrize(
    ("students", "doubted"),
    [
        ({"000": 5, "001": 20, "011": 50, "111": 20}, {1, 2}),
        ({"000": 30, "001": 20, "011": 50, "111": 20}, {0, 1, 2}),  # those in 000 may really be in 010
        ({"000": 5, "100": 20, "110": 50, "111": 20}, set()),  # with A1 held, the items show A2
    ],
)
def test_doubt_covers_the_steps_that_a_misjudged_attribute_could_swap(students, doubted):
    design = check_design(QMatrix.of(np.tile([[1, 0, 0], [1, 1, 0], [0, 0, 1]], (3, 1))))
    network = trace(all_states(3), [students.get(f"{state:03b}", 0) for state in range(8)])
    assert set(Stability(network, design, np.empty((0, 4))).doubts(network.dominant_path)) == doubted
