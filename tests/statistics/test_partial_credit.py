"""The statistics on exams with marks, against known truths."""

from dataclasses import replace
from statistics import mode

import numpy as np
import pytest

from cdm_engine import QMatrix, fit, random_truth, simulate
from cdm_engine import statistics as stats
from cdm_engine.design import check_design, drop_thin_attributes
from tests.statistics.designs import flipped, in_booklets, in_schools, mixed_truth

TRUTH, MODELS = mixed_truth(3, steps=[1, 2, 3, 2] * 5 + [2])


def by_step(*rows):
    """A Q-matrix from each item's rows, such as "100 010"."""
    steps = [(f"item{n}", h, row) for n, item in enumerate(rows, 1) for h, row in enumerate(item.split(), 1)]
    items, numbers, labels = zip(*steps, strict=True)
    return QMatrix.of_steps(
        items, numbers, ("A1", "A2", "A3"), np.array([list(row) for row in labels]) == "1"
    )


@pytest.fixture(scope="module")
def exam(analyse):
    return analyse(simulate(TRUTH, 20_000).responses, TRUTH.qmatrix)


@pytest.mark.parametrize("case", ["plain", "booklets", "schools"])
def test_m2_of_a_true_model_averages_its_degrees_of_freedom(analyse, case):
    ratios = []
    for seed in range(4):
        marks, weights, schools = simulate(TRUTH, 4000, seed).responses, None, None
        if case == "schools":
            marks, weights, schools = in_schools(TRUTH, 800, 5, seed)
        found = analyse(in_booklets(marks) if case == "booklets" else marks, TRUTH.qmatrix, weights)
        margins = stats.Margins.of(found.patterns, stats.Sampling.of(found.patterns, weights, schools))
        result = stats.M2Test(margins)(found.fit)
        ratios.append(result.statistic / result.df)
    assert np.mean(ratios) == pytest.approx(1, abs=0.085)  # three standard errors


def test_m2_on_two_items_is_pearsons_chi_square(analyse):
    truth = random_truth([[1], [1]], steps=[5, 6], seed=3)
    found = analyse(
        simulate(replace(truth, success=truth.success**0.3), 20_000).responses, truth.qmatrix, starts=3
    )
    first, second = np.split(found.fit.item_steps.per_category(found.fit.success), [6])
    expected = 20_000 * (first * found.fit.shares) @ second.T
    observed = np.histogram2d(*found.responses.T, bins=[np.arange(7), np.arange(8)])[0]
    pearson = ((observed - expected) ** 2 / expected).sum()
    assert stats.M2Test(found.margins)(found.fit).statistic == pytest.approx(pearson, rel=0.01)


def test_a_wrong_model_is_rejected_and_a_true_one_leaves_residuals_of_the_size_of_chance(exam):
    wrong = fit(exam.patterns, TRUTH.qmatrix, "DINO", starts=1)
    assert stats.M2Test(exam.margins)(wrong).p_value < 1e-9
    pairs, items = (
        stats.pair_residuals(exam.margins, exam.fit),
        stats.item_fit(exam.patterns, exam.fit, exam.margins),
    )
    assert pairs.observed == pytest.approx(np.corrcoef(exam.responses.T)[pairs.first, pairs.second])
    assert pairs.srmsr < pairs.chance_srmsr < stats.pair_residuals(exam.margins, wrong).srmsr / 5
    assert 0.5 < items.rmsea[:6].mean() / items.chance_rmsea[:6].mean() < 1.2


def test_standard_errors_of_every_step_match_its_errors(analyse):
    z = []
    for seed in range(5):
        found = analyse(simulate(TRUTH, 10_000, seed).responses, TRUTH.qmatrix)
        true = replace(found.fit, success=TRUTH.success)
        z += [
            (
                each.step,
                (each.probability - true.probabilities(each.item, each.step)[each.held])
                / each.standard_error,
            )
            for each in stats.item_probabilities(found.fit, stats.covariance(found.patterns, found.fit))
            if each.step < 3 or "0" not in each.held
        ]
    steps, z = np.transpose(z)
    assert [z[steps == 1].std(), z[steps > 1].std()] == pytest.approx([1, 1], abs=0.12)


def test_wald_tests_choose_a_model_for_each_step(analyse):
    qmatrix = by_step(*["100", "010", "001"] * 4, "110 110", "100 011")
    truth = random_truth(qmatrix, model="DINA")
    truth.success[-3] = random_truth(qmatrix, model="DINO").success[-3]
    choices = []
    for seed in range(5):
        found = analyse(simulate(truth, 5000, seed).responses, qmatrix)
        tests = stats.wald_tests(found.fit, stats.covariance(found.patterns, found.fit))
        chosen = stats.select_models(qmatrix.items, tests)
        choices.append(tuple(chosen[item] for item in qmatrix.items[-3:]))
    assert mode(choices) == ("GDINA", ("DINA", "DINO"), ("GDINA", "DINA"))
    assert fit(found.patterns, qmatrix, chosen, starts=1).bic < found.fit.bic


def test_wald_statistics_of_true_models_are_not_deflated_in_a_small_sample(analyse):
    ratios = []
    for seed in range(10):
        found = analyse(simulate(TRUTH, 1000, seed).responses, TRUTH.qmatrix)
        tests = stats.wald_tests(found.fit, stats.covariance(found.patterns, found.fit))
        ratios += [test.statistic / test.df for test in tests if test.model == MODELS[test.item] and test.df]
    assert 0.75 < np.mean(ratios) < 1.2  # the outer product alone gives 0.6


def test_an_omitted_attribute_is_found_for_an_item_as_a_whole(exam, analyse):
    attribute = np.flatnonzero(TRUTH.qmatrix.entries[6])[-1]
    wrong = analyse(exam.responses, flipped(TRUTH.qmatrix, 6, attribute))
    found = stats.suggest_qmatrix(wrong.patterns, wrong.fit, wrong.margins)
    assert len(found) == 21
    assert [(each.item, each.step, each.added) for each in found if each.is_material] == [
        ("item7", None, [f"A{attribute + 1}"])
    ]


def test_a_wrong_row_is_found_for_its_step_alone(analyse):
    rows = ["100 010", "010 001", "001 100"] * 4
    marks = simulate(random_truth(by_step(*rows)), 10_000).responses
    wrong = analyse(marks, by_step("100 001", *rows[1:]))
    found = stats.suggest_qmatrix(wrong.patterns, wrong.fit, wrong.margins)
    changes = [(each.item, each.step, each.added, each.removed) for each in found if each.is_material]
    assert changes == [("item1", 2, ["A2"], ["A3"])]


def test_an_attribute_is_confounded_only_by_the_steps_that_lead_to_it():
    qmatrix = by_step(*["100 010"] * 3, "100 001")
    assert [each.never_without for each in check_design(qmatrix)] == [(), ("A1",), ("A1",)]
    assert list(drop_thin_attributes(qmatrix)[0].by_step) == ["item1", "item2", "item3"]
