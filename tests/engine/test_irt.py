import numpy as np
import pytest
from scipy.special import expit

from cdm_engine import fit_2pl, pool

SLOPES, DIFFICULTIES = np.linspace(0.6, 2, 15), np.linspace(1.5, -1.5, 15)


def draw(students, mean=0.0, deviation=1.0, seed=0, repeats=1):
    rng = np.random.default_rng(seed)
    theta = rng.normal(mean, deviation, (students, 1))
    success = np.tile(expit(SLOPES * (theta - DIFFICULTIES)), repeats)
    return (rng.random(success.shape) < success).astype(float), theta.ravel()


def test_2pl_recovers_its_truth_and_knows_its_errors():
    responses, theta = draw(50_000)
    fitted = fit_2pl(responses)
    assert (fitted.converged, fitted.n_parameters) == (True, 30)
    assert fitted.discrimination == pytest.approx(SLOPES, abs=0.06)
    assert fitted.difficulty == pytest.approx(DIFFICULTIES, abs=0.06)
    abilities = fitted.abilities(responses)
    assert np.std((abilities.theta - theta) / abilities.standard_error) == pytest.approx(1, abs=0.02)


def test_second_cohort_is_placed_on_the_scale_of_the_first():
    first, second = pool(draw(20_000)[0]), pool(draw(20_000, 0.4, 1.2, seed=1)[0])
    for fitted in fit_2pl([first, second]), fit_2pl(second, start=fit_2pl(first), fixed=first.items):
        assert (fitted.means[-1], fitted.deviations[-1]) == pytest.approx((0.4, 1.2), abs=0.04)


def test_long_test_neither_underflows_nor_snaps_to_the_grid():
    responses, theta = draw(300, repeats=100)
    fitted = fit_2pl(responses)
    assert fitted.converged
    assert np.corrcoef(fitted.abilities(responses).theta, theta)[0, 1] > 0.997


def test_item_that_everyone_gets_right_changes_no_ability():
    responses, _ = draw(1000)
    padded = np.column_stack([responses, np.ones(1000)])
    assert fit_2pl(padded).abilities(padded).theta == pytest.approx(
        fit_2pl(responses).abilities(responses).theta, abs=0.005
    )


def test_step_limit_is_not_convergence():
    assert not fit_2pl(draw(1000)[0], max_steps=2).converged
