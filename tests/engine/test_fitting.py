import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit

from cdm_engine import QMatrix, at_least_as_good, bands, classify, expect, fit, pool, random_truth, simulate
from cdm_engine.model.items import MODELS
from cdm_engine.statistics.probabilities import monotonicity_violations

Q = np.vstack([np.eye(3), np.eye(3), np.eye(3), 1 - np.eye(3), np.ones((1, 3))]).astype(int)
TRUTH = random_truth(Q)
RESPONSES = simulate(TRUTH, 3000).responses


def test_engine_imports_neither_prefect_nor_duckdb():
    script = "import sys, cdm_engine; print(sorted({'prefect', 'duckdb'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


@pytest.mark.parametrize("model", MODELS)
def test_each_model_recovers_its_own_truth_with_a_fifth_of_the_answers_missing(model):
    truth = random_truth(Q, model=model, seed=1)
    responses = simulate(truth, 60_000).responses.astype(float)
    responses[np.random.default_rng(0).random(responses.shape) < 0.2] = np.nan
    fitted = fit(responses, Q, model, starts=1)
    assert fitted.converged
    assert fitted.mastery == pytest.approx(truth.mastery, abs=0.01)
    assert (np.abs(fitted.success - truth.success) @ truth.shares).max() < 0.015


def test_deviance_is_that_of_the_reported_parameters():
    for fitted in fit(RESPONSES, Q, "RRUM"), fit(RESPONSES[:150], Q, monotone=True):
        patterns = pool(RESPONSES[: fitted.n_students])
        assert fitted.deviance == pytest.approx(
            -2 * expect(patterns, fitted.success, fitted.shares).log_likelihood
        )


def test_the_search_ends_at_once_where_its_first_starts_agree():
    assert fit(RESPONSES[:600], Q).steps < 1.5 * fit(RESPONSES[:600], Q, starts=5).steps


@pytest.mark.parametrize("model", ["GDINA", "ACDM", "DINA"])
def test_no_kind_of_start_leaves_an_attribute_reversed(model):
    for seed in range(3):
        fitted = fit(simulate(TRUTH, 60, seed).responses, Q, model, starts=16, seed=seed)
        score = fitted.success.sum(axis=0)
        assert all(score[held].mean() > score[~held].mean() for held in fitted.states.T)


def test_step_limit_is_not_convergence():
    assert not fit(RESPONSES, Q, max_steps=6).converged


def test_progress_is_reported_and_can_stop_a_fit():
    seen = []

    def watch(progress):
        seen.append(progress.deviance)
        if len(seen) == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(RESPONSES, Q, starts=1, progress=watch)
    assert len(seen) == 4
    assert seen[-1] < seen[0]


def test_any_number_of_threads_gives_the_same_fit(monkeypatch):
    qmatrix = np.vstack([np.eye(6)] * 5)
    responses, fits = simulate(random_truth(qmatrix), 30_000).responses, []
    for threads in "1", "3":
        monkeypatch.setenv("COGPATH_THREADS", threads)
        fits.append(fit(responses, qmatrix, starts=2))
    assert fits[0].deviance == fits[1].deviance
    assert np.array_equal(fits[0].success, fits[1].success)


def test_weight_counts_like_repeated_rows_scaled_to_the_sample():
    weights = np.random.default_rng(0).integers(1, 4, len(RESPONSES))
    weighted, repeated = (
        fit(RESPONSES, Q, weights=weights * 17.5),
        fit(np.repeat(RESPONSES, weights, axis=0), Q),
    )
    assert weighted.n_students == len(RESPONSES)
    assert weighted.deviance * weights.mean() == pytest.approx(repeated.deviance, abs=0.01)
    assert weighted.success == pytest.approx(repeated.success, abs=0.002)


@pytest.mark.parametrize("frame", [pl.DataFrame, pd.DataFrame])
def test_frames_are_matched_by_name(frame):
    items = TRUTH.qmatrix.items
    responses = frame(
        {"student_id": np.arange(3000)} | dict(reversed(list(zip(items, RESPONSES.T, strict=True))))
    )
    qmatrix = frame({"item": list(items)} | dict(zip("xyz", Q.T, strict=True)))
    fitted = fit(responses, qmatrix)
    assert fitted.qmatrix.attributes == ("x", "y", "z")
    assert np.array_equal(fitted.success, fit(RESPONSES, Q).success)
    assert np.array_equal(classify(responses, fitted).mastery, classify(RESPONSES, fitted).mastery)


def test_mix_counts_each_items_own_parameters():
    mixed = fit(RESPONSES, Q, {"item10": "DINA", "item13": "llm"})
    assert (mixed.model, mixed.n_parameters) == ("mixed", 7 + 9 * 2 + 2 + 4 + 4 + 4)


@pytest.mark.parametrize("model", ["GDINA", "DINA", "ACDM", "LLM", "RRUM"])
@pytest.mark.parametrize("seed", range(3))
def test_monotone_fit_never_punishes_an_attribute(model, seed):
    responses = simulate(TRUTH, 120, seed).responses
    responses[:, 9] = 1 - responses[:, 9]
    fitted = fit(responses, Q, model, monotone=True, starts=2)
    lower, upper = np.nonzero((fitted.states[:, None] <= fitted.states).all(axis=2))
    assert fitted.converged
    assert (fitted.success[:, upper] - fitted.success[:, lower]).min() >= -1e-12
    assert 1e-4 - 1e-12 <= fitted.success.min() <= fitted.success.max() <= 1 - 1e-4 + 1e-12


