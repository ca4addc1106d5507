from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from scipy.stats import multivariate_normal

from benchmarks.diagnosis.designs import KINDS, Design
from cdm_engine import QMatrix, expect, pool, random_truth, simulate
from cdm_engine.learning import Draft, found_attributes, one_ability_p_value, propose_qmatrix
from cdm_engine.learning.diagnostics import diagnostics
from cdm_engine.learning.model import END_SCALE, SHAPE_SCALES, item_prior
from tests.shortcuts import brief_chains


def columns(entries):
    return sorted(map(tuple, entries.T.tolist()))


def one_ability(students, items, seed, slope=1.5):
    """With guessing, which a two-parameter model takes for a second ability."""
    rng = np.random.default_rng(seed)
    logits = slope * rng.uniform(0.6, 1.4, items) * (rng.normal(size=(students, 1)) - rng.normal(size=items))
    return pool(rng.random(logits.shape) < 0.2 + 0.8 * expit(logits))


@pytest.fixture(scope="module")
def cohort(truth, sit):
    return sit(truth, 2500)


@pytest.fixture(scope="module")
def found(cohort):
    return propose_qmatrix(cohort)


def test_the_answers_alone_give_the_true_matrix(found, qmatrix):
    assert columns(found.qmatrix.entries) == columns(qmatrix.entries)
    assert found.qmatrix.attributes == ("found1", "found2", "found3")
    assert found.held_out.verdict == "better"
    assert found.certainty.mean() > 0.95


def test_an_effect_is_what_the_attribute_adds_to_its_item(found, truth):
    assert found.effects[0, 0] == pytest.approx(np.ptp(truth.success[0]), abs=0.05)
    assert np.abs(found.effects[~found.entries]).max() < 1e-9


def test_items_without_slips_or_guesses_do_not_mislead_the_search(sit):
    exams = [
        Design(0, 0, kind, 4, "correlated").truth(np.random.default_rng([2027, 1, 1])) for kind in KINDS[:3]
    ]
    success = np.array([exams[j % 3].success[j] for j in range(len(exams[0].items))])
    success -= success.min(axis=1, keepdims=True)
    exam = replace(exams[0], success=success / success.max(axis=1, keepdims=True))
    cohort = sit(exam, 100_000)
    proposal = propose_qmatrix(cohort)
    best = expect(cohort, exam.success.clip(1e-9, 1 - 1e-9), exam.shares).log_likelihood / 100_000
    assert columns(proposal.entries) == columns(exam.qmatrix.entries)
    assert proposal.held_out.proposal == pytest.approx(best, abs=0.03)


