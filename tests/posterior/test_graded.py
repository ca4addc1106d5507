"""The graded model, on students of multidimensional item response theory, whose skills are known."""

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.optimize import brentq
from scipy.special import expit, ndtr

from benchmarks.diagnosis.degrees import GradedDesign
from benchmarks.diagnosis.graded import outcome
from cdm_engine import classify, fit_posterior, pool
from cdm_engine.data.survey import Sample
from cdm_engine.groups import group_mastery
from cdm_engine.inference.cuts import UnreachableStandard
from cdm_engine.storage import pack, posterior_arrays, posterior_from, unpack
from tests.posterior.discrete import discrete_posterior

RNG = np.random.default_rng(0)
EXAM = GradedDesign(3000, 1, 3, 0.6, "all-of", guess=0.15, top_mark=2).exam(RNG)
ABILITIES = EXAM.abilities(3000, RNG)
RESPONSES = EXAM.sit(ABILITIES, RNG)
PATTERNS = pool(RESPONSES, items=EXAM.qmatrix.items)


@pytest.fixture(scope="module")
def graded():
    return fit_posterior(PATTERNS, EXAM.qmatrix)


@pytest.fixture(scope="module")
def discrete():
    return discrete_posterior(PATTERNS, EXAM.qmatrix)


def test_it_is_right_as_often_as_it_claims_where_the_discrete_model_is_too_sure(graded, discrete):
    ours, theirs = (outcome(EXAM, ABILITIES, PATTERNS, each) for each in (graded, discrete))
    assert ours.is_graded
    assert abs(ours.excess) < 0.02 < 0.04 < theirs.excess
    assert ours.wrong < 0.03 < theirs.wrong
    assert ours.right > theirs.right - 0.005
    assert 0.92 < ours.covered < 0.97


def test_the_cuts_leave_the_discrete_models_shares_and_intervals(graded, discrete):
    assert graded.mastery == pytest.approx(discrete.mastery, abs=1e-4)
    assert np.array(graded.intervals()) == pytest.approx(np.array(discrete.intervals()), abs=1e-4)
    assert np.array_equal(graded.is_determined, discrete.is_determined)
    assert classify(PATTERNS, graded).mastery.mean(axis=0) == pytest.approx(graded.mastery, abs=0.002)


def test_state_shares_are_those_of_the_students_above_the_cuts(graded):
    held = EXAM.cuts(graded.mastery) < ABILITIES
    true = (held[:, None] == graded.fit.states).all(axis=2).mean(axis=0)
    assert graded.shares == pytest.approx(true, abs=0.025)


def test_the_discrete_model_diagnoses_students_who_clearly_follow_it(exam):
    assert exam.posterior.mastery_model == "discrete"


@pytest.mark.parametrize("stated", [{"model": "DINA"}, {"states": ["000", "100", "110", "111"]}])
def test_a_stated_model_or_hierarchy_is_discrete_and_has_no_borderline(stated):
    assert fit_posterior(RESPONSES[:100], EXAM.qmatrix, **stated).mastery_model == "discrete"
    with pytest.raises(ValueError, match="needs graded skills"):
        fit_posterior(RESPONSES[:100], EXAM.qmatrix, borderline_marks=0.5, **stated)


def test_a_borderline_master_earns_the_boards_share_of_the_marks():
    posterior = fit_posterior(PATTERNS, EXAM.qmatrix, borderline_marks=0.6)
    rng = np.random.default_rng(1)
    abilities = EXAM.abilities(100_000, rng)
    marks, is_near = EXAM.sit(abilities, rng), np.abs(abilities - EXAM.cuts(posterior.mastery)) < 0.1
    earned = [
        marks[near][:, own].sum(axis=1).mean() / EXAM.steps.counts[own].sum()
        for near, own in zip(is_near.T, EXAM.qmatrix.entries.T, strict=True)
    ]
    assert earned == pytest.approx([0.6] * 3, abs=0.02)
    assert outcome(EXAM, ABILITIES, PATTERNS, posterior).excess < 0.02


@pytest.mark.parametrize(("least", "range_"), [(0, 20), (2, 4)])
def test_the_borderline_is_a_share_of_all_the_marks_however_they_are_pooled(least, range_):
    rng, easiness = np.random.default_rng(3), np.linspace(-0.6, 0.6, 6)
    marks = least + rng.binomial(range_, expit(1.3 * rng.standard_normal((1000, 1)) + easiness))
    posterior = fit_posterior(marks, np.ones((6, 1)), borderline_marks=0.7)
    cut = brentq(lambda z: least + range_ * expit(1.3 * z + easiness).mean() - 0.7 * (least + range_), -4, 4)
    assert posterior.mastery == pytest.approx(ndtr(-cut), abs=0.03)


def test_an_undetermined_skill_with_no_borderline_does_not_stop_the_others():
    answers = np.column_stack([RESPONSES[:300], np.ones(300)])
    posterior = fit_posterior(answers, block_diag(EXAM.qmatrix.entries, 1), borderline_marks=0.6)
    assert posterior.is_determined.tolist() == [True, True, True, False]


def test_a_borderline_that_guessing_passes_is_refused():
    with pytest.raises(UnreachableStandard, match="Students earn from"):
        fit_posterior(RESPONSES[:100], EXAM.qmatrix, borderline_marks=0.01)


@pytest.mark.parametrize(("students", "gap"), [(1500, -1), (6000, 1), (6000, [0.8, 0, -0.5])])
def test_a_distant_group_has_its_true_shares_above_the_cuts(graded, students, gap):
    rng = np.random.default_rng(2)
    abilities = EXAM.abilities(students, rng) + gap
    patterns = graded.fit.pooled(EXAM.sit(abilities, rng))
    [found] = group_mastery(patterns, graded, [Sample(patterns.index, np.ones(students))])
    assert found.mastery.estimate == pytest.approx(
        (abilities > EXAM.cuts(graded.mastery)).mean(axis=0), abs=0.04
    )
    assert found.shares @ graded.fit.states == pytest.approx(found.mastery.estimate, abs=1e-3)


def test_a_stored_posterior_scores_a_row_as_it_was_scored_in_its_cohort(graded):
    stored = posterior_from(unpack(pack(posterior_arrays(graded))))
    alone, together = classify(RESPONSES[:1], stored), classify(PATTERNS, graded)
    for name in ("state", "mastery", "scores", "score_errors"):
        assert getattr(alone, name)[0] == pytest.approx(getattr(together, name)[0], abs=1e-9)
