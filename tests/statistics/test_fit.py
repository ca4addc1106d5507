"""M2, residuals and Q-matrix validation, on cohorts whose truth is known."""

import numpy as np
import pytest

from cdm_engine import QMatrix, random_truth, simulate
from cdm_engine import statistics as stats
from cdm_engine.data.states import parse_states
from cdm_engine.statistics import findings, m2, validation
from tests.statistics.designs import flipped, in_booklets, in_schools, mixed_truth

CHAIN = parse_states(["0000", "1000", "1100", "1110", "1111"])


def suggest(exam):
    return stats.suggest_qmatrix(exam.patterns, exam.fit, exam.margins)


def all_findings(exam):
    pairs, items = stats.pair_residuals(exam.margins, exam.fit), exam.patterns.items
    found = [
        *findings.model_findings(stats.M2Test(exam.margins)(exam.fit), pairs),
        *findings.pair_findings(items, pairs),
        *findings.item_findings(items, stats.item_fit(exam.patterns, exam.fit, exam.margins)),
    ]
    return {each.subject: each for each in found if each.severity == "warning"}


@pytest.mark.parametrize("case", ["plain", "booklets", "weights", "hierarchy", "higher-order", "LLM"])
def test_m2_of_a_true_model_averages_its_degrees_of_freedom(analyse, case):
    options = {
        "hierarchy": {"states": CHAIN},
        "higher-order": {"structure": case},
        "LLM": {"model": case},
    }.get(case, {})
    truth = random_truth(mixed_truth(4)[0].qmatrix, options.get("states"), "LLM")
    weights = np.random.default_rng(0).lognormal(0, 0.8, 3000) if case == "weights" else None
    ratios = []
    for seed in range(10):
        responses = simulate(truth, 3000, seed).responses
        exam = analyse(
            in_booklets(responses) if case == "booklets" else responses, truth.qmatrix, weights, **options
        )
        result = stats.M2Test(exam.margins)(exam.fit)
        ratios.append(result.statistic / result.df)
    assert np.mean(ratios) == pytest.approx(1, abs=0.1)  # three standard errors


def test_in_a_sample_of_schools_a_true_model_fits_and_a_wrong_one_does_not(analyse):
    truth, ratios, flagged = mixed_truth(3)[0], [], []
    for seed in range(10):
        responses, weights, schools = in_schools(truth, 300, 10, seed)
        exam = analyse(responses, truth.qmatrix, weights)
        margins = stats.Margins.of(exam.patterns, stats.Sampling.of(exam.patterns, weights, schools))
        results = [stats.M2Test(each)(exam.fit) for each in (margins, exam.margins)]
        ratios.append([result.statistic / result.df for result in results])
        flagged.append(
            [stats.pair_residuals(m, exam.fit).is_significant.any() for m in (margins, exam.margins)]
        )
    clustered, naive = np.mean(ratios, axis=0)
    assert clustered == pytest.approx(1, abs=0.12)  # three standard errors
    assert naive > 3
    assert np.sum(flagged, axis=0)[0] <= 1 < np.sum(flagged, axis=0)[1]
    wrong = analyse(responses, truth.qmatrix, weights, model="DINO").fit
    assert stats.M2Test(margins)(wrong).p_value < 1e-6


def test_parameters_that_the_margins_cannot_see_cost_no_degree_of_freedom(analyse):
    truth = random_truth(QMatrix.of([[1, 0]] * 4 + [[1, 1]] * 5), model="DINA")
    exam = analyse(simulate(truth, 2000).responses, truth.qmatrix, model="DINA")
    visible = 9 + 9 + 1  # a mean and a loading per item, and the correlation of two binary factors
    assert (exam.fit.n_parameters, stats.M2Test(exam.margins)(exam.fit).df) == (21, 45 - visible)


