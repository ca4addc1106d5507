"""Ingests of students who hold skills by degrees, and whose true shares above any cuts are known."""

import numpy as np
import polars as pl
import pytest

import cdm_engine
from benchmarks.diagnosis.degrees import GradedDesign
from tests.exams import GDINA_ALONE
from tests.shortcuts import FULL_CHAINS
from warehouse.errors import Refusal

EXAM = GradedDesign(2500, 1, 3, 0.5).exam(np.random.default_rng(0))
FALL = 0.7  # standard deviations


def answers(year, gap=0, students=2500):
    rng = np.random.default_rng(year)
    return EXAM.sit(EXAM.abilities(students, rng) + gap, rng)


@pytest.fixture(scope="module")
def ingest(tmp_path_factory):
    def run(board, year, gap=0, models="", students=2500, candidate="GDINA", renamed=None, has_qmatrix=True):
        folder = tmp_path_factory.mktemp("paper")
        responses, qmatrix = EXAM.write(answers(year, gap, students), folder)
        pl.read_csv(qmatrix).rename(renamed or {}).write_csv(qmatrix)
        settings = GDINA_ALONE.replace("[models]", f"[models]\n{models}").replace("GDINA", candidate)
        (study := folder / "study.toml").write_text(f"[linking]\nanchors = 'all'{settings}")
        board.ingest(responses, year=year, qmatrix=qmatrix if has_qmatrix else None, study=study)

    return run


@pytest.fixture(scope="module")
def standard(new_board, ingest):
    ingest(board := new_board(shortcuts=FULL_CHAINS), 2020)
    return board


def mastery(board, year):
    return board.sql(f"from attribute_mastery where year = {year} order by attribute")["mastery"].to_numpy()


def models(board):
    return board.sql("select mastery_model, borderline_marks from skill_evidence order by year").rows()


def test_the_engine_gives_what_an_ingest_gives(standard):
    posterior = cdm_engine.fit_posterior(answers(2020), EXAM.qmatrix)
    stored = standard.sql("from student_mastery order by student_id, attribute")["probability"]
    assert models(standard) == [("graded", None)]
    assert stored.to_numpy() == pytest.approx(
        cdm_engine.classify(answers(2020), posterior).mastery.ravel(), abs=1e-6
    )


def test_a_weaker_year_has_its_true_shares_above_the_standards_cuts(standard, ingest, tmp_path):
    ingest(board := standard.copy(tmp_path / "copy", FULL_CHAINS), 2021, -FALL)
    assert models(board) == [("graded", None)] * 2
    assert mastery(board, 2021) == pytest.approx(
        EXAM.shares_above(EXAM.cuts(mastery(board, 2020)) + FALL), abs=0.03
    )
    told = board.sql(
        "select avg(probability) from student_mastery where year = 2021 group by attribute order by attribute"
    )
    assert told.to_series().to_numpy() == pytest.approx(mastery(board, 2021), abs=0.003)
    board.cli("export", "plausible_values", "--year", 2021, "--out", tmp_path / "values.parquet")
    drawn = pl.read_parquet(tmp_path / "values.parquet").drop("student_id", "draw")
    scores = board.sql(
        "select avg(skill_score) from student_mastery where year = 2021 group by attribute order by attribute"
    )
    theta = board.sql("select avg(theta) from knowledge_states where year = 2021").item()
    assert drawn.columns == ["theta", "A1", "A2", "A3"]
    assert theta < -FALL
    assert drawn.mean().row(0) == pytest.approx((theta, *scores.to_series()), abs=0.03)


def test_a_discrete_standard_of_an_earlier_release_is_refitted_and_keeps_its_figures(board, ingest):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tasks.analysis.models.standard.CURRENT_METHOD", 2)
        patch.setattr("tasks.analysis.models.diagnosis.diagnosing", lambda students, discrete, *_: discrete)
        ingest(board, 2020)
    published = mastery(board, 2020)
    ingest(board, 2021, -FALL)
    assert models(board) == [("discrete", None), ("graded", None)]
    assert np.array_equal(mastery(board, 2020), published)
    assert mastery(board, 2021) == pytest.approx(EXAM.shares_above(EXAM.cuts(published) + FALL), abs=0.03)


def test_a_boards_borderline_sets_a_new_standard_which_later_years_keep(standard, ingest, tmp_path):
    ingest(board := standard.copy(tmp_path / "copy"), 2021, models="borderline_marks = 0.8")
    with pytest.raises(Refusal, match="start a new standard"):
        ingest(board, 2022, students=200, candidate="ACDM")
    ingest(board, 2022, renamed={"A3": "B3"})  # which is then a new skill
    assert models(board) == [("graded", None), ("graded", 0.8), ("graded", 0.8)]
    assert all((mastery(board, year) < mastery(board, 2020) - 0.15).all() for year in (2021, 2022))
    assert mastery(board, 2022)[2] == pytest.approx(mastery(board, 2021)[2], abs=0.03)
    changes = board.sql("select to_year, count(change), count(*) from cohort_changes group by 1 order by 1")
    assert changes.rows() == [(2021, 0, 3), (2022, 2, 2)]


def test_a_year_without_a_qmatrix_hands_the_borderline_on(board, ingest):
    ingest(board, 2020, models="borderline_marks = 0.7", students=300)
    ingest(board, 2021, students=300, has_qmatrix=False)
    ingest(board, 2022, students=300)
    assert models(board) == [("graded", 0.7), ("graded", 0.7)]


def test_a_reduced_model_lapses_in_a_year_that_does_not_state_it(board, ingest):
    ingest(board, 2020, students=600, candidate="ACDM")
    ingest(board, 2021, students=600)
    assert models(board) == [("discrete", None), ("graded", None)]
    assert board.sql("from cohort_changes")["from_mastery"].to_numpy() == pytest.approx(
        mastery(board, 2020), abs=1e-3
    )


def test_a_borderline_that_nobody_reaches_is_refused(board, ingest):
    with pytest.raises(Refusal, match="Set `borderline_marks`"):
        ingest(board, 2020, models="borderline_marks = 0.999", students=300)
