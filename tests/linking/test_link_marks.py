"""Linking and DIF on items of several marks."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, logit

from cdm_engine import fit, fit_2pl, pool, random_truth, simulate
from cdm_engine.data.survey import Sample
from cdm_engine.groups import item_dif
from cdm_engine.linking import Calibration, link_cohorts

BASE = random_truth(np.vstack([*[np.eye(3)] * 4, 1 - np.eye(3)]), steps=[2, 1, 3, 2, 2] * 3)
GROWN = replace(
    BASE, shares=BASE.shares * 1.5 ** BASE.states.sum(axis=1) / (BASE.shares @ 1.5 ** BASE.states.sum(axis=1))
)
ANCHORS = {item: item for item in BASE.items[:12]}


def calibrate(marks):
    patterns = pool(marks)
    fitted = fit(patterns, BASE.qmatrix, monotone=True, starts=1)
    return Calibration(patterns, fitted, fit_2pl(patterns), np.array([fitted.mastery] * 2))


def with_easier_second_step(truth):
    """Of item4."""
    success, row = truth.success.copy(), truth.item_steps.spans["item4"][1]
    success[row] = expit(logit(success[row]) + 1.8)
    return replace(truth, success=success)


def assert_true_changes(link, drifted=()):
    assert [anchor.item for anchor in link.anchors if anchor.has_drifted] == list(drifted)
    drawn = [
        each.states[simulate(each, 10_000, seed)[1]].mean(axis=0) for seed, each in enumerate((BASE, GROWN))
    ]
    for each, change in zip(link.attributes, drawn[1] - drawn[0], strict=True):  # among these very students
        assert each.estimate.low < change < each.estimate.high < each.estimate.low + 0.05
    assert link.scale.mean_interval[0] > 0.2


@pytest.fixture(scope="module")
def first():
    return calibrate(simulate(BASE, 10_000).responses)


def test_an_anchor_drifts_when_one_of_its_steps_does(first):
    later = calibrate(simulate(with_easier_second_step(GROWN), 10_000, 1).responses)
    link = link_cohorts(first, later, ANCHORS)
    assert_true_changes(link, ["item4"])
    moved = BASE.item_steps.at_least(with_easier_second_step(BASE).success) - BASE.item_steps.at_least(
        BASE.success
    )
    assert link.anchors[3].drift == pytest.approx(moved.sum(axis=0) @ GROWN.shares / 2, abs=0.015)


def test_anchors_link_when_their_worth_or_their_pooling_changed(first):
    marks = simulate(GROWN, 10_000, 1).responses * np.r_[2.5, 2, np.ones(13)]
    coarser = replace(BASE.categories["item3"], cuts=(1.0, 3.0))
    patterns = pool(marks, categories={"item3": coarser})
    link = link_cohorts(first, calibrate(patterns), ANCHORS)
    assert_true_changes(link)
    assert not any(anchor.reason for anchor in link.anchors)


def test_a_mark_that_nobody_earns_any_more_shifts_no_step(first):
    marks = simulate(GROWN, 10_000, 1).responses
    marks[marks[:, 0] == 1, 0] = 0
    link = link_cohorts(first, calibrate(marks), ANCHORS)
    assert_true_changes(link, ["item1"])
    assert link.anchors[0].drift < -0.05


def test_an_anchor_with_no_step_in_common_says_so():
    marks, own = simulate(BASE, 2000).responses, BASE.categories["item1"]
    years = [calibrate(pool(marks, categories={"item1": replace(own, cuts=(cut,))})) for cut in (1.0, 2.0)]
    assert link_cohorts(*years, ANCHORS).anchors[0].reason.code == "linking.remarked"


def test_dif_is_found_in_one_step_of_an_item_and_not_in_a_stronger_group():
    truths = BASE, with_easier_second_step(GROWN)
    patterns = pool(np.vstack([simulate(truth, 5000, seed).responses for seed, truth in enumerate(truths)]))
    groups = [Sample(rows, np.ones(5000)) for rows in np.split(patterns.index, 2)]
    fitted = fit(patterns, BASE.qmatrix, monotone=True, starts=1)
    (found,) = item_dif(patterns, groups, fit_2pl(patterns), fitted)
    assert [each.item for each in found if each.has_dif] == ["item4"]
