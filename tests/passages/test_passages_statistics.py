"""Statistics that count a passage as one, and the search for passages that were not declared."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from cdm_engine import QMatrix, fit, fit_2pl, pool
from cdm_engine.statistics import M2Test, Margins, classical_statistics, pair_residuals, undeclared_passages
from cdm_engine.statistics.neighbours import skills_are_runs

ITEMS = [f"q{n}" for n in range(24)]
STEM = dict.fromkeys(ITEMS[4:7], "stem")


def answers(*shared, students=3000):
    """One ability, and a further effect of 2 logits on each of these sets of items."""
    rng = np.random.default_rng(0)
    logits = 1.4 * rng.normal(size=(students, 1)) + rng.uniform(-1, 1, len(ITEMS))
    for places in shared:
        logits[:, places] += 2 * rng.normal(size=(students, 1))
    return (rng.random(logits.shape) < expit(logits)).astype(float)


def named(marks, passages=None, order=None):
    patterns = pool(marks, items=ITEMS, passages=passages)
    return undeclared_passages(Margins.of(patterns), fit_2pl(patterns), order=order)


def test_alpha_is_that_of_the_passages_totals():
    def alpha(parts):
        return len(parts.T) / (len(parts.T) - 1) * (1 - parts.var(axis=0).sum() / parts.sum(axis=1).var())

    marks = answers([4, 5, 6])
    found, others = classical_statistics(marks, items=ITEMS, passages=STEM), np.delete(marks, [4, 5, 6], 1)
    assert found.alpha == pytest.approx(alpha(np.c_[others, marks[:, 4:7].sum(axis=1)]))
    assert found.alpha < alpha(marks)
    assert found.items[5].alpha_if_dropped == pytest.approx(alpha(others))


def test_pairs_within_a_passage_count_in_no_test_of_fit():
    marks = answers([4, 5, 6])
    model = fit(marks, QMatrix.of(np.ones((24, 1))), starts=1)
    plain, declared = (Margins.of(pool(marks, items=ITEMS, passages=each)) for each in (None, STEM))
    before, after = pair_residuals(plain, model), pair_residuals(declared, model)
    within = np.isin(before.first, [4, 5]) & np.isin(before.second, [5, 6])
    assert before.is_significant[within].all()
    assert not after.is_significant[within].any()
    assert after.srmsr == pytest.approx(np.sqrt(np.mean(before.residual[~within] ** 2)))
    assert M2Test(plain).size - M2Test(declared).size == 3


def test_neighbours_are_named_until_all_of_them_are_declared():
    marks = answers([4, 5, 6], [7, 8])
    assert named(marks) == [["q4", "q5", "q6"], ["q7", "q8"]]
    assert named(marks, {"q4": "A", "q5": "A", "q7": "B", "q8": "B"}) == [["q4", "q5", "q6"]]
    assert named(marks, STEM | {"q7": "B", "q8": "B"}) == []


def test_items_are_neighbours_by_the_papers_order():
    marks = answers([0, 23])
    assert (named(marks), named(marks, order=[*ITEMS[1:], "q0"])) == ([], [["q23", "q0"]])


@pytest.mark.parametrize(
    "skills", [[[0, 1, 2], [5, 10, 15], [7, 12, 20]], [range(6), range(6, 12), range(12, 18), range(18, 24)]]
)
def test_a_skill_whose_items_stand_together_is_not_named_among_other_skills(skills):
    assert named(answers(*skills)) == []


def test_czmaturas_three_stems_are_named(shared_data):
    marks = pl.read_csv(shared_data / "czmatura/responses.csv").select(r"^b\d.*$")
    stems = pl.read_csv(shared_data / "czmatura/passages.csv").group_by("passage", maintain_order=True).all()
    patterns = pool(marks)
    assert undeclared_passages(Margins.of(patterns), fit_2pl(patterns)) == stems["item"].to_list()


def test_skills_are_runs_only_if_each_is_unbroken_and_alone():
    def are_runs(rows, order=(0, 1, 2, 3)):
        qmatrix = QMatrix.of(np.array(rows))
        return skills_are_runs(qmatrix, [qmatrix.items[n] for n in order])

    blocks = [[1, 0], [1, 0], [0, 1], [0, 1]]
    assert are_runs(blocks)
    assert not are_runs(blocks, (0, 2, 1, 3))
    assert not are_runs([[1, 0], [1, 1], [0, 1], [0, 1]])
    assert not are_runs([[1]] * 4)
