"""Fitting, selection and classification, as an analyst sees them in SQL."""

import json
from dataclasses import fields

import numpy as np
import polars as pl
import pytest

import cdm_engine
from tasks.analysis.models import candidates, diagnosis, evidence, parameters, standard
from tasks.analysis.models.fits import ABILITY, CANDIDATE, POSTERIOR
from tasks.analysis.models.qmatrix import validate_qmatrix
from tasks.analysis.statistics.assessment import select_item_models
from tasks.intake.anchors import stage_anchors
from tasks.intake.sample import check_groups
from warehouse.schema.models import ATTRIBUTE_CURVES, DIAGNOSTIC_FIT, ITEM_FITS, MODEL_FITS
from warehouse.schema.runs import FINDINGS


@pytest.fixture
def selected(staged):
    steps = [candidates.fit_model, candidates.compare_nested, select_item_models, candidates.fit_mixed_model]
    steps += [candidates.select_model, diagnosis.assume_model, validate_qmatrix, diagnosis.draw_posterior]
    steps += [diagnosis.draw_graded_posterior]
    steps += [diagnosis.fit_ability, standard.link_year, diagnosis.set_mastery_standard]
    steps += [evidence.fit_one_ability, evidence.weigh_skills]
    steps += [parameters.describe_items, parameters.describe_structure]
    return lambda *file, **settings: (
        staged(*file, then=[check_groups, stage_anchors, *steps], **settings).folder
    )


@pytest.fixture(scope="module")
def ecpe(shared_data, new_board):
    board = new_board()
    board.ingest(shared_data / "ecpe" / "responses.csv", qmatrix=shared_data / "ecpe" / "qmatrix.csv")
    return board


def test_ecpe_gives_the_reference_deviances_and_its_dominant_path(ecpe, shared_data):
    reference = json.loads((shared_data / "ecpe" / "reference.json").read_text())
    deviances = dict(ecpe.sql("select model, deviance from model_fits").rows())
    for model in "GDINA", "DINA", "DINO", "ACDM", "LLM", "RRUM":
        assert deviances[model] == pytest.approx(reference["models"][model]["deviance"], abs=0.05)
    assert deviances["LCDM"] == deviances["GDINA"] == min(deviances.values())
    assert ecpe.sql("from dominant_path order by step")["state"].to_list() == ["000", "001", "011", "111"]
    first_ten = ecpe.sql("select theta from knowledge_states order by student_id::integer limit 10")["theta"]
    assert first_ten.to_list() == pytest.approx(reference["irt_2pl"]["eap_first_ten"], abs=0.001)


def test_lowest_bic_is_selected_and_it_is_the_true_model(published):
    fits = published.sql("from model_fits order by bic, model = 'mixed'")
    assert fits["is_selected"].to_list() == [True] + [False] * 7
    assert fits["model"][0] == "DINA"


def test_each_student_gets_what_the_engine_says_of_their_own_answers(published, small_exam):
    files, store = small_exam(), published.warehouse
    responses = pl.read_csv(files.responses)
    fit = POSTERIOR.decode(
        store.folder(store.snapshot().current_run("small", 2020)).attachment(POSTERIOR.name)
    )
    expected = cdm_engine.classify(responses, fit)
    states = published.sql("from knowledge_states order by student_id")
    assert fit.fit.monotone
    assert states["state"].to_list() == expected.labels.tolist()
    assert states["total_score"].to_list() == responses.drop("student_id").sum_horizontal().to_list()
    rows = published.sql("from student_mastery order by student_id, attribute")
    assert rows["probability"].to_numpy().reshape(-1, 3) == pytest.approx(expected.mastery)
    assert rows["skill_score"].to_numpy().reshape(-1, 3) == pytest.approx(expected.scores)
    assert rows["skill_score_error"].to_numpy().reshape(-1, 3) == pytest.approx(expected.score_errors)


def test_cohorts_mastery_is_the_mean_probability_and_lies_inside_its_interval(published):
    rows = published.sql("""
        from attribute_mastery
        join (select attribute, avg(probability) as mean from student_mastery group by all) using (attribute)
    """)
    assert rows["mastery"].to_list() == pytest.approx(rows["mean"].to_list())
    assert (rows["mastery"] - rows["mastery_low"]).is_between(0.02, 0.07).all()
    assert (rows["mastery_high"] - rows["mastery"]).is_between(0.02, 0.07).all()


def test_step_limit_is_stored_as_not_converged_and_becomes_a_finding(selected):
    run = selected(models={"max_steps": 3, "candidates": ["LLM"]})
    assert run.read(MODEL_FITS).select("model", "converged").rows() == [("LLM", False)]
    assert "The LLM fit did not converge" in " ".join(run.read(FINDINGS)["message"])


def test_a_bent_item_becomes_a_finding(selected, small_exam, tmp_path):
    files = small_exam(students=300)
    hard = pl.read_csv(files.responses).with_columns(item10=pl.col("item02") * (1 - pl.col("item03")))
    hard.write_csv(tmp_path / "responses.csv")
    run = selected(tmp_path / "responses.csv", qmatrix=files.qmatrix, models={"candidates": ["GDINA"]})
    findings = dict(run.read(FINDINGS).filter(severity="warning").select("subject", "message").rows())
    assert "item10" in findings["monotonicity"]
    assert "item10" in run.read(ITEM_FITS).filter("is_bent")["item"]


def test_higher_order_structure_stores_a_curve_per_attribute(selected):
    run = selected(models={"structure": "higher-order", "candidates": ["DINA"], "starts": 7})
    curves = run.read(ATTRIBUTE_CURVES)
    assert run.read(MODEL_FITS)["n_parameters"].item() == 24 + 6
    assert (curves["slope"] > 0).all()
    assert run.read(DIAGNOSTIC_FIT)["model"].item() == "DINA"
    assert curves["intercept"].is_sorted(descending=True)


def test_stored_fit_comes_back_whole():
    qmatrix = pl.DataFrame({"item": ["007", "词汇", "c"], "3": [1, 1, 1]})
    responses = cdm_engine.simulate(cdm_engine.random_truth(qmatrix), 200).responses
    for fit, stored in (
        (cdm_engine.fit(responses, qmatrix), CANDIDATE),
        (cdm_engine.fit_2pl(responses), ABILITY),
    ):
        restored = vars(stored.decode(stored.encode(fit)))
        for name, value in ((each.name, getattr(fit, each.name)) for each in fields(fit)):
            np.testing.assert_equal(*(vars(x) if name == "qmatrix" else x for x in (restored[name], value)))
            assert isinstance(value, type(restored[name]))


def test_a_stored_posterior_comes_back_whole_with_its_categories_and_steps():
    qmatrix = cdm_engine.QMatrix.of_steps(
        ["a", "a", "b", "c"], [1, 2, 1, 1], ("A", "B"), np.eye(2)[[0, 1, 0, 1]]
    )
    patterns = cdm_engine.pool(
        cdm_engine.simulate(cdm_engine.random_truth(qmatrix), 200).responses, items=qmatrix.items
    )
    posterior = cdm_engine.fit_posterior(patterns, qmatrix, draws=20)
    restored = POSTERIOR.decode(POSTERIOR.encode(posterior))
    for name in {field.name for field in fields(posterior)} - {"fit"}:
        np.testing.assert_equal(getattr(restored, name), getattr(posterior, name))
    assert restored.fit.categories == posterior.fit.categories
    assert restored.fit.required.tolist() == posterior.fit.required.tolist()
