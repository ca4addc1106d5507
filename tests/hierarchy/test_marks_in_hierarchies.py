"""The attribute hierarchy method on items of several marks."""

import numpy as np
import pytest

from cdm_engine import Categories, QMatrix, fit, pool, random_truth, simulate
from cdm_engine.hierarchy import (
    Hierarchy,
    assess_hierarchy,
    consistency,
    predicted_hci,
    predicted_misfit_rates,
    train_on_expected,
    train_on_noisy,
)
from cdm_engine.pathways import pathway_scale

CHAIN = Hierarchy.linear(["A1", "A2", "A3"])
TRUTH = random_truth(np.vstack([np.eye(3)] * 4), CHAIN.states, steps=[2, 3, 1, 2] * 3)
MARKS, STATE = simulate(TRUTH, 5000)


@pytest.fixture(scope="module")
def fitted():
    return fit(MARKS * 1.5, TRUTH.qmatrix, states=CHAIN.states, monotone=True, starts=1)


def test_part_of_the_marks_on_a_harder_item_calls_for_as_large_a_part_on_an_easier_one():
    qmatrix, out_of_two = QMatrix.of([[1, 0, 0], [0, 1, 0]]), Categories.up_to(2)
    marks = [[1, 1], [0, 1], [2, 2], [1, 2], [0, 2]]
    found = consistency(pool(marks, categories=dict.fromkeys(qmatrix.items, out_of_two)), qmatrix, CHAIN)
    assert found.hci == pytest.approx([1, -1, 1, 1 / 3, -1])


def test_a_true_model_predicts_the_hci_and_each_pairs_misfits(fitted):
    found = consistency(MARKS, TRUTH.qmatrix, CHAIN)
    pairs = found.pair_comparisons > 0
    assert found.mean == pytest.approx(predicted_hci(fitted, CHAIN, found.patterns), abs=0.02)
    assert found.pair_misfits[pairs] / found.pair_comparisons[pairs] == pytest.approx(
        predicted_misfit_rates(TRUTH, CHAIN)[pairs], abs=0.04
    )


def test_networks_read_marks_and_keep_their_steps_for_one_late_script(fitted):
    expected = train_on_expected(CHAIN, TRUTH.qmatrix, categories=fitted.categories)
    for network, accuracy in (expected, 0.85), (train_on_noisy(fitted), 0.95):
        probabilities = network.probabilities(MARKS * 1.5)
        assert ((probabilities > 0.5) == CHAIN.states[STATE]).mean() > accuracy
        assert network.probabilities(MARKS[:1] * 1.5) == pytest.approx(probabilities[:1])


def test_marks_support_the_true_hierarchy_and_not_its_reverse(fitted):
    assert assess_hierarchy(MARKS * 1.5, fitted, CHAIN).is_supported
    assert not assess_hierarchy(
        MARKS * 1.5, fitted, Hierarchy.from_edges(CHAIN.attributes, [("A3", "A1")])
    ).is_supported


def test_ability_rises_along_a_pathway(fitted):
    scale = pathway_scale(MARKS * 1.5, fitted, np.arange(4))
    assert len(scale.irt.difficulty) == 24
    assert (np.diff(scale.theta) > 0.3).all()
