import json
import shutil

import polars as pl
import pytest

import cdm_engine
import flows.ingest
from tasks.reports.terminal.summary import summary
from tests.shortcuts import FULL_CHAINS
from warehouse.errors import Refusal
from warehouse.schema.diagnoses import ATTRIBUTE_MASTERY


@pytest.fixture
def board(published, tmp_path):
    return published.copy(tmp_path / "warehouse")


def after_validation(monkeypatch, action):
    validate = flows.ingest.validate_results
    monkeypatch.setattr(flows.ingest, "validate_results", lambda run: (action(run), validate(run)))


def test_the_same_files_from_another_folder_change_nothing(board, small_exam):
    before, exam = board.warehouse.snapshot(), small_exam()
    board.ingest(exam)
    result = board.cli("ingest", exam.responses, "--qmatrix", exam.qmatrix, "--exam", "small", "--year", 2020)
    assert "nothing has changed" in result.stdout
    assert board.warehouse.snapshot() == before


def test_a_corrected_file_makes_a_version_that_a_rollback_undoes(board, small_exam):
    query = "from attribute_mastery order by all"
    before = board.sql(query)
    board.ingest(small_exam(seed=1))
    assert not board.sql(query)["mastery"].equals(before["mastery"])
    assert board.sql("select count(distinct run_id) from history.attribute_mastery").item() == 2
    board.cli("rollback")
    assert board.sql(query).equals(before)


def test_bad_input_is_recorded_as_rejected_with_none_of_its_students(board, small_exam):
    before, exam = board.sql("from attribute_mastery"), small_exam()
    pl.read_csv(exam.responses).with_columns(item07=7).write_csv(exam.responses)
    with pytest.raises(Refusal, match="neither an answer") as refusal:
        board.ingest(exam)
    assert "pupil-" not in str(refusal.value)
    assert board.sql("from attribute_mastery").equals(before)
    assert "item07" in refusal.value.details
    assert "neither an answer" in board.sql("select rejection from runs where status = 'rejected'").item()
    assert board.sql("select count(distinct run_id) from history.students").item() == 1
    assert not any(board.root.glob("drafts/*"))


def test_an_impossible_result_is_rejected_and_its_fits_serve_the_next_try(board, small_exam, monkeypatch):
    exam = small_exam(seed=2)
    with monkeypatch.context() as patch:
        after_validation(
            patch,
            lambda run: run.folder.write(
                ATTRIBUTE_MASTERY, run.folder.read(ATTRIBUTE_MASTERY).with_columns(mastery=1.2)
            ),
        )
        with pytest.raises(Refusal, match=r"attribute_mastery\.mastery runs from 1\.2"):
            board.ingest(exam)
    fits = {file: file.stat().st_ino for file in board.root.glob("cache/*")}
    monkeypatch.setattr(cdm_engine, "fit_2pl", None)
    run_id = board.ingest(exam)
    assert {file: file.stat().st_ino for file in board.root.glob("cache/*")} == fits
    assert board.sql(f"select status, rejection from runs where run_id = '{run_id}'").rows() == [
        ("published", None)
    ]


def test_a_file_that_changes_during_the_ingest_is_not_published(board, small_exam, monkeypatch):
    before, exam = board.warehouse.snapshot(), small_exam()
    shutil.copy(small_exam(seed=3).responses, exam.responses)
    after_validation(monkeypatch, lambda run: exam.responses.write_text(""))
    with pytest.raises(Refusal, match="changed during the ingest"):
        board.ingest(exam)
    assert board.warehouse.snapshot() == before


def test_a_run_records_its_inputs_and_every_setting(published):
    run = published.sql("from runs").row(0, named=True)
    assert json.loads(run["input_fingerprints"]).keys() == {"responses", "qmatrix"}
    assert json.loads(run["settings"])["models"]["max_steps"] > 1


def test_the_summary_gives_the_figures_that_sql_gives(published):
    text = summary(published.warehouse, published.sql("select run_id from runs").item())
    mastery = published.sql("select mastery from attribute_mastery where attribute = 'A1'").item()
    assert "600 students, 12 items, 3 attributes" in text
    assert f"A1 {mastery:.0%} (" in text  # 600 students leave an interval worth showing
    assert published.sql("select model from model_fits where is_selected").item() in text


def test_a_new_title_makes_no_new_results_and_reaches_the_report(board, small_exam, tmp_path, monkeypatch):
    before = board.sql("select run_id, created_at from runs")
    (tmp_path / "study.toml").write_text('reports = { title = "Reading, renamed" }')
    monkeypatch.setattr(flows.ingest, "analyse", None)
    run_id = board.ingest(small_exam(), study=tmp_path / "study.toml", report=True)
    assert board.sql("select run_id, created_at from runs").equals(before)
    assert json.loads(board.sql("select settings from runs").item())["reports"]["title"] == "Reading, renamed"
    assert "Reading, renamed" in (board.warehouse.reports(run_id) / "cohort.html").read_text()


def test_the_shortcut_past_great_expectations_gives_its_outcomes(published, new_board, small_exam):
    (board := new_board(shortcuts=FULL_CHAINS)).ingest(small_exam())
    assert board.sql("from validations order by all").equals(published.sql("from validations order by all"))


def test_new_cuts_refit_nothing_and_give_what_a_fresh_analysis_gives(
    published, new_board, small_exam, tmp_path
):
    board = published.copy(tmp_path / "copy", FULL_CHAINS)
    (study := tmp_path / "study.toml").write_text("levels = { cuts = [0.1] }")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("fit", "fit_2pl"):
            patch.setattr(cdm_engine, name, None)
        board.ingest(small_exam(), study=study)
    (fresh := new_board(shortcuts=FULL_CHAINS)).ingest(small_exam(), study=study)
    for view in ("knowledge_states", "levels", "model_comparison", "findings", "item_pairs"):
        assert board.sql(f"from {view} order by all").equals(fresh.sql(f"from {view} order by all"))
