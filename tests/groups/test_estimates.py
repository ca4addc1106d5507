from dataclasses import replace

import numpy as np
import pytest

import cdm_engine
from cdm_engine.data.survey import Sample, Sampling
from cdm_engine.groups import adjusted_gaps, disattenuated, group_mastery
from cdm_engine.inference.sampling import posterior_of

BASE = cdm_engine.random_truth(np.vstack([*[np.eye(3)] * 3, 1 - np.eye(3)]))


def tilted(growth, **changes):
    shares = BASE.shares * np.exp(BASE.states @ np.broadcast_to(growth, 3))
    return replace(BASE, shares=shares / shares.sum(), **changes)


def cohort(truths, size, seed=0):
    """The pooled answers of one group per truth, their fit, and the groups."""
    drawn = [
        cdm_engine.simulate(truth, size, n).responses for n, truth in enumerate(truths, seed * len(truths))
    ]
    patterns = cdm_engine.pool(np.vstack(drawn))
    groups = [Sample(rows, np.ones(size)) for rows in np.split(patterns.index, len(truths))]
    return patterns, cdm_engine.fit(patterns, BASE.qmatrix, monotone=True, starts=1), groups


def intervals(patterns, fit, groups):
    """(groups, 2, attributes)"""
    return np.array(
        [each.mastery[1:] for each in group_mastery(patterns, posterior_of(patterns, fit), groups)]
    )


def group_shares(patterns, fit, groups):
    return [each.shares for each in group_mastery(patterns, cdm_engine.Posterior.of(fit), groups)]


@pytest.mark.parametrize(("size", "pairs"), [(20_000, 1), (100, 200)])
def test_own_shares_recover_the_gap_that_averaged_posteriors_shrink(size, pairs):
    truths = [tilted(-0.4), tilted(0.4)]
    patterns, fit, groups = cohort(truths * pairs, size)
    own = (np.array(list(group_shares(patterns, fit, groups))) @ fit.states).reshape(pairs, 2, 3)
    averaged = cdm_engine.classify(patterns, fit).mastery.reshape(pairs, 2, size, 3).mean(axis=2)
    gap = (truths[1].mastery - truths[0].mastery).mean()
    assert np.diff(own, axis=1).mean() == pytest.approx(gap, rel=0.04)
    assert np.diff(averaged, axis=1).mean() < 0.92 * gap


def test_a_large_group_has_a_pattern_of_states_of_its_own():
    """The same mastery of each attribute, held together by one group and apart by the other."""
    together, apart = np.array([4, 0, 0, 1, 1, 0, 0, 4]) / 10, np.array([0, 2, 2, 1, 1, 2, 2, 0]) / 10
    patterns, fit, groups = cohort([replace(BASE, shares=each) for each in (together, apart)], 15_000)
    assert np.array(list(group_shares(patterns, fit, groups))) == pytest.approx(
        np.array([together, apart]), abs=0.03
    )


def test_a_weight_of_three_counts_like_three_students():
    patterns, fit, [weak, strong] = cohort([tilted(-1), tilted(1)], 400)
    weighted = Sample(np.r_[weak.rows, strong.rows], np.repeat([3.0, 1], 400))
    repeated = Sample(np.r_[np.tile(weak.rows, 3), strong.rows], np.ones(1600))
    first, second = group_shares(patterns, fit, [weighted, repeated])
    assert first == pytest.approx(second, abs=0.002)


def test_intervals_of_schools_cover_their_mastery():
    truths = [tilted(growth) for growth in np.random.default_rng(0).normal(0, 0.6, (300, 1))]
    patterns, fit, groups = cohort(truths, 40)
    ends = intervals(patterns, fit, groups)
    true = np.array([truth.mastery for truth in truths])
    assert 0.93 < ((ends[:, 0] <= true) & (true <= ends[:, 1])).mean() < 0.985


@pytest.fixture(scope="module")
def clear():
    """On a paper that leaves little doubt: the patterns, their posterior, and the rows of every master."""
    truth = cdm_engine.random_truth(np.vstack([np.eye(3)] * 8))
    responses, state = cdm_engine.simulate(truth, 16_000)
    patterns = cdm_engine.pool(responses)
    return patterns, cdm_engine.fit_posterior(patterns, truth.qmatrix), patterns.index[state == 7]


@pytest.mark.parametrize(
    ("size", "lowest", "highest"), [(10, 0.6, 0.85), (300, 0.96, 0.995), (2000, 0.98, 0.9999)]
)
def test_a_group_in_which_everyone_holds_every_skill_has_a_binomial_interval(clear, size, lowest, highest):
    patterns, posterior, masters = clear
    group = Sample(masters[:size], np.ones(size))
    [found] = group_mastery(patterns, posterior, [group])
    assert len(group.rows) == size
    assert ((lowest < found.mastery.low) & (found.mastery.low < highest) & (found.mastery.high > 0.999)).all()


def test_a_gap_that_is_only_the_regions_vanishes_within_regions():
    """Private schools lie mostly in the strong region, and add 0.3 to whoever attends them."""
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        region, weights = rng.integers(0, 2, 1000), rng.uniform(1, 3, 1000)
        private = (rng.random(1000) < 0.2 + 0.6 * region).astype(int)
        values = rng.normal(size=(1000, 2)) + np.column_stack([region, region + 0.3 * private])
        _, gap, error = adjusted_gaps(Sample(np.arange(1000), weights), values, private, region)
        covered.append(np.abs(gap[1] - [0, 0.3 * np.average(1 - private, weights=weights)]) < 1.96 * error[1])
    assert 0.92 < np.mean(covered) < 0.98


def test_disattenuated_abilities_recover_a_gap_that_posterior_means_understate():
    rng = np.random.default_rng(0)
    true = rng.normal(size=40_000) + np.repeat([0, 0.5], 20_000)
    reliability = true.var() / (true.var() + 0.5)
    means = reliability * (true + rng.normal(0, 0.5**0.5, 40_000))
    stretched = disattenuated(means[:, None], np.ones(40_000), np.array([[true.var()]]))
    assert np.diff(stretched.reshape(2, -1).mean(axis=1)) == pytest.approx(0.5, abs=0.03)


def test_the_design_effect_of_identical_schoolmates_is_the_size_of_a_school():
    values = np.repeat(np.random.default_rng(0).random((500, 1)), 20, axis=0)
    rows, equal, unequal = np.arange(10_000), np.ones(10_000), np.tile([0.5, 1.5], 5000)
    schools, weighted = Sampling.of_students(rows, equal, rows // 20, 10_000), Sampling(unequal**2)
    assert schools.design_effects(equal, values) == pytest.approx(20, rel=0.01)
    assert weighted.design_effects(unequal, values) == pytest.approx(1.25)


def test_intervals_of_large_groups_include_the_error_that_they_share_in_the_items():
    weak = 0.5 + 0.6 * (BASE.success - 0.5)
    truths, covered = [tilted(growth, success=weak) for growth in (-0.4, 0.4)], []
    for seed in range(15):
        patterns, fit, groups = cohort(truths, 4000, seed)
        ends = intervals(patterns, fit, groups)
        covered += [
            (low <= t.mastery) & (t.mastery <= high) for t, (low, high) in zip(truths, ends, strict=True)
        ]
    assert np.mean(covered) > 0.9
