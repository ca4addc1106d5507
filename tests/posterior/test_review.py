"""The Q-matrix as a prior: which cells are questioned, and what the diagnosis makes of them."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from benchmarks.diagnosis.degrees import GradedDesign
from benchmarks.diagnosis.designs import Design, real_exam
from benchmarks.doubtful import cohort, flipped, sampled
from cdm_engine import QMatrix, classify, fit_2pl, fit_posterior, pool, random_truth, simulate, skill_evidence
from cdm_engine.inference.review import review_qmatrix
from cdm_engine.learning import Draft, propose_qmatrix
from cdm_engine.linking import Calibration, link_cohorts, on_standard
from cdm_engine.storage import pack, posterior_arrays, posterior_from, qmatrix_arrays, qmatrix_from, unpack

TRUE = QMatrix.of(np.vstack([*[np.eye(3)] * 4, 1 - np.eye(3)]))
TRUTH = random_truth(TRUE, model="DINA")


def with_rows(qmatrix, **rows):
    entries = qmatrix.entries.copy()
    for item, row in rows.items():
        entries[qmatrix.items.index(item)] = [digit == "1" for digit in row]
    return replace(qmatrix, entries=entries)


def changes(patterns, qmatrix):
    found = review_qmatrix(sampled(patterns), qmatrix).changes()
    return [(each.item, each.step, each.attribute, each.is_added) for each in found]


def sit(truth, students, seed=0):
    return pool(simulate(truth, students, seed).responses, items=truth.items)


WRONG = with_rows(TRUE, item1="010", item5="110")


@pytest.fixture(scope="module")
def answers():
    return sit(TRUTH, 1000)


@pytest.fixture(scope="module")
def mended(answers):
    return fit_posterior(answers, WRONG)


@pytest.mark.parametrize(
    "design",
    [
        Design(20_000, 1, "all-of", 4, "chained"),  # the easier skill of an item has no effect of its own
        GradedDesign(20_000, 1, 5, 0.7, "all-of", 0.2, "skewed"),  # a discrete fit finds every skill needed
        GradedDesign(20_000, 1, 7, 0.9, guess=0.2),  # easy items go together more than skills do
    ],
    ids=str,
)
def test_a_right_qmatrix_is_not_questioned(design):
    sat = cohort(design, np.random.default_rng(5))
    assert not review_qmatrix(sat.students, sat.qmatrix).qmatrix.mended


@pytest.mark.usefixtures("shared_data")
def test_the_reading_exams_qmatrix_is_not_questioned():
    sat = cohort(Design(20_000, 1, "reading-sim"), np.random.default_rng(5))
    assert not review_qmatrix(sat.students, sat.qmatrix).qmatrix.mended


@pytest.mark.parametrize(
    "design",
    [Design(5000, 1, "mixed", 4, "independent", top_mark=2), GradedDesign(10_000, 1, 4, 0.6, given=0.7)],
    ids=str,
)
def test_most_of_a_fifth_of_wrong_cells_are_mended(design):
    rng = np.random.default_rng(5)
    sat = cohort(design, rng)
    review = review_qmatrix(sat.students, flipped(sat.qmatrix, 0.2, rng))
    assert (review.rows != sat.qmatrix.entries).mean() <= 0.05
    assert min(each.certainty for each in review.changes()) > 0.5


def test_a_small_cohorts_noise_is_not_taken_for_skills_that_nearly_coincide():
    sat = cohort(GradedDesign(200, 1, 7, 0.9, guess=0.2), np.random.default_rng([22, 200]))
    assert not review_qmatrix(sat.students, sat.qmatrix).qmatrix.mended


def test_items_of_a_declared_passage_are_not_taken_to_share_a_skill():
    marks = simulate(TRUTH, 4000).responses.copy()
    marks[:1500, 5:10] = np.random.default_rng(0).random((1500, 1)) < 0.5
    passages, expected = dict.fromkeys(TRUE.items[5:10], "text"), changes(sit(TRUTH, 4000), WRONG)
    assert changes(pool(marks, passages=passages), WRONG) == expected != changes(pool(marks), WRONG)


def test_a_step_is_mended_alone_and_an_item_that_nobody_fails_is_left():
    def by_step(second):
        rows = np.vstack([TRUE.entries, [second]]).astype(bool)
        return QMatrix.of_steps([*TRUE.items, "item1"], [1] * 15 + [2], TRUE.attributes, rows)

    marks = simulate(random_truth(by_step([0, 0, 1]), model="DINA"), 3000).responses.copy()
    marks[:, 5] = 1
    assert changes(pool(marks), by_step([0, 1, 0])) == [("item1", 2, "A2", False), ("item1", 2, "A3", True)]


def test_weights_decide_whose_answers_count():
    other = random_truth(WRONG, model="DINA")
    marks = np.vstack([simulate(each, 1500).responses for each in (TRUTH, other)])
    weights = np.repeat([50.0, 1.0], 1500)
    assert not changes(pool(marks, weights), TRUE)
    assert ("item1", None, "A2", True) in changes(pool(marks, weights[::-1]), TRUE)


@pytest.mark.parametrize("name", ["ecpe", "pisa2006-reading", "pirls2016-reading", "czmatura", "fraction15"])
def test_a_real_exams_skills_are_not_rewritten_to_suit_its_misfit(shared_data, name):
    marks, qmatrix = real_exam(name)
    assert not changes(pool(marks, items=qmatrix.items), qmatrix)


def test_the_diagnosis_is_the_true_matrixs_and_the_stated_one_is_kept(answers, mended):
    stored = posterior_from(unpack(pack(posterior_arrays(mended))))
    assert np.array_equal(stored.fit.qmatrix.entries, WRONG.entries)
    assert np.array_equal(stored.fit.required, TRUE.entries)
    expected = classify(answers, fit_posterior(answers, TRUE)).mastery
    assert np.array_equal(classify(answers, stored).mastery, expected)


def test_a_skill_that_was_given_to_unrelated_items_is_undetermined(answers):
    stated = with_rows(TRUE, item1="101", item2="011", item3="100", item6="010", item9="100", item12="010")
    posterior = fit_posterior(answers, with_rows(stated, item4="101", item5="011"))
    assert posterior.fit.required[
        [2, 5, 8, 11], 2
    ].all()  # the answers show a third skill, but of other items
    assert posterior.is_determined.tolist() == [True, True, False]


def test_an_invented_skill_is_loose_though_it_could_pass_for_the_general_ability():
    sat = cohort(GradedDesign(3000, 1, 4, 0.6), rng := np.random.default_rng(0))
    entries = np.column_stack([sat.qmatrix.entries, rng.permutation(sat.qmatrix.entries[:, 0])])
    reviewed = review_qmatrix(sat.students, QMatrix.of(entries, sat.qmatrix.items)).qmatrix
    assert qmatrix_from(unpack(pack(qmatrix_arrays(reviewed)))).holds_together.tolist() == [1, 1, 1, 1, 0]


@pytest.mark.usefixtures("shared_data")
def test_many_wrong_cells_loosen_the_skills_that_no_item_of_a_short_paper_needs_alone():
    sat = cohort(Design(5000, 1, "reading-sim"), rng := np.random.default_rng(3))
    reviewed = review_qmatrix(sat.students, flipped(sat.qmatrix, 0.2, rng)).qmatrix
    assert {"A2", "A4", "A5"} <= reviewed.loose
    assert not review_qmatrix(sat.students, sat.qmatrix).loose


def test_mended_rows_do_not_make_a_meaningless_matrix_show_skills(answers, mended):
    shuffled = replace(TRUE, entries=np.random.default_rng(1).permutation(TRUE.entries))
    qmatrix = replace(shuffled, mended=dict(zip(TRUE.items, TRUE.entries[:, None], strict=True)))
    evidence = skill_evidence(answers, replace(mended, fit=replace(mended.fit, qmatrix=qmatrix)))
    assert evidence.held_out_skills - evidence.held_out_ability > 5 * evidence.gain_error
    assert not evidence.skills_are_distinct


def test_a_class_keeps_the_rows_that_its_standard_mended_and_no_anchor_is_recoded(answers, mended):
    few = sit(TRUTH, 60, seed=1)
    before = Calibration(answers, mended, fit_2pl(answers))
    after = Calibration(few, fit_posterior(few, WRONG), fit_2pl(few))
    link = link_cohorts(before, after, {item: item for item in TRUE.items})
    assert not after.posterior.fit.qmatrix.mended
    assert len(link.stable) == 15
    assert np.array_equal(on_standard(before, after, link).fit.required, TRUE.entries)


def test_an_ingest_names_the_cells_that_a_proposal_changes_and_publishes_the_stated_matrix(
    board, small_exam, tmp_path
):
    exam = small_exam()
    exam.qmatrix.write_text(exam.qmatrix.read_text().replace("item01,1,0,0", "item01,0,1,0"))
    board.ingest(exam)
    stated = QMatrix.of(pl.read_csv(exam.qmatrix))
    proposal = propose_qmatrix(pl.read_csv(exam.responses).select(stated.items[::-1]), draft=Draft.of(stated))
    assert np.argwhere(proposal.is_changed).tolist() == [[11, 0], [11, 1]]
    changed = "select item, added, removed, certainty from qmatrix_suggestions where is_changed"
    assert board.sql(changed).rows() == [
        ("item01", "A1", "A2", pytest.approx(proposal.certainty[11, :2].min()))
    ]
    assert board.sql("select attribute from qmatrix where item = 'item01' and is_required").item() == "A2"
    assert board.sql("select required from item_models where item = 'item01'").item() == "100"
    assert (
        "item01 (add A1, 99% sure)"
        in board.sql("select message from findings where code = 'qmatrix.mended'").item()
    )
    board.cli(
        "report", "--exam", "small", "--year", 2020, "--technical", "--out", page := tmp_path / "t.html"
    )
    assert "The diagnosis allows for that" in page.read_text("utf-8")