@brief_chains()
def test_marks_in_booklets_give_the_true_matrix(qmatrix):
    marks = simulate(random_truth(qmatrix, model="DINA", steps=[1, 2, 3] * 5), 3000).responses.astype(float)
    marks[np.arange(3000)[:, None] % 3 == np.arange(15) // 5] = np.nan
    assert columns(propose_qmatrix(marks, 3).qmatrix.entries) == columns(qmatrix.entries)


@brief_chains()
def test_a_draft_has_its_wrong_cells_mended_and_its_gaps_filled_and_keeps_its_locks(cohort, qmatrix):
    draft = Draft.of(qmatrix)
    draft.cells[[0, 3, 8], [1, 0, 0]] = 1, 0, 1
    draft.is_locked[8, 0] = True
    draft.cells[[5, 9]] = np.nan
    proposal = propose_qmatrix(cohort, draft=draft)
    assert np.argwhere(proposal.is_changed).tolist() == [[0, 1], [3, 0]]
    assert np.argwhere(proposal.entries != qmatrix.entries).tolist() == [[8, 0]]
    assert proposal.qmatrix.attributes == qmatrix.attributes


def test_a_small_cohort_does_not_overrule_a_true_draft(truth, qmatrix, sit, monkeypatch):
    """The models are compared on a sample."""
    monkeypatch.setattr("cdm_engine.inference.graded_sampling.MOST_STUDENTS", 30)
    proposal = propose_qmatrix(sit(truth, 200), draft=Draft.of(qmatrix))
    assert not proposal.is_changed.any()
    assert proposal.held_out.draft == pytest.approx(proposal.held_out.proposal, abs=0.01)


@brief_chains()
def test_a_draft_gains_the_attribute_that_it_lacks(cohort, qmatrix):
    cells = qmatrix.entries[:, :2] * 1.0
    proposal = propose_qmatrix(cohort, 3, Draft(qmatrix.items, ("add", "take"), cells, cells < 0))
    assert proposal.qmatrix.attributes == ("add", "take", "found1")
    assert found_attributes(proposal.qmatrix) == ["found1"]
    assert np.array_equal(proposal.entries, qmatrix.entries)


def test_a_row_per_step_is_mended_by_step(qmatrix, sit):
    stated = QMatrix.of_steps(
        [*qmatrix.items, "item1"],
        [1] * 15 + [2],
        qmatrix.attributes,
        np.vstack([qmatrix.entries, [[False, False, True]]]),
    )
    draft = Draft.of(stated)
    draft.cells[1] = 0, 1, 0
    proposal = propose_qmatrix(sit(random_truth(stated, model="DINA"), 2000), draft=draft)
    assert proposal.qmatrix.by_step["item1"].tolist() == [[True, False, False], [False, False, True]]
    assert proposal.held_out.proposal > proposal.held_out.draft


@pytest.mark.parametrize(("slope", "shown"), [(1.5, "one ability"), (0, "none")])
def test_no_skills_are_proposed_without_any_even_when_a_number_is_asked_for(slope, shown):
    proposal = propose_qmatrix(one_ability(1000, 12, 0, slope), 2)
    assert (proposal.shown, proposal.qmatrix) == (shown, None)


def test_the_test_of_one_ability_passes_guessing_and_finds_skills(cohort):
    assert min(one_ability_p_value(one_ability(4000, 24, seed)) for seed in range(4)) > 0.01
    assert one_ability_p_value(cohort) == 0.001


def test_a_real_exam_close_to_one_ability_still_shows_more(shared_data):
    ecpe, one = (pl.read_csv(shared_data / name / "responses.csv") for name in ("ecpe", "one-ability-sim"))
    assert one_ability_p_value(pool(ecpe)) <= 0.01 < one_ability_p_value(pool(one.drop("grp")))


def test_a_shape_is_the_normal_distribution_that_it_describes():
    prior, all_of = item_prior(2), np.array([[1, 0], [1, 0], [1, 0], [0, 1]])
    covariance = SHAPE_SCALES[0] ** 2 * np.eye(4) + END_SCALE**2 * all_of @ all_of.T
    at_zero = multivariate_normal(prior.mean[0], covariance).logpdf(np.zeros(4))
    assert prior.precision[0] @ covariance == pytest.approx(np.eye(4), abs=1e-8)
    assert prior.constant[0] == pytest.approx(at_zero + 2 * np.log(2 * np.pi) - np.log(len(SHAPE_SCALES)))


@pytest.mark.parametrize(
    ("members", "codes"),
    [
        ([6, 7, 8, 9, 10], ["one_passage"]),
        ([1, 12, 18], ["one_passage"]),
        ([0, 3, 9, 14, 17], ["hardest"]),
        ([2, 5, 11, 16, 19], ["easiest"]),
        (range(1, 18), ["general"]),
        ([0, 2, 7, 13, 15], []),
    ],
)
def test_an_attribute_that_may_be_no_skill_is_warned_of(members, codes):
    rates = np.linspace(0.4, 0.6, 20)
    rates[[0, 3, 9, 14, 17]], rates[[2, 5, 11, 16, 19]] = 0.1, 0.9
    items = [f"R{7 if n in (1, 12, 18) else 100 + n}Q{n}" for n in range(20)]
    patterns, entries = (
        pool(np.arange(100)[:, None] < 100 * rates, items=items),
        np.isin(range(20), members)[:, None],
    )
    found = diagnostics(patterns, Draft.empty(items).widened(1), entries, [entries * 1.0])
    assert [each.code for each in found] == [f"qmatrix.{code}" for code in codes]


def test_what_cannot_be_proposed_is_refused(cohort, truth, qmatrix, sit):
    with pytest.raises(ValueError, match="needs 100 students"):
        propose_qmatrix(sit(truth, 60))
    with pytest.raises(ValueError, match="2 to 13 attributes, not 1"):
        propose_qmatrix(cohort, 1)
    with pytest.raises(ValueError, match="draft has 3 attributes"):
        propose_qmatrix(cohort, 2, Draft.of(qmatrix))
    with pytest.raises(ValueError, match="item1 is a locked 0"):
        replace(Draft.of(qmatrix), cells=np.zeros((15, 3)), is_locked=np.ones((15, 3), bool))
