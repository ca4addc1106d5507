"""Plausible values of simulated students, whose true abilities are known."""

import numpy as np
import pytest
from scipy.special import expit, stdtrit

from benchmarks.plausible import Population
from cdm_engine import fit_2pl, pool
from cdm_engine.data.survey import Sample
from cdm_engine.inference.plausible import plausible_values
from cdm_engine.inference.regression import is_told_by


def drawn(model, patterns, *groupings, weights=None, **options):
    weights = np.ones(len(patterns.index)) if weights is None else weights
    return plausible_values(model, patterns, Sample(patterns.index, weights), groupings, **options)


def sat(theta, items=15, passage_effects=0, **options):
    """The 2PL and the patterns of students of these abilities."""
    logits = 1.4 * (theta[:, None] - np.linspace(-1.2, 1.2, items)) + passage_effects
    answers = np.random.default_rng(1).random(logits.shape) < expit(logits)
    patterns = pool(answers.astype(float), **options)
    return fit_2pl(patterns), patterns


@pytest.fixture(scope="module")
def schools():
    """4,000 schools of ten, in four regions."""
    population = Population(1, 4000, 0)
    cohort = population.cohort(40_000)
    model, patterns = population.calibrated(cohort)
    values = drawn(model, patterns, cohort.school, cohort.school % 4, cohort.sex)[..., 0]
    return cohort, values, model.abilities(patterns).theta


def test_groups_means_and_deviations_are_recovered_where_scores_understate_them(schools):
    cohort, values, scores = schools
    for own in cohort.groups:
        assert values[:, own].mean() == pytest.approx(cohort.truth[own].mean(), abs=0.03)
        assert values[:, own].std(axis=1).mean() == pytest.approx(cohort.truth[own].std(), abs=0.03)
    widest = cohort.groups[0]
    assert scores[widest].std() < cohort.truth[widest].std() - 0.06


def test_small_schools_differ_as_much_as_they_truly_do_and_their_draws_cover_their_means(schools):
    cohort, values, _ = schools
    school = np.unique(cohort.school, return_inverse=True)[1]
    truth, *means = (np.bincount(school, each) / np.bincount(school) for each in (*cohort.truth.T, *values))
    assert np.std(means, axis=1).mean() == pytest.approx(truth.std(), abs=0.01)
    reach = stdtrit(9, 0.975) * np.sqrt(1.1) * np.std(means, axis=0, ddof=1)
    assert 0.93 < np.mean(np.abs(np.mean(means, axis=0) - truth) < reach) < 0.97


def test_the_draws_of_a_groups_mean_vary_with_the_regression_too():
    """With reliability r, a drawn regression multiplies their variance by 1 / r."""
    rng = np.random.default_rng(0)
    group = np.arange(3000) % 2
    model, patterns = sat(rng.normal(group - 0.5), items=3)
    values = drawn(model, patterns, group, draws=150)[:, group == 0, 0]
    if_it_were_known = values.var(axis=0).mean() / values.shape[1]
    assert 1.5 < values.mean(axis=1).var() / if_it_were_known < 3.5


def test_a_gap_in_one_skill_stays_in_that_skill_whatever_the_threads(monkeypatch):
    monkeypatch.setattr("cdm_engine.inference.plausible.WORK", 1)
    population = Population(3, 300, 0)
    cohort = population.cohort(6000)
    model, patterns = population.calibrated(cohort)
    found = []
    for threads in "1", "3":
        monkeypatch.setenv("COGPATH_THREADS", threads)
        found.append(drawn(model, patterns, cohort.school, cohort.sex))
    assert np.array_equal(*found)
    true, gaps = (
        each[:, cohort.sex == 1].mean(axis=(0, 1)) - each[:, cohort.sex == 0].mean(axis=(0, 1))
        for each in (cohort.truth[None], found[0])
    )
    assert true[0] > 0.35
    assert gaps == pytest.approx(true, abs=0.06)


def test_weights_undo_a_sample_that_favours_the_able():
    rng = np.random.default_rng(0)
    theta, group = rng.normal(size=30_000), np.arange(30_000) % 2
    chances = np.where(group & (theta < 0), 0.2, 1)
    kept = rng.random(len(theta)) < chances
    theta, group, weights = theta[kept], group[kept], 1 / chances[kept]
    values = drawn(*sat(theta, 6, weights=weights), group, weights=weights)[..., 0].mean(axis=0)
    found, true = (np.average(each, weights=weights * group) for each in (values, theta))
    assert found == pytest.approx(true, abs=0.03)


def test_a_gap_that_differs_between_regions_is_kept_in_each():
    region, sex = np.arange(20_000) % 2, np.arange(20_000) // 2 % 2
    theta = np.random.default_rng(0).normal(0.8 * (region == sex) - 0.4, 0.9)
    values, own = drawn(*sat(theta, 6), region, sex)[..., 0], (region == 0) & (sex == 0)
    assert values[:, own].mean() == pytest.approx(theta[own].mean(), abs=0.04)


def test_answers_to_one_passage_count_for_less():
    rng = np.random.default_rng(0)
    effects = np.tile(rng.normal(0, 1.5, (4000, 3)), 5)
    passages = {f"item{n + 1}": str(n % 3) for n in range(15)}
    model, patterns = sat(rng.normal(size=4000), 15, effects, passages=passages)
    spread = drawn(model, patterns)[..., 0].var(axis=0, ddof=1).mean()
    assert spread == pytest.approx(np.mean(model.abilities(patterns).standard_error ** 2), rel=0.05)


def test_a_grade_is_told_by_the_total_and_a_selective_school_is_not():
    rng = np.random.default_rng(0)
    theta = rng.normal(size=3000)
    totals = rng.binomial(40, expit(theta))
    assert is_told_by(np.digitize(totals, [15, 25]), totals)
    assert is_told_by((totals > 35).astype(int), totals)
    assert not is_told_by((theta > 1.5).astype(int), totals)
    assert not is_told_by(np.arange(3000), totals)
    assert not is_told_by(np.arange(8) % 2, np.arange(8))
