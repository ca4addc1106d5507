"""Short programs on the engine's subjects. Earlier manuals showed them, so they must keep working."""

import numpy as np
import pytest

import cdm_engine
from cdm_engine import QMatrix, fit_2pl, fit_posterior, pool, random_truth, simulate, statistics
from cdm_engine.classification import state_means
from cdm_engine.design import check_design, convene, drop_thin_attributes, fleiss_kappa, kendall_w
from cdm_engine.hierarchy import Hierarchy, assess_hierarchy, consistency, train_on_noisy
from cdm_engine.learning import propose_qmatrix
from cdm_engine.linking import Calibration, link_cohorts, on_standard
from cdm_engine.pathways import progression, stability, trace
from cdm_engine.planning import Bank, Sitting, choose_items, forecast
from tests.shortcuts import brief_chains

QMATRIX = QMatrix.of(np.vstack([*[np.eye(3)] * 4, 1 - np.eye(3)]))
EARLIER, RESPONSES = (simulate(random_truth(QMATRIX), 600, seed).responses for seed in (1, 2))


@pytest.fixture(autouse=True)
def _with_brief_chains():
    with brief_chains():
        yield


def test_raters_who_agree_give_their_own_qmatrix():
    panel = convene({"first": QMATRIX, "second": QMATRIX})
    assert (kendall_w(panel.marks), fleiss_kappa(panel.marks)) == pytest.approx((1, 1))
    qmatrix, findings = drop_thin_attributes(panel.majority)
    assert not findings
    assert [each.attribute for each in check_design(qmatrix) if each.is_determined] == ["A1", "A2", "A3"]


def test_the_model_that_the_wald_tests_choose_fits():
    patterns = pool(RESPONSES, items=QMATRIX.items)
    fit = statistics.oriented(cdm_engine.fit(patterns, QMATRIX))
    tests = statistics.wald_tests(fit, statistics.covariance(patterns, fit))
    mixed = cdm_engine.fit(patterns, QMATRIX, statistics.select_models(QMATRIX.items, tests))

    margins = statistics.Margins.of(patterns)
    assert statistics.M2Test(margins)(mixed).p_value > 0.01
    assert statistics.pair_residuals(margins, mixed).srmsr < 0.05
    statistics.reliability(patterns, mixed)
    statistics.suggest_qmatrix(patterns, fit, margins)
    assert 0.5 < statistics.classical_statistics(RESPONSES, items=QMATRIX.items).alpha < 1


def test_the_dominant_path_gains_every_attribute_at_some_level():
    posterior = fit_posterior(RESPONSES, QMATRIX)
    fit = posterior.fit
    network = trace(fit.states, fit.shares * fit.n_students)  # or any states and counts
    assert [state.count("1") for state in network.labels(network.dominant_path)] == [0, 1, 2, 3]
    assert len(stability(RESPONSES, posterior, network).step_support(network.dominant_path)) == 3

    patterns = pool(RESPONSES, items=QMATRIX.items)
    _, mean_theta = state_means(patterns, posterior, fit_2pl(patterns).abilities(patterns).theta)
    assert len(progression(network, mean_theta, cuts=[-0.25, 0.55]).attribute_levels) == 3


def test_a_hierarchy_that_the_students_do_not_follow_is_not_supported():
    hierarchy = Hierarchy.from_edges(QMATRIX.attributes, [("A1", "A2"), ("A2", "A3")])
    fit = cdm_engine.fit(RESPONSES, QMATRIX, states=hierarchy.states, monotone=True)
    assert not assess_hierarchy(RESPONSES, fit, hierarchy).is_supported
    assert consistency(RESPONSES, QMATRIX, hierarchy).hci.shape == (600,)
    assert train_on_noisy(fit).probabilities(RESPONSES).shape == (600, 3)


def test_two_equal_years_are_linked_without_a_change():
    years = [pool(each, items=QMATRIX.items) for each in (EARLIER, RESPONSES)]
    before, after = (Calibration(year, fit_posterior(year, QMATRIX), fit_2pl(year)) for year in years)
    link = link_cohorts(before, after, {item: item for item in QMATRIX.items})  # {later name: earlier name}
    assert abs(link.attributes[0].estimate.change) < 0.1
    assert abs(link.scale.mean) < 0.2
    assert not link.anchors[0].has_drifted
    posterior = on_standard(before, after, link)
    assert cdm_engine.classify(RESPONSES, posterior).mastery.shape == (600, 3)


def test_a_paper_is_chosen_on_a_proposed_qmatrix(monkeypatch):
    monkeypatch.setattr("cdm_engine.planning.simulation.WORK", 1)
    qmatrix = propose_qmatrix(RESPONSES).qmatrix  # None without skills
    bank = Bank.of(fit_posterior(RESPONSES, qmatrix))
    assert min(forecast(bank.select(choose_items(bank, 12)), Sitting(students=500)).accuracy) > 0.7
