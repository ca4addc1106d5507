"""Standard errors and Wald tests, against numerical derivatives and simulated truths."""

from dataclasses import replace

import numpy as np
import pytest

import cdm_engine
from cdm_engine import QMatrix, random_truth, simulate
from cdm_engine import statistics as stats
from cdm_engine.data.states import all_states, parse_states
from cdm_engine.findings import reason
from cdm_engine.statistics.findings import wald_findings
from tests.statistics.designs import in_booklets, mixed_truth

CHAIN = parse_states(["000", "100", "110", "111"])


def errors(exam, **options):
    covariance = stats.covariance(exam.patterns, exam.fit, **options)
    return np.array([each.standard_error for each in stats.item_probabilities(exam.fit, covariance)], float)


def wald(exam, **options):
    return stats.wald_tests(exam.fit, stats.covariance(exam.patterns, exam.fit, **options))


@pytest.mark.parametrize(
    ("is_weighted", "options"),
    [(False, {}), (True, {}), (False, {"model": "LLM"}), (False, {"structure": "higher-order"})],
)
def test_standard_errors_match_the_spread_of_estimates_over_cohorts_in_booklets(
    analyse, is_weighted, options
):
    truth = random_truth(mixed_truth(4)[0].qmatrix, model="LLM")
    weights = np.random.default_rng(0).lognormal(0, 0.8, 4000) if is_weighted else None
    exams = [
        analyse(in_booklets(simulate(truth, 4000, seed).responses), truth.qmatrix, weights, **options)
        for seed in range(20)
    ]
    estimates = [
        [p for item in truth.qmatrix.items for p in e.fit.probabilities(item).values()] for e in exams
    ]
    stated = errors(exams[0], sampling=stats.Sampling.of(exams[0].patterns, weights))
    assert np.nanmedian(np.std(estimates, axis=0, ddof=1) / stated) == pytest.approx(1, abs=0.13)


def test_copies_of_a_student_in_one_cluster_add_no_precision(simulated, analyse):
    once = analyse(simulated.responses[:2000], simulated.truth.qmatrix)
    thrice = analyse(np.tile(once.responses, (3, 1)), simulated.truth.qmatrix)
    clustered = stats.Sampling.of(thrice.patterns, clusters=np.tile(np.arange(2000), 3))
    assert errors(thrice) * np.sqrt(3) == pytest.approx(errors(once), rel=0.01)
    assert errors(thrice, sampling=clustered) == pytest.approx(errors(once), rel=0.01)


def test_an_item_that_everybody_got_right_leaves_the_other_tests_as_they_were(simulated, analyse):
    qmatrix, responses = simulated.truth.qmatrix, simulated.responses[:2000].copy()
    responses[:, -1] = 1
    without = wald(analyse(responses[:, :-1], qmatrix.select(qmatrix.items[:-1])))
    kept = wald(analyse(responses, qmatrix))[: len(without)]
    assert [test.p_value for test in kept] == pytest.approx([test.p_value for test in without], abs=0.01)


def test_two_clusters_test_one_restriction_and_no_more(simulated):
    tests = wald(simulated, sampling=stats.Sampling.of(simulated.patterns, clusters=np.arange(20_000) % 2))
    assert {test.df for test in tests} == {1, None}
    assert {test.reason for test in tests} == {None, reason("statistics.few_clusters", clusters=2)}


def test_true_models_pass_and_the_far_ones_fail(simulated):
    tests = wald(simulated)
    assert sum(test.p_value < 0.05 for test in tests if test.model == simulated.models[test.item]) <= 2
    assert all(
        t.p_value < 1e-6 for t in tests if t.model in ("DINA", "DINO") and t.model != simulated.models[t.item]
    )


def test_a_hierarchy_leaves_fewer_restrictions_and_a_reason_where_none(analyse):
    truth, models = mixed_truth(3, CHAIN)
    tests = wald(analyse(simulate(truth, 5000).responses, truth.qmatrix, states=CHAIN))
    assert {(t.df, t.reason is None) for t in tests if t.model == "DINA"} == {(1, True), (2, True)}
    assert all(t.reason.code == "statistics.same_as_gdina" for t in tests if t.model == "LLM")
    chosen = stats.select_models(truth.qmatrix.items, tests)
    assert sum(chosen[item] == model for item, model in models.items() if model in ("DINA", "DINO")) >= 5
    assert not list(wald_findings(tests, 0.05))


def test_an_empty_group_has_no_standard_error_and_costs_a_restriction(simulated):
    shares = simulated.fit.cohort_shares * ~(simulated.fit.states == [0, 1, 0]).all(axis=1) + 1e-30
    fit = replace(simulated.fit, cohort_shares=shares / shares.sum())
    covariance = stats.covariance(simulated.patterns, fit)
    undetermined = [each for each in stats.item_probabilities(fit, covariance) if each.reason]
    assert [(each.held, each.standard_error) for each in undetermined] == [("010", None)] * 5
    widest = undetermined[0].item
    assert [t.df for t in stats.wald_tests(fit, covariance) if t.item == widest][:2] == [5, 5]


def test_past_the_size_limit_every_item_keeps_gdina_and_a_finding_says_so(simulated, monkeypatch):
    monkeypatch.setattr("cdm_engine.inference.covariance.MAX_SCORES", 50)
    tests = wald(simulated)
    assert all(test.p_value is None and test.reason.parameters["most"] == 50 for test in tests)
    assert set(stats.select_models(simulated.patterns.items, tests).values()) == {"GDINA"}
    assert len(next(wald_findings(tests, 0.05)).parameters["items"]) == 15
    assert np.isnan(errors(simulated)).all()


def test_a_model_that_only_the_wider_variance_lets_pass_is_not_chosen():
    tests = [stats.WaldTest("a", "ACDM", 1, 1, 0.9, 0.001), stats.WaldTest("a", "LLM", 2, 1, 0.2, 0.1)]
    assert stats.select_models(["a"], tests) == {"a": "LLM"}
    assert stats.select_models(["a"], tests[:1]) == {"a": "GDINA"}


def test_labels_swapped_within_a_stratum_are_put_back(analyse):
    truth = random_truth(QMatrix.of([[1, 0]] * 4 + [[1, 1]] * 5), model="ACDM")  # A2 never without A1
    exam = analyse(simulate(truth, 20_000).responses, truth.qmatrix, monotone=True)
    right = replace(exam.fit, monotone=False)
    assert np.array_equal(right.states, all_states(2))
    for order in ([1, 0, 2, 3], [0, 1, 3, 2], [2, 3, 0, 1], [3, 2, 0, 1]):
        swapped = replace(right, success=right.success[:, order], cohort_shares=right.cohort_shares[:, order])
        assert np.array_equal(stats.oriented(swapped).success, right.success)
        assert stats.oriented(swapped).mastery == pytest.approx(right.mastery)


def test_misuse_is_refused_in_words(simulated):
    with pytest.raises(ValueError, match="G-DINA"):
        stats.wald_tests(replace(simulated.fit, models=("DINA",) * 21), stats.Covariance())
    with pytest.raises(ValueError, match="Pool the responses"):
        stats.covariance(
            cdm_engine.pool(simulated.patterns, items=simulated.patterns.items[::-1]), simulated.fit
        )
