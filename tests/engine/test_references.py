"""Real exams against values from the R packages GDINA and mirt."""

import json
from functools import cache
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import cdm_engine
from cdm_engine.data.states import state_labels

EXAMS = ("ecpe", "fractions", "pisa2000-reading", "timss2011-booklets")
REDUCED = ("DINA", "DINO", "ACDM", "LLM", "RRUM")


def read(folder):
    return (
        pl.read_csv(folder / "responses.csv", infer_schema_length=None),
        pl.read_csv(min(folder.glob("qmatrix*.csv"))),
        json.loads((folder / "reference.json").read_text()),
    )


@cache
def load(folder):
    responses, qmatrix, reference = read(folder)
    return SimpleNamespace(
        responses=responses,
        qmatrix=qmatrix,
        reference=reference,
        fits={model: cdm_engine.fit(responses, qmatrix, model) for model in ("GDINA", *REDUCED)},
        irt=cdm_engine.fit_2pl(responses.select(qmatrix["item"].to_list())),
    )


@pytest.fixture
def ecpe(shared_data):
    return load(shared_data / "ecpe")


@pytest.mark.parametrize("name", EXAMS)
def test_every_model_reaches_the_reference_with_as_many_parameters(shared_data, name):
    exam = load(shared_data / name)
    for model, fit in exam.fits.items():
        reference = exam.reference["models"][model]
        assert (model, fit.n_parameters, fit.converged) == (model, reference["n_parameters"], True)
        assert fit.deviance <= reference["deviance"] + 0.5, model
    assert exam.irt.converged
    assert exam.irt.deviance <= exam.reference["irt_2pl"]["deviance"] + 0.5


@pytest.mark.parametrize("name", EXAMS)
def test_no_reduced_model_beats_the_saturated_one(shared_data, name):
    fits = load(shared_data / name).fits
    assert fits["GDINA"].deviance <= min(fits[model].deviance for model in REDUCED)


def test_ecpe_deviances_and_criteria_match(ecpe):
    fits = ecpe.fits | {
        "GDINA_monotone": cdm_engine.fit(ecpe.responses, ecpe.qmatrix, monotone=True),
        "mixed": cdm_engine.fit(ecpe.responses, ecpe.qmatrix, ecpe.reference["gdina"]["wald_selected"]),
        "GDINA_linear_hierarchy_3_2_1": cdm_engine.fit(
            ecpe.responses, ecpe.qmatrix, states=["000", "001", "011", "111"]
        ),
    }
    for model, reference in ecpe.reference["models"].items():
        for figure in "deviance", "n_parameters", "aic", "bic":
            assert getattr(fits[model], figure) == pytest.approx(reference[figure], abs=0.05), (model, figure)


def test_ecpe_probabilities_shares_and_states_match(ecpe):
    fit, reference = ecpe.fits["GDINA"], ecpe.reference["gdina"]
    for item, success in reference["success"].items():
        assert fit.probabilities(item) == pytest.approx(success, abs=0.001), item
    shares = dict(zip(state_labels(fit.states), fit.shares, strict=True))
    assert shares == pytest.approx(reference["state_shares"], abs=0.0002)
    students = cdm_engine.classify(ecpe.responses, fit)
    assert dict(zip(*np.unique(students.labels, return_counts=True), strict=True)) == reference["map_counts"]
    assert students.mastery.mean(axis=0) == pytest.approx(
        list(reference["mean_mastery"].values()), abs=0.0002
    )


def test_ecpe_2pl_matches(ecpe):
    reference = ecpe.reference["irt_2pl"]
    assert ecpe.irt.deviance == pytest.approx(reference["deviance"], abs=0.05)
    assert ecpe.irt.discrimination == pytest.approx(list(reference["discrimination"].values()), abs=0.001)
    assert ecpe.irt.difficulty == pytest.approx(list(reference["difficulty"].values()), abs=0.001)
    assert ecpe.irt.abilities(ecpe.responses).theta[:10] == pytest.approx(
        reference["eap_first_ten"], abs=0.001
    )


@pytest.mark.parametrize("name", ["pisa2000-marks", "timss2007-marks", "step-q-sim"])
def test_sequential_models_reach_the_reference_with_as_many_parameters(shared_data, name):
    responses, qmatrix, references = read(shared_data / name)
    saturated = references["sequential_gdina"]
    for model, reference in {"GDINA": saturated, **saturated.get("reduced_one_start", {})}.items():
        fit = cdm_engine.fit(responses, qmatrix, model)
        assert (model, fit.n_parameters, fit.converged) == (model, reference["n_parameters"], True)
        assert fit.deviance <= reference["deviance"] + 0.01, model


def test_each_step_of_a_step_qmatrix_has_the_reference_probabilities(shared_data):
    responses, qmatrix, references = read(shared_data / "step-q-sim")
    fit = cdm_engine.fit(responses, qmatrix)
    for item, steps in references["sequential_gdina"]["step_success"].items():
        for step, success in enumerate(steps, 1):
            assert fit.probabilities(item, step) == pytest.approx(success, abs=0.001), (item, step)


@pytest.mark.parametrize("name", ["czmatura", "pisa2000-marks", "timss2007-marks"])
def test_partial_credit_model_matches_mirt(shared_data, name):
    responses, _, references = read(shared_data / name)
    reference = references["gpcm"]
    fit = cdm_engine.fit_2pl(responses.select(list(reference["discrimination"])))
    assert (fit.n_parameters, fit.converged) == (reference["n_parameters"], True)
    assert fit.deviance == pytest.approx(reference["deviance"], abs=0.01)
    assert fit.discrimination == pytest.approx(list(reference["discrimination"].values()), abs=0.005)
    assert fit.difficulty == pytest.approx(np.hstack(list(reference["step_difficulty"].values())), abs=0.01)
    assert fit.abilities(responses).theta[:10] == pytest.approx(reference["eap_first_ten"], abs=0.002)


@pytest.mark.parametrize("seed", range(3))
def test_the_search_finds_a_maximum_that_evenly_rising_starts_miss(shared_data, seed):
    responses, qmatrix, references = read(shared_data / "fraction15")
    reference = references["models"]["ACDM"]
    assert cdm_engine.fit(responses, qmatrix, "ACDM", starts=3).deviance > reference["deviance"] + 50
    fit = cdm_engine.fit(responses, qmatrix, "ACDM", seed=seed)
    assert (fit.n_parameters, fit.converged) == (reference["n_parameters"], True)
    assert fit.deviance <= reference["deviance"] + 0.01