def test_only_a_reversed_item_is_bent():
    responses = simulate(TRUTH, 50_000).responses
    responses[:, 4] = 1 - responses[:, 4]
    bent = monotonicity_violations(pool(responses), fit(responses, Q, monotone=True, starts=1))
    assert list(bent) == ["item5"]
    assert bent["item5"] > 50


def test_items_that_are_truly_level_are_bent_only_within_chance():
    responses = simulate(random_truth(Q, model="DINA"), 5000).responses
    bent = monotonicity_violations(pool(responses), fit(responses, Q, monotone=True, starts=1))
    assert 0 < max(bent.values()) < 3


def test_saturated_fit_that_a_reduced_one_beats_is_restarted():
    stopped, reduced = fit(RESPONSES, Q, starts=1, max_steps=1), fit(RESPONSES, Q, "LLM")
    assert stopped.deviance > reduced.deviance
    improved = at_least_as_good(pool(RESPONSES), stopped, [reduced])
    assert (improved.model, improved.converged) == ("GDINA", True)
    assert improved.deviance == pytest.approx(fit(RESPONSES, Q).deviance, abs=0.01)


def test_lcdm_is_gdina_in_logit_effects():
    lcdm = fit(RESPONSES, Q, "LCDM")
    assert lcdm.deviance == fit(RESPONSES, Q).deviance
    effects = dict(lcdm.effects("item10"))
    assert list(effects) == [(), ("A2",), ("A3",), ("A2", "A3")]
    assert expit(effects[()] + effects["A3",]) == pytest.approx(lcdm.probabilities("item10")["01"])
    assert expit(sum(effects.values())) == pytest.approx(lcdm.probabilities("item10")["11"])


def test_cohorts_share_named_items_and_keep_their_own_shares():
    weaker = replace(TRUTH, shares=TRUTH.shares[::-1])
    renamed = [*TRUTH.qmatrix.items[:-1], "new"]
    cohorts = [
        pool(simulate(TRUTH, 20_000).responses),
        pool(simulate(weaker, 20_000, 1).responses, items=renamed),
    ]
    union = QMatrix((*TRUTH.qmatrix.items, "new"), TRUTH.qmatrix.attributes, np.vstack([Q, Q[-1]]) == 1)
    fitted = fit(cohorts, union, starts=1)
    assert fitted.n_parameters == 2 * 7 + 18 + 12 + 2 * 8
    assert fitted.cohort(0).mastery == pytest.approx(TRUTH.mastery, abs=0.015)
    assert fitted.cohort(1).mastery == pytest.approx(weaker.mastery, abs=0.015)


def test_fixed_items_keep_their_probabilities():
    calibration = fit(RESPONSES, Q)
    later = fit(simulate(TRUTH, 500, 1).responses, Q, start=calibration, fixed=calibration.qmatrix.items)
    assert np.array_equal(later.success, calibration.success)
    assert (later.n_parameters, later.converged) == (7, True)


def test_higher_order_structure_recovers_slopes_with_two_parameters_per_attribute():
    qmatrix = np.vstack([np.eye(6)] * 4)
    fitted = fit(
        simulate(random_truth(qmatrix), 40_000).responses, qmatrix, structure="higher-order", starts=1
    )
    assert (fitted.n_parameters, fitted.converged) == (48 + 12, True)
    assert fitted.attribute_curves == pytest.approx(np.array([[1.5] * 6, np.linspace(1.5, -1.5, 6)]), abs=0.1)


def test_states_that_no_item_tells_apart_go_to_the_first():
    qmatrix = [[1, 0]] * 4 + [[1, 1]] * 4
    responses = simulate(random_truth(qmatrix, model="DINA"), 2000).responses
    assert set(classify(responses, fit(responses, qmatrix, "DINA")).labels) == {"00", "10", "11"}


def test_student_with_no_answers_gets_the_cohorts_mastery():
    fitted = fit(RESPONSES, Q)
    assert classify(np.full((1, len(Q)), np.nan), fitted).mastery[0] == pytest.approx(fitted.mastery)


@pytest.mark.parametrize("model", ["GDINA", "LLM", "RRUM", "ACDM"])
def test_constant_items_and_a_handful_of_students_still_fit(model):
    responses = RESPONSES[:5].copy()
    responses[:, 0], responses[:, -1] = 1, 0
    fitted = fit(responses, Q, model, monotone=True)
    assert fitted.converged
    assert fitted.success[0] @ fitted.shares > 0.999
    assert fitted.success[-1] @ fitted.shares < 0.001


def test_bands_follow_the_probability_rounded_to_two_places():
    assert bands(np.array([0, 0.3549, 0.3551, 0.7049, 0.7051, 1])).tolist() == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"responses": np.where(RESPONSES, np.inf, 0)}, "item1, row .*: inf is not a mark"),
        ({"responses": RESPONSES[:, :5]}, "5 columns for 13 items"),
        ({"responses": RESPONSES[:0]}, "no responses"),
        ({"responses": np.where(np.arange(13) == 2, np.nan, RESPONSES)}, "Nobody answered item3"),
        ({"qmatrix": Q * (np.arange(13) != 1)[:, None]}, "item2 requires no attribute"),
        ({"qmatrix": Q * 2}, "table of 0s and 1s"),
        ({"qmatrix": np.ones((13, 40))}, "40 free attributes"),
        ({"model": "DIANA"}, "no model DIANA"),
        ({"model": {"item99": "DINA"}}, "no row for item99"),
        ({"weights": -np.ones(3000)}, "positive weight"),
        ({"states": ["00", "11"]}, "each of the 3 attributes"),
        ({"starts": 0}, "at least one start"),
        ({"fixed": ["item1"]}, "from a `start`"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        fit(**{"responses": RESPONSES, "qmatrix": Q} | change)
