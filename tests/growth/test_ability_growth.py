"""Growth in one ability, against known truths."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.ability_growth import DESIGNS, Design, covers, followed
from cdm_engine.transitions import fit_ability_growth
from cdm_engine.transitions.ability_model import NODES, AbilityLikelihood
from cdm_engine.transitions.recursion import map_smoothed


def width(interval):
    return float(interval.high - interval.low)


@pytest.fixture(scope="module")
def bent():
    """Several skewed skills, and guessing. A quarter of the students stand still, on average."""
    return followed(DESIGNS["all-three"], 0.4, 0)


def test_skew_and_guessing_do_not_bend_the_change(bent):
    change = bent.growth.cohort.change(0, 1)
    assert change.estimate == pytest.approx(np.diff(bent.abilities.mean(axis=1))[0], abs=0.03)
    assert 0.04 < width(change) < 0.09


def test_each_group_and_student_has_a_change_of_their_own(bent):
    for group in (0, 1):
        change = bent.growth.of_group(np.flatnonzero(bent.groups == group)).change(0, 1)
        assert covers(change, bent.shifts[group])
        assert width(change) < 0.17
    real = np.diff(bent.abilities, axis=0)[0]
    each = bent.growth.of_students(np.arange(len(real)), 0, 1)
    assert 0.93 < covers(each, real) < 0.97
    assert np.mean(each.low[real <= 0] > 0) < 0.025


def test_the_weakest_leaving_is_no_change():
    assert covers(followed(replace(DESIGNS["leavers"], students=2000), 0, 0).growth.cohort.change(0, 1), 0)


def test_weights_and_clusters_bear_on_the_change():
    found = followed(Design(students=800), 0.4, 0)
    panel, is_still = found.growth.likelihood.panel, found.groups == 0
    plain = found.growth.cohort.change(0, 1)

    def change(**design):
        return fit_ability_growth(replace(panel, **design)).cohort.change(0, 1)

    weights = np.where(is_still, 3, 1 / 3)
    assert change(weights=weights / weights.mean()).estimate == pytest.approx(0.4 / 3, abs=0.08)
    halved = change(weights=np.arange(len(panel)) % 2 * 2.0)
    assert width(halved) / width(plain) == pytest.approx(np.sqrt(2), abs=0.2)
    within_groups = found.groups + 4 * (np.arange(len(panel)) % 5)
    assert width(change(clusters=within_groups)) > 1.7 * width(plain)


def test_two_humps_are_fitted_with_light_tails():
    growth = followed(DESIGNS["two-humped"], 0.4, 0).growth
    shares = growth.likelihood.model(growth.mode).shares
    assert shares @ NODES**4 == pytest.approx(1.96, abs=0.5)  # the true kurtosis; a normal's is 3


def test_the_linking_error_is_that_of_the_anchors_moves():
    """A move of 0.15 logits is 0.15 / 1.75 of a deviation on this paper, and 25 anchors average it."""
    design = Design(students=3000, drift=0.15)
    still, moving = (followed(replace(design, drift=each), 0, 1).growth for each in (0, 0.15))
    expected = 0.15 / 1.75 / np.sqrt(25)
    assert np.sqrt(moving.linking[1, 1]) == pytest.approx(expected, rel=0.35)
    assert np.sqrt(still.linking[1, 1]) < expected / 3
    assert fit_ability_growth(moving.likelihood.panel, drifted=0).linking[1, 1] < 0.9 * moving.linking[1, 1]


def test_the_gradient_and_the_scores_are_the_derivative_with_marks_passages_and_absences():
    design = replace(DESIGNS["marks-passages"], students=150, sittings=3, leavers=0.2)
    growth, rng = followed(design, 0.4, 0).growth, np.random.default_rng(0)
    likelihood = AbilityLikelihood.of(growth.likelihood.panel)
    u = growth.mode + rng.normal(0, 0.2, len(growth.mode))
    gradient = likelihood.at(u)[1]
    scores = np.vstack(list(map_smoothed(likelihood.scorer(u), likelihood.panel, likelihood.model(u))))
    assert scores.sum(axis=0) == pytest.approx(gradient, abs=0.02)
    for part in np.split(np.arange(len(u)), [1, 2, len(likelihood.item_scales)]):
        step = np.isin(np.arange(len(u)), part) * rng.choice([-0.005, 0.005], len(u))
        rise = (likelihood.at(u + step)[0] - likelihood.at(u - step)[0]) / 2
        assert rise == pytest.approx(gradient @ step, rel=0.01, abs=0.001)
