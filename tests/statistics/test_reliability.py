"""Reliability against a second sitting."""

from importlib import import_module

import numpy as np
import pytest
from scipy.stats import multivariate_normal, norm

from cdm_engine import classify, pool, simulate
from cdm_engine import statistics as stats
from cdm_engine.evidence.correlations import tetrachoric
from cdm_engine.statistics.findings import reliability_findings


def test_accuracy_and_consistency_predict_the_truth_and_a_second_sitting(simulated):
    truth, found = simulated.truth, stats.reliability(simulated.patterns, simulated.fit)
    first, state = simulate(truth, 40_000, 5)
    second = np.random.default_rng(0).random(first.shape) < truth.success.T[state]
    one, two = (truth.states[classify(each, simulated.fit).state] for each in (first, second))
    right, same = one == truth.states[state], one == two
    assert found.state_accuracy == pytest.approx(right.all(axis=1).mean(), abs=0.01)
    assert found.state_consistency == pytest.approx(same.all(axis=1).mean(), abs=0.01)
    assert [each.accuracy for each in found.attributes] == pytest.approx(right.mean(axis=0), abs=0.005)
    assert [each.consistency for each in found.attributes] == pytest.approx(same.mean(axis=0), abs=0.005)


def test_past_the_limit_only_the_consistency_of_states_is_given_up(simulated, monkeypatch):
    monkeypatch.setattr("cdm_engine.kernel.averaging.POSTERIOR_CELLS", 1000)  # the rows come in many pieces
    whole = stats.reliability(simulated.patterns, simulated.fit)
    for module in ("classification", "statistics.reliability"):
        monkeypatch.setattr(import_module(f"cdm_engine.{module}"), "MAX_TABLE_CELLS", 10)
    limited = stats.reliability(simulated.patterns, simulated.fit)
    assert (limited.state_consistency, limited.attributes) == (None, whole.attributes)
    assert limited.reason.parameters == {"most": 10}


@pytest.mark.parametrize(("share", "correlation"), [(0.5, 0.3), (0.7, 0.9), (0.8, 0.0), (0.1, -0.6)])
def test_tetrachoric_recovers_a_normal_correlation(share, correlation):
    both = multivariate_normal(cov=[[1, correlation], [correlation, 1]]).cdf(norm.ppf([share, 0.7]))
    assert tetrachoric(share, 0.7, both) == pytest.approx(correlation, abs=1e-3)


def test_an_attribute_that_its_items_hardly_measure_is_reported(simulated, analyse):
    exam = analyse(simulated.responses, simulated.truth.qmatrix)
    assert not list(reliability_findings(0.8, stats.reliability(exam.patterns, exam.fit).attributes))
    only_first = np.where(~simulated.truth.qmatrix.entries[:, 2], simulated.responses, np.nan)
    found = stats.reliability(pool(only_first), exam.fit)
    assert [each.subject for each in reliability_findings(0.5, found.attributes)] == ["reliability", "A3"]