@pytest.mark.parametrize(
    ("limit", "code"),
    [
        ("MAX_MARGINS", "too_many_margins"),
        ("MAX_CELLS", "too_many_states"),
        ("MAX_OVERLAP_WORK", "too_many_forms"),
    ],
)
def test_m2_past_a_limit_gives_the_reason(simulated, monkeypatch, limit, code):
    monkeypatch.setattr(m2, limit, 100)
    result = stats.M2Test(simulated.margins)(simulated.fit)
    assert result.statistic is None
    assert result.reason.code == f"statistics.{code}"


def test_a_true_model_raises_no_warning_even_in_a_small_sample(simulated, analyse):
    assert not all_findings(simulated)
    small = analyse(simulated.responses[:200], simulated.truth.qmatrix)
    assert stats.pair_residuals(small.margins, small.fit).srmsr > 0.045
    assert not all_findings(small)


def test_a_wrong_model_is_reported(simulated, analyse):
    exam = analyse(simulated.responses, QMatrix.of(np.ones((21, 1), int)))
    assert all_findings(exam)["model fit"].code == "fit.poor"


def test_two_items_that_share_an_answer_stand_out(simulated, analyse):
    responses = simulated.responses.copy()
    responses[::3, 12] = responses[::3, 18]
    found = all_findings(analyse(responses, simulated.truth.qmatrix))["item pairs"]
    worst = found.parameters["pairs"][0].parameters
    assert (worst["first"], worst["second"], worst["residual"] > 0) == ("item13", "item19", True)


def test_an_item_that_everybody_got_right_has_reasons_and_breaks_nothing(simulated, analyse):
    responses = simulated.responses[:1000].copy()
    responses[:, 8] = 1
    exam = analyse(responses, simulated.truth.qmatrix)
    pairs = stats.pair_residuals(exam.margins, exam.fit)
    assert np.array_equal(np.isnan(pairs.observed), (pairs.first == 8) | (pairs.second == 8))
    assert np.isfinite(pairs.srmsr)
    without = analyse(
        np.delete(responses, 8, axis=1), QMatrix.of(np.delete(exam.fit.qmatrix.entries, 8, axis=0))
    )
    kept, dropped = (stats.M2Test(each.margins)(each.fit) for each in (exam, without))
    assert (kept.statistic, kept.df) == (pytest.approx(dropped.statistic, abs=0.1), dropped.df)
    assert (suggest(exam)[8].stated_pvaf, suggest(exam)[8].is_changed) == (None, False)
    assert stats.classical_statistics(responses).items[8].reason.code == "statistics.constant_item"


def test_an_omitted_attribute_is_found_and_named(simulated, analyse):
    attribute = np.flatnonzero(simulated.truth.qmatrix.entries[6])[-1]
    exam = analyse(in_booklets(simulated.responses), flipped(simulated.truth.qmatrix, 6, attribute))
    assert [(each.item, each.added) for each in suggest(exam) if each.is_changed and each.is_material] == [
        ("item7", [f"A{attribute + 1}"])
    ]
    assert all_findings(exam)["item fit"].parameters["items"][0].parameters["item"] == "item7"


def test_a_needless_attribute_is_found(simulated, analyse):
    suggestion = suggest(analyse(simulated.responses, flipped(simulated.truth.qmatrix, 0, 2)))[0]
    assert (suggestion.removed, suggestion.added, suggestion.is_material) == (["A3"], [], False)


def test_the_stepwise_search_for_many_attributes_finds_the_same_rows(simulated, monkeypatch):
    exhaustive = suggest(simulated)
    monkeypatch.setattr(validation, "EXHAUSTIVE", 0)
    assert suggest(simulated) == exhaustive


def test_under_a_hierarchy_listed_prerequisites_stay_and_an_error_is_found(analyse):
    truth = random_truth(QMatrix.of(np.tile(CHAIN[1:], (4, 1)).astype(int)), CHAIN, "DINA")
    exam = analyse(simulate(truth, 5000).responses, flipped(truth.qmatrix, 2, 2), states=CHAIN)
    assert [(s.item, s.added, s.removed) for s in suggest(exam) if s.is_changed] == [("item3", ["A3"], [])]
