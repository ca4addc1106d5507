import numpy as np
import pytest

from cdm_engine import fit_posterior, pool, random_truth, simulate
from cdm_engine.data.survey import Replicates, Sample
from cdm_engine.groups import Rounding, group_mastery, level_shares, without_hidden_clusters


def paired(count, size):
    """So many schools of this size, as clusters, and as the halves of a jackknife's zones."""
    rows = np.arange(count * size)
    clustered = Sample(rows, np.ones(len(rows)), rows // size)
    replicates = Replicates.of_zones(clustered.weights, rows // size // 2, rows // size % 2 == 1)
    return clustered, clustered._replace(replicates=replicates)


def test_shares_cover_under_a_stratified_survey_of_few_zones():
    """A district has ten zones, whose two schools differ much less than the zones do."""
    rng, (_, group), covered = np.random.default_rng(0), paired(20, 25), []
    strata = np.repeat(np.linspace(0.1, 0.9, 10), 2)
    for _ in range(1000):
        passed = rng.random(500) < np.repeat(strata + rng.uniform(-0.1, 0.1, 20), 25)
        _, low, high = level_shares(group, passed.astype(int), 2)
        covered.append(low[1] < 0.5 < high[1])
    assert 0.93 < np.mean(covered) < 0.99


def test_strata_narrow_a_groups_intervals_and_clusters_widen_them():
    """Zones hold students of like states, but the two schools of a zone are alike."""
    truth, rng = random_truth(np.vstack([np.eye(2)] * 6)), np.random.default_rng(0)
    responses, state = simulate(truth, 6000)
    patterns = pool(responses)
    order = np.argsort(state[:1600] + rng.random(1600) / 2)
    posterior, (clustered, replicated) = fit_posterior(patterns, truth.qmatrix), paired(160, 10)
    designs = [replicated, clustered._replace(clusters=None), clustered]
    found = group_mastery(
        patterns, posterior, [each._replace(rows=patterns.index[order]) for each in designs]
    )
    grades = (responses.sum(axis=1) > 6).astype(int)
    shares = [level_shares(each._replace(rows=order), grades, 2) for each in designs]
    for intervals in ([each.mastery for each in found], shares):
        stratified, simple, wide = (each.high - each.low for each in intervals)
        assert (stratified < 0.85 * simple).all()
        assert (wide > 1.8 * simple).all()


def test_replicates_have_a_degree_of_freedom_for_each_zone_that_a_group_lies_in():
    group = paired(80, 25)[1].take(np.arange(300))
    assert group.sampling().replicate_degrees(group.weights) == pytest.approx(6)


def test_a_rounded_groups_interval_says_no_more_than_its_rounded_figures():
    rounding, found = Rounding(10, 10, 10 / 750), set()
    for size, passed in ((746, 293), (750, 300), (754, 309)):
        shares = level_shares(
            Sample(np.arange(size), np.ones(size)), 1 * (np.arange(size) < passed), 2, rounding
        )
        found.add(tuple(np.transpose(shares)[1]))
    assert found == {(0.4, 0.34, 0.46)}


def test_a_regions_interval_does_not_tell_its_two_hidden_schools_apart():
    """Whether the school of 4 has no pass or only passes, the two together have the same."""
    schools = np.repeat(np.arange(6), [4, 12, 30, 30, 30, 30])
    region, others = Sample(np.arange(136), np.ones(136), schools), np.arange(120) < 50
    cases = [1 * np.append(np.roll(np.arange(16) < 4, shift), others) for shift in (0, 4)]
    merged = without_hidden_clusters(region, schools < 2, 10)
    exposed, covered = ([level_shares(group, each, 2).low[1] for each in cases] for group in (region, merged))
    assert exposed[0] != pytest.approx(exposed[1], abs=1e-4)
    assert covered[0] == pytest.approx(covered[1])


def test_many_hidden_clusters_are_merged_no_further_than_they_must_be():
    schools = np.arange(44) // 4
    merged = without_hidden_clusters(Sample(np.arange(44), np.ones(44), schools), schools >= 0, 10)
    assert np.unique(merged.clusters, return_counts=True)[1].tolist() == [12, 12, 20]
