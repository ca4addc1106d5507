"""Real exams against values from the R package GDINA."""

import json

import numpy as np
import pytest

import cdm_engine
from cdm_engine import statistics as stats


@pytest.fixture(scope="module")
def ecpe(real):
    exam = real("ecpe")
    exam.expected = exam.reference["gdina"]
    exam.covariance = stats.covariance(exam.patterns, exam.fit, "items")
    exam.tests = stats.wald_tests(exam.fit, exam.covariance)
    return exam


def test_standard_errors_match(ecpe):
    found = {(p.item, p.held): p.standard_error for p in stats.item_probabilities(ecpe.fit, ecpe.covariance)}
    expected = {
        (item, held): se for item, own in ecpe.expected["success_se"].items() for held, se in own.items()
    }
    assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("field", "key", "error"), [("statistic", "wald_statistic", 0.02), ("p_value", "wald_p", 1e-3)]
)
def test_wald_tests_match(ecpe, field, key, error):
    expected = {(item, model): x for item, own in ecpe.expected[key].items() for model, x in own.items()}
    assert {(t.item, t.model): getattr(t, field) for t in ecpe.tests} == pytest.approx(expected, abs=error)


def test_selected_models_and_their_mixed_fit_match(ecpe):
    chosen = stats.select_models(ecpe.patterns.items, ecpe.tests)
    assert chosen == ecpe.expected["wald_selected"]
    mixed = cdm_engine.fit(ecpe.patterns, ecpe.fit.qmatrix, chosen)
    assert mixed.deviance == pytest.approx(ecpe.reference["models"]["mixed"]["deviance"], abs=0.01)
    assert mixed.n_parameters == 72


def test_preferring_dina_and_dino_changes_the_one_item_that_accepts_either(ecpe):
    chosen = stats.select_models(ecpe.patterns.items, ecpe.tests, prefer_simplest=True)
    assert chosen == ecpe.expected["wald_selected"] | {"E17": "DINO"}


def test_absolute_fit_matches(ecpe):
    m2 = stats.M2Test(ecpe.margins)(ecpe.fit)
    assert (m2.statistic, m2.df) == (pytest.approx(ecpe.expected["m2"], abs=0.01), ecpe.expected["m2_df"])
    assert m2.rmsea == pytest.approx(ecpe.expected["rmsea2"], abs=1e-5)
    assert stats.pair_residuals(ecpe.margins, ecpe.fit).srmsr == pytest.approx(
        ecpe.expected["srmsr"], abs=1e-5
    )


def test_reliability_and_accuracy_match(ecpe):
    found = stats.reliability(ecpe.patterns, ecpe.fit)
    assert stats.classical_statistics(ecpe.responses, items=ecpe.fit.items).alpha == pytest.approx(
        ecpe.reference["cronbach_alpha"], abs=1e-6
    )
    assert found.state_accuracy == pytest.approx(ecpe.expected["state_accuracy"], abs=1e-4)
    for field in ("accuracy", "reliability"):
        values = {each.attribute: getattr(each, field) for each in found.attributes}
        assert values == pytest.approx(ecpe.expected[f"attribute_{field}"], abs=1e-4)


def test_suggested_qmatrix_matches(ecpe):
    attributes = ecpe.fit.qmatrix.attributes
    found = {
        each.item: "".join(str(int(name in each.suggested)) for name in attributes)
        for each in stats.suggest_qmatrix(ecpe.patterns, ecpe.fit, ecpe.margins)
    }
    assert found == ecpe.expected["pvaf_suggested_q"]


def test_pairs_that_no_booklet_holds_have_a_reason_and_the_rest_a_result(real):
    timss = real("timss2011-booklets")
    pairs = stats.pair_residuals(timss.margins, timss.fit)
    unseen = pairs.students == 0
    assert 0.5 < unseen.mean() < 0.9
    assert {each.code for each in pairs.reason[unseen]} == {"statistics.unseen_pair"}
    assert np.array_equal(np.isnan(pairs.z), unseen)
    visible = 2 * 174 + 3  # a mean and a loading per item, and the correlations of three attributes
    assert stats.M2Test(timss.margins)(timss.fit).df == 174 + (~unseen).sum() - visible


def test_a_singular_covariance_gives_each_number_or_its_reason(real):
    exam = real("fractions")  # 445 parameters from 367 different rows of answers
    covariance = stats.covariance(exam.patterns, exam.fit)
    errors = [(each.standard_error, each.reason) for each in stats.item_probabilities(exam.fit, covariance)]
    tests = [(each.p_value, each.reason) for each in stats.wald_tests(exam.fit, covariance)]
    for results in (errors, tests):
        assert all(
            reason if value is None else np.isfinite(value) and not reason for value, reason in results
        )
    assert 0.2 < np.mean([value is None for value, _ in errors]) < 0.8


def test_true_models_of_the_full_reading_cohort_are_not_rejected_and_no_other_is_chosen(shared_data, analyse):
    stated = json.loads((shared_data / "reading-sim" / "truth.json").read_text())
    truth, models = (
        cdm_engine.Truth.from_dict(stated),
        {item["item"]: item["model"] for item in stated["items"]},
    )
    exam = analyse(cdm_engine.simulate(truth, 361_967, 2020).responses, truth.qmatrix, starts=5)
    tests = stats.wald_tests(exam.fit, stats.covariance(exam.patterns, exam.fit))
    assert [t.item for t in tests if t.model == models[t.item] and t.p_value > 0.05] == [
        "item11",
        "item13",
        "item14",
    ]
    chosen = stats.select_models(truth.qmatrix.items, tests)
    assert all(model in (models[item], "GDINA") for item, model in chosen.items())
    assert chosen["item11"] == "LLM"
    assert stats.M2Test(exam.margins)(exam.fit).reason.parameters == {"margins": 210, "parameters": 229}
