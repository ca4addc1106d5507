"""Marks: their categories, the sequential models, and the generalised partial credit model."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax

from cdm_engine import Categories, QMatrix, Truth, fit, fit_2pl, pool, random_truth, refit, simulate
from cdm_engine.model.items import MODELS

Q = np.vstack([np.eye(3), np.eye(3), np.eye(3), 1 - np.eye(3)]).astype(int)
TOPS = [1, 2, 3] * 4
TRUTH = random_truth(Q, steps=TOPS)
MARKS = simulate(TRUTH, 3000).responses


def categories(students):
    return Categories.of(list(students), np.array(list(students.values())))


@pytest.mark.parametrize(
    ("students", "cuts"),
    [
        ({0: 50, 2: 50}, (2,)),
        ({0: 3, 1: 2}, (1,)),
        ({0: 99}, (1,)),
        ({2: 99}, (2,)),
        ({-1: 50, -0.25: 5, 0: 5, 0.83: 20, 2.5: 20}, (0.83, 2.5)),
        ({1: 20, 2: 20, 3: 20, np.nan: 20}, (2, 3)),
        ({0: 50, 1: 10, 2: 50}, (1, 2)),
        ({0: 50, 1: 50, 2: 9}, (1,)),
        ({0: 50, 0.5: 9, 3: 50}, (3,)),
        ({0: 50, 2.5: 9, 3: 50}, (2.5,)),
        ({0: 50, 3: 6, 4: 6, 8: 50}, (3, 8)),
    ],
)
def test_categories_are_the_marks_that_occur_with_rare_ones_pooled(students, cuts):
    assert categories(students).cuts == cuts
    assert Categories.of(np.repeat(list(students), list(students.values()))).cuts == cuts


@pytest.mark.parametrize("decimals", [0, 1, 6])
def test_a_long_scale_is_pooled_into_eight_categories_that_keep_its_variance(decimals):
    marks = np.random.default_rng(0).normal(12, 4, 20_000).clip(0, 25).round(decimals)
    numbers = Categories.of(marks)(marks)
    assert numbers.max() == 7
    assert np.corrcoef((np.bincount(numbers, marks) / np.bincount(numbers))[numbers], marks)[0, 1] > 0.97


def test_unseen_marks_fall_between_the_cuts_in_any_precision():
    rule = categories({0: 20, 0.83: 20, 2: 20})
    for kind in np.float32, np.float64:
        assert rule(np.array([-1, 0.5, 0.83, 1.5, 2, 7, np.nan], kind)).tolist() == [0, 0, 1, 1, 2, 2, -1]


@pytest.mark.parametrize("seed", range(10))
def test_pooling_marks_loses_nothing(seed):
    rng = np.random.default_rng(seed)
    tops = rng.integers(1, 8, rng.integers(1, 40))
    marks = np.where(
        rng.random((900, len(tops))) < 0.05, np.nan, rng.integers(tops + 1, size=(900, len(tops)))
    )
    patterns = pool(np.vstack([marks, marks]) * 2.5)
    assert np.array_equal(patterns.answers[patterns.index[:900]], np.nan_to_num(marks, nan=-1))
    assert len(np.unique(patterns.answers, axis=0)) == len(patterns.answers)


@pytest.mark.parametrize("model", MODELS)
def test_each_sequential_model_recovers_its_own_truth(model):
    truth = random_truth(Q, model=model, seed=1, steps=TOPS)
    marks = simulate(truth, 30_000).responses.astype(float)
    marks[np.random.default_rng(0).random(marks.shape) < 0.1] = np.nan
    fitted = fit(marks, Q, model, starts=1, monotone=model != "LCDM")
    reaching = truth.item_steps.at_least(truth.success) / truth.success * truth.shares
    assert fitted.converged
    assert fitted.mastery == pytest.approx(truth.mastery, abs=0.015)
    assert (np.abs(fitted.success - truth.success) * reaching).sum(axis=1).max() < 0.01


def test_what_marks_are_worth_changes_no_fit():
    worth = np.where(MARKS == 0, -0.25, MARKS**2 * 0.83)
    assert fit(worth, Q, starts=1).deviance == fit(MARKS, Q, starts=1).deviance
    assert fit_2pl(worth).deviance == fit_2pl(MARKS).deviance


def test_late_scripts_that_lack_a_category_keep_their_steps():
    fitted = fit(MARKS, Q, starts=1)
    late = np.array([[0, 0, 0] * 4, [1, 2, 3] * 4])
    for given in late, pool(late), late + 0.5, np.where(late, late + 4, 0):
        patterns = fitted.pooled(given)
        assert np.array_equal(patterns.answers[patterns.index], late)
    some = fitted.pooled(pool(pool(late), items=["item6", "item2"]))
    assert np.array_equal(fitted.success_for(some), fitted.success[[9, 10, 11, 1, 2]])


def test_scripts_that_were_pooled_across_a_step_are_refused():
    with pytest.raises(ValueError, match="item2 was pooled across a step"):
        fit(MARKS, Q, starts=1).pooled(pool(MARKS[:15]))


def test_fixed_items_keep_their_steps_in_a_year_that_lacks_a_mark():
    later = np.where(MARKS == 2, 1, MARKS)[:500]
    first, ability = fit(MARKS, Q, starts=1), fit_2pl(MARKS)
    assert np.array_equal(fit(later, Q, start=first, fixed=first.items).success, first.success)
    assert np.array_equal(fit_2pl(later, start=ability, fixed=first.items).intercept, ability.intercept)


def test_cohorts_share_the_steps_that_both_can_tell_apart():
    later = simulate(TRUTH, 3000, 1).responses
    later[:, 1] = np.where(later[:, 1] == 1, 0, later[:, 1])  # nobody has 1
    later[5:, 2] = later[5:, 2].clip(max=2)  # few have 3
    later[:5, 2] = 3
    both = fit([pool(MARKS), pool(later)], Q, starts=1)
    assert (both.categories["item2"].cuts, both.categories["item3"].cuts) == ((1, 2), (1, 2))


def test_each_step_can_have_its_own_model_and_a_refit_keeps_them():
    mixed = fit(MARKS, Q, {"item11": "DINA", "item12": ("LLM", "DINO")}, starts=1)
    assert mixed.models[-6:] == ("GDINA", "DINA", "DINA", "LLM", "DINO", "GDINA")
    assert mixed.n_parameters == 7 + 18 * 2 + 4 + 2 + 2 + 3 + 2 + 4
    assert refit(pool(MARKS), mixed).models == fit(MARKS, Q, mixed.models, starts=1).models == mixed.models


BY_STEP = QMatrix.of(
    pl.DataFrame(
        {
            "item": ["a", "b", "a", "a"],
            "step": [3, 1, 1, 2],
            "x": [0, 1, 1, 0],
            "y": [0, 0, 0, 1],
            "z": [1, 0, 0, 0],
        }
    )
)


@pytest.mark.parametrize(
    ("students", "rows"),
    [
        ({0: 20, 1: 20, 2: 20, 3: 20}, ["100", "010", "001"]),
        ({0: 20, 2: 20, 3: 20}, ["110", "001"]),
        ({0: 20, 1: 20}, ["100"]),
        ({0: 20, 0.5: 1, 2: 20, 5: 20}, ["110", "001"]),
    ],
)
def test_a_step_of_the_model_requires_what_its_stated_steps_do(students, rows):
    found = BY_STEP.step_rows({"a": categories(students), "b": Categories.up_to(2)})
    assert ["".join(map(str, row)) for row in found.astype(int)] == [*rows, "100", "100"]


def test_steps_that_do_not_match_the_marks_are_named():
    with pytest.raises(ValueError, match="gives a 3 steps, which do not match its marks: 0, 1, 2, 3, 4"):
        BY_STEP.step_rows({"a": Categories.up_to(4), "b": Categories.up_to(1)})
    with pytest.raises(ValueError, match="steps of a must be numbered"):
        QMatrix.of(pl.DataFrame({"item": ["a", "a"], "step": [1, 3], "x": [1, 1]}))


def test_simulated_marks_follow_the_steps_of_a_truth_file():
    steps = [
        {"item": "a", "step": 2, "q": "01", "success": {"0": 0.1, "1": 0.5}},
        {"item": "a", "step": 1, "q": "10", "success": {"0": 0.2, "1": 0.8}},
    ]
    truth = Truth.from_dict({"attributes": ["x", "y"], "state_shares": {"10": 1}, "items": steps})
    marks = simulate(truth, 50_000).responses
    assert np.bincount(marks[:, 0]) / 50_000 == pytest.approx([0.2, 0.72, 0.08], abs=0.006)
    worth = replace(truth, categories={"a": Categories((1.5, 4), (0, 1.5, 4))})
    assert np.array_equal(simulate(worth, 50_000).responses, np.array([0, 1.5, 4])[marks])


def test_partial_credit_model_recovers_steps_that_are_out_of_order():
    rng, slopes = np.random.default_rng(0), np.linspace(0.6, 1.6, 9)
    difficulties = [[1, -1, 0.5], [0.3], [-0.5, 0.5]] * 3
    theta, marks = rng.normal(size=(30_000, 1)), []
    for slope, steps in zip(slopes, difficulties, strict=True):
        chances = softmax(np.pad(slope * (theta - steps), ((0, 0), (1, 0))).cumsum(axis=1), axis=1)
        marks.append((chances.cumsum(axis=1) < rng.random(theta.shape)).sum(axis=1))
    fitted = fit_2pl(np.transpose(marks))
    assert (fitted.converged, fitted.n_parameters) == (True, 9 + 18)
    assert fitted.discrimination == pytest.approx(slopes, abs=0.06)
    assert fitted.difficulty == pytest.approx(np.hstack(difficulties), abs=0.1)
    abilities = fitted.abilities(np.transpose(marks))
    assert np.std((abilities.theta - theta[:, 0]) / abilities.standard_error) == pytest.approx(1, abs=0.02)
