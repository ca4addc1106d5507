import numpy as np
import polars as pl
import pytest

from cdm_engine import classify, fit_posterior, simulate
from cdm_engine.reading_exam import RENEWED, demo_truth, reading_truth
from tasks.study import Study
from tests.shortcuts import FULL_CHAINS


def test_flow_recovers_the_true_path_and_states_of_the_long_form(
    new_board, shared_data, tmp_path, monkeypatch
):
    board = new_board(shortcuts=FULL_CHAINS)
    monkeypatch.setattr("cdm_engine.inference.graded_sampling.WORK", 1)  # compares the models on a sample
    truth = shared_data / "long-form-sim" / "truth.json"
    assert board.cli("simulate", tmp_path, "--truth", truth, "--students", 8000).exit_code == 0
    board.ingest(tmp_path / "responses.csv", qmatrix=tmp_path / "qmatrix.csv")
    gained = board.sql("select attribute from dominant_path where step > 0 order by step")["attribute"]
    assert gained.to_list() == [f"A{k}" for k in range(1, 8)]
    true_states = pl.read_csv(tmp_path / "true_states.csv", infer_schema=False)["state"]
    states = board.sql("from knowledge_states order by student_id")
    accuracy = (states["state"] == true_states).mean()
    assert accuracy == pytest.approx(states["state_probability"].mean(), abs=0.012)  # three standard errors


def test_the_demos_students_are_diagnosed_as_graded_and_as_rightly_as_is_claimed():
    truth = demo_truth()
    marks, point = simulate(truth, 1000)
    posterior = fit_posterior(marks, truth.qmatrix)
    held = classify(marks, posterior).mastery
    assert posterior.mastery_model == "graded"
    assert posterior.is_determined.all()
    assert truth.mastery == pytest.approx(reading_truth().mastery, abs=0.01)
    assert ((held > 0.5) == truth.states[point]).mean() == pytest.approx(
        np.maximum(held, 1 - held).mean(), abs=0.02
    )


def test_simulate_labels_its_files_and_overwrites_nothing(board, small_exam, tmp_path):
    arguments = ("simulate", tmp_path, "--qmatrix", small_exam().qmatrix, "--students", 50)
    assert board.cli(*arguments).exit_code == 0
    before = (tmp_path / "responses.csv").read_text()
    assert "simulated" in (tmp_path / "README.txt").read_text()
    again = board.cli(*arguments, "--seed", 1)
    assert again.exit_code == 1
    assert "is not empty" in again.stderr
    assert (tmp_path / "responses.csv").read_text() == before


def test_file_that_is_no_truth_is_refused(board, small_exam, tmp_path):
    result = board.cli("simulate", tmp_path, "--truth", small_exam().qmatrix)
    assert result.exit_code == 1
    assert "is not a truth file" in result.stderr


def test_reading_exams_declared_anchors_are_the_items_that_stay_the_same(board, tmp_path):
    assert board.cli("simulate", tmp_path, "--students", 10).exit_code == 0
    first, later = reading_truth(), reading_truth(2)
    same = [
        item
        for item, a, b in zip(first.qmatrix.items, first.success, later.success, strict=True)
        if (a == b).all()
    ]
    assert list(Study.load(tmp_path / "study.toml").linking.anchors) == same
    assert len(same) + len(RENEWED) == 20
    assert (later.mastery > first.mastery).all()
