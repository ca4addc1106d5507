"""A linked year on the earlier standard, for students who differ continuously."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.students import QMATRIX, Paper
from cdm_engine import classify, fit_2pl, fit_posterior, pool
from cdm_engine.linking import Calibration, abilities_on_standard, chained, link_cohorts, on_standard
from tests.posterior.discrete import discrete_posterior

PAPER = Paper("continuous")
ANCHORS = {item: item for item in QMATRIX.items[:15]}
EVERY_ITEM = {item: item for item in QMATRIX.items}
HARDER = np.repeat([0, -1.5], 15)


def calibrate(*arguments, model=discrete_posterior, students=8000):
    """As in an ingest, only a standard is given the choice of models."""
    patterns = pool(PAPER.answers(students, *arguments), items=QMATRIX.items)
    return Calibration(patterns, model(patterns, QMATRIX), fit_2pl(patterns))


def told(cohort, posterior):
    return classify(cohort.patterns, posterior).mastery.mean(axis=0)


@pytest.fixture(scope="module")
def first():
    return calibrate(0, model=fit_posterior)


@pytest.fixture(scope="module")
def weaker():
    return calibrate(1, -0.8)


@pytest.fixture(scope="module")
def fall(first, weaker):
    """The link to the weaker year on the same paper, and that year's posterior on the standard."""
    link = link_cohorts(first, weaker, EVERY_ITEM)
    return link, on_standard(first, weaker, link)


@pytest.fixture(scope="module")
def equal(first):
    """A year like the first, and its link."""
    year = calibrate(3)
    return year, link_cohorts(first, year, EVERY_ITEM)


def test_a_large_fall_on_the_same_paper_is_no_drift_and_is_published_in_full(first, weaker, fall):
    link, posterior = fall
    assert link.stable == EVERY_ITEM
    changes = told(weaker, posterior) - told(first, first.posterior)
    assert changes == pytest.approx([each.estimate.change for each in link.attributes], abs=0.005)
    assert changes == pytest.approx([-0.29] * 3, abs=0.04)  # Φ(-0.8) - Φ(0)
    assert (told(weaker, weaker.posterior) - told(first, first.posterior) > -0.2).all()
    assert np.array_equal(posterior.cuts, first.posterior.cuts)
    space = first.posterior.space
    assert np.abs(posterior.success_on(space) - first.posterior.success_on(space)).mean() < 0.01


def test_a_harder_paper_lowers_neither_mastery_nor_ability(first):
    harder = calibrate(2, 0, HARDER)
    link = link_cohorts(first, harder, ANCHORS)
    assert (told(harder, harder.posterior) - first.posterior.mastery).mean() < -0.03
    assert told(harder, on_standard(first, harder, link)) == pytest.approx(first.posterior.mastery, abs=0.025)
    theta = abilities_on_standard(first, harder, link).abilities(harder.patterns).theta
    assert theta.mean() == pytest.approx(0, abs=0.04)


def test_linked_mastery_has_joint_draws_that_the_shares_and_the_standard_follow(first, weaker):
    posterior = on_standard(first, weaker, link_cohorts(first, weaker, ANCHORS))
    draws, of_shares = posterior.mastery_draws, posterior.state_draws() @ posterior.fit.states
    assert np.corrcoef(draws.T)[np.triu_indices(3, 1)].mean() > 0.1  # the skills go together
    assert of_shares.std(axis=0) == pytest.approx(draws.std(axis=0), rel=0.3)
    assert (
        np.corrcoef(draws.sum(axis=1), first.posterior.mastery_draws.sum(axis=1))[0, 1]
        > 3 / len(draws) ** 0.5
    )


def test_linked_mastery_is_no_less_sure_after_many_links_on_the_same_anchors():
    before = first = calibrate(0, model=fit_posterior, students=1000)
    for seed in range(10, 15):
        after = calibrate(seed, students=1000)
        link = link_cohorts(before, after, EVERY_ITEM)
        models = on_standard(before, after, link), abilities_on_standard(before, after, link)
        before = Calibration(after.patterns, *models, link=link)
    widths = [np.ptp(each.posterior.intervals()[:2], axis=0).mean() for each in (first, before)]
    assert widths[1] < 1.5 * widths[0]


def test_a_change_from_a_standard_without_its_students_holds_their_sampling_error(first, equal):
    year, with_them = equal
    without = link_cohorts(replace(first, patterns=None), year, EVERY_ITEM)
    for ours, theirs in zip(without.attributes, with_them.attributes, strict=True):
        assert ours.estimate.variance**0.5 == pytest.approx(theirs.estimate.variance**0.5, rel=0.25)
    assert without.scale.sampling[0][0] == pytest.approx(with_them.scale.sampling[0][0], rel=0.25)


def test_a_standard_serves_without_its_students(first, weaker, fall):
    alone, (_, with_them) = replace(first, patterns=None), fall
    without = on_standard(alone, weaker, link_cohorts(alone, weaker, EVERY_ITEM))
    assert without.mastery == pytest.approx(with_them.mastery, abs=0.005)


def test_a_year_between_two_others_adds_almost_nothing_to_their_interval(first, weaker, fall, equal):
    (down, posterior), (last, level) = fall, equal
    between = Calibration(weaker.patterns, posterior, abilities_on_standard(first, weaker, down), link=down)
    up = link_cohorts(between, last, EVERY_ITEM)
    for chain, direct in zip(chained([down, up]).attributes, level.attributes, strict=True):
        assert chain.estimate.change == pytest.approx(direct.estimate.change, abs=0.004)
        assert chain.estimate.sampling == pytest.approx(direct.estimate.sampling, rel=0.5)
