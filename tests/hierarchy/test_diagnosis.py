import numpy as np
import pytest

from cdm_engine import BANDS, QMatrix, Truth, bands, pool, posteriors, simulate
from cdm_engine.hierarchy import (
    consistency,
    predicted_hci,
    predicted_misfit_rates,
    train_on_expected,
    train_on_noisy,
)


def answers(*rows):
    return np.array([[np.nan if mark == "." else int(mark) for mark in row] for row in rows])


@pytest.fixture(scope="module")
def truth(algebra, algebra_form):
    success = np.where(algebra.expected_responses().T, 0.9, 0.15)
    return Truth(algebra_form, algebra.states, np.full(58, 1 / 58), success)


@pytest.fixture(scope="module")
def noisy(truth):
    return train_on_noisy(truth)


def test_hci_of_the_worked_examples(algebra, algebra_form):
    rows = answers("100111000", "111001000", "101000000", "001000000", "100000000", "100000000")
    result = consistency(rows, algebra_form, algebra)
    assert result.hci == pytest.approx([1, 1 / 3, 0, -1, np.nan, np.nan], nan_ok=True)
    assert (result.mean, result.students_without) == (pytest.approx(1 / 12), 2)


def test_a_missing_answer_is_in_no_comparison(algebra, algebra_form):
    result = consistency(answers("1.1000000", "..1000000", "........."), algebra_form, algebra)
    assert result.hci == pytest.approx([1, np.nan, np.nan], nan_ok=True)


def test_hci_adds_the_prerequisites_that_a_row_omits(algebra):
    assert consistency(answers("111001000"), QMatrix.of(np.eye(9)), algebra).hci == pytest.approx([1 / 3])


def test_misfits_are_traced_to_item_pairs_by_weight(algebra, algebra_form):
    result = consistency(pool(answers("101000000", "010000000"), weights=[3, 1]), algebra_form, algebra)
    assert np.transpose(result.worst_pairs(5)).tolist() == [[2, 1], [1, 0]]
    assert result.pair_misfits[result.worst_pairs(5)].tolist() == [1.5, 0.5]


def test_the_true_model_predicts_the_hci_and_the_misfit_rates(algebra, truth):
    responses = simulate(truth, 40_000, seed=5).responses.astype(float)
    responses[::2, :4] = np.nan
    observed = consistency(responses, truth.qmatrix, algebra)
    assert predicted_hci(truth, algebra, observed.patterns) == pytest.approx(observed.mean, abs=0.01)
    pairs = observed.worst_pairs(10)
    rates = observed.pair_misfits[pairs] / observed.pair_comparisons[pairs]
    assert rates == pytest.approx(predicted_misfit_rates(truth, algebra)[pairs], abs=0.02)


def test_both_networks_give_the_published_diagnosis(algebra, algebra_form, noisy):
    for network in (train_on_expected(algebra, algebra_form), noisy):
        found = [BANDS[band] for band in bands(network.probabilities(answers("100111000"))[0])]
        assert found == ["mastery" if bit == "1" else "non-mastery" for bit in "100111000"]


def test_noisy_training_nears_the_posterior_and_beats_expected_patterns(algebra, truth, noisy):
    drawn = simulate(truth, 10_000, seed=9)
    patterns = pool(drawn.responses)
    exact = np.vstack([rows for _, rows in posteriors(patterns, truth.success, truth.shares)])
    posterior, from_noisy, from_expected = (
        ((probabilities - truth.states[drawn.state]) ** 2).mean()
        for probabilities in (
            exact[patterns.index] @ truth.states,
            noisy.probabilities(drawn.responses),
            train_on_expected(algebra, truth.qmatrix).probabilities(drawn.responses),
        )
    )
    assert from_noisy < 1.03 * posterior
    assert from_expected > 1.2 * from_noisy


def test_a_missing_answer_counts_as_neither_right_nor_wrong(noisy):
    wrong, missing, right = noisy.probabilities(answers("110000000", "11.000000", "111000000"))[:, 2]
    assert wrong + 0.1 < missing < right - 0.1


def test_the_seed_alone_decides_the_weights(algebra, algebra_form):
    first, again, other = (train_on_expected(algebra, algebra_form, seed).hidden for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
