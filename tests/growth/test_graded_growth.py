"""The growth of students who hold skills by degrees, against a truth that is not the model's."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from benchmarks.diagnosis.degrees import GradedDesign
from benchmarks.growth import calibrated, followed, moved, verdicts
from cdm_engine import Posterior
from cdm_engine.transitions import (
    MISSED,
    Panel,
    Sitting,
    fit_graded_growth,
    graded_throughout,
    link_sittings,
)
from cdm_engine.transitions.graded import both_below

STUDENTS = 1500
IS_TAUGHT = np.arange(STUDENTS) % 2 == 1


@pytest.fixture(scope="module")
def school():
    """Three sittings, with marks. Nobody changes before the second, and half learn before the third."""
    rng = np.random.default_rng(0)
    exam = GradedDesign(STUDENTS, 1, 3, 0.6, top_mark=2).exam(rng)
    before = exam.abilities(STUDENTS, rng)
    after = np.where(IS_TAUGHT[:, None], moved("varied", before, exam, rng) + 0.3, before)
    answers = [exam.sit(each, rng) for each in (before, before, after)]
    sat = [calibrated(each, exam.qmatrix) for each in answers]
    cuts = np.quantile(before, 1 - sat[0].posterior.mastery, axis=0).diagonal()
    return SimpleNamespace(
        q=exam.qmatrix,
        answers=answers,
        sat=sat,
        before=before > cuts,
        after=after > cuts,
        growth=followed(sat, exam.qmatrix.items),
    )


def test_the_first_sitting_keeps_its_published_mastery_and_sets_the_standard(school):
    mastery = school.growth.interval("mastery").estimate
    assert mastery[0] == pytest.approx(school.sat[0].posterior.mastery, abs=0.005)
    assert mastery[2] == pytest.approx(school.after.mean(axis=0), abs=0.03)
    assert school.growth.students.mastery.mean(axis=1) == pytest.approx(mastery, abs=0.02)
    assert school.growth.flows.sum(axis=1) @ school.growth.panel.states == pytest.approx(
        mastery[1:], abs=0.005
    )


def test_growth_is_claimed_only_where_students_changed(school):
    growth = school.growth
    assert growth.directions(growth.is_linked).tolist() == [[0, 0, 0], [1, 1, 1]]
    assert growth.students.gained[0].max() < 0.5
    assert not growth.interval("gain").low[0].any()


def test_students_verdicts_are_as_sure_as_they_are_right(school):
    found = verdicts(school.growth, school.before, school.after, 1)
    assert abs(found["overclaim"]) < 0.03
    assert found["sure wrong"] < 0.03 * found["sure"]
    assert found["said"] > found["cells"] / 2


def test_each_group_has_its_own_gains(school):
    for members in (IS_TAUGHT, ~IS_TAUGHT):
        lacked = ~school.before[members]
        real = (school.after[members] & lacked).sum(axis=0) / lacked.sum(axis=0)
        _, low, high = (each[1] for each in school.growth.of_group(np.flatnonzero(members)).interval("gain"))
        assert ((low <= real) & (real <= high) & (high - low < 0.2)).all()


def pair(first, second, sitting, weights=None):
    sittings = [Sitting(first.patterns, first.posterior.fit.qmatrix), sitting]
    links = {(0, 1): link_sittings(first, second, {item: item for item in sitting.patterns.items})}
    panel = Panel.of(sittings, {}, weights=weights)
    return fit_graded_growth(panel, sittings, [first.posterior, second.posterior], links)


def test_weighted_students_count_for_more(school):
    first, _, last = school.sat
    growth = pair(first, last, Sitting(last.patterns, school.q), weights := 1.0 + 9 * IS_TAUGHT)
    real = np.average(school.after * 1.0 - school.before, axis=0, weights=weights)
    assert growth.interval("change").estimate[0] == pytest.approx(real, abs=0.04)


def test_the_weakest_leaving_is_not_growth_on_a_paper_that_lacks_a_skill(school):
    q, totals = school.q, school.answers[0].sum(axis=1)
    has_stayed, is_kept = totals > np.quantile(totals, 1 / 3), ~q.entries[:, 2]
    short = q.select(np.array(q.items)[is_kept].tolist())
    own = short.mapped(q.attributes[:2], np.eye(3, 2, dtype=bool))
    second = calibrated(school.answers[1][has_stayed][:, is_kept], own)
    rows = np.where(has_stayed, has_stayed.cumsum() - 1, MISSED)
    growth = pair(school.sat[0], second, Sitting(second.patterns, short, rows))
    assert growth.is_linked.tolist() == [[True, True, False]]
    assert not growth.directions(growth.is_linked).any()
    assert growth.interval("change").estimate[0, :2] == pytest.approx(0, abs=0.04)


def test_states_are_followed_if_a_sitting_is_discrete_or_the_skills_are_sharp(school):
    graded = school.sat[0].posterior
    draws = [p._replace(sharpness=np.log([6.0])).vector for p in graded.graded.parameters]
    sharp = replace(graded, graded=replace(graded.graded, vectors=np.array(draws)))
    assert not graded_throughout([graded, Posterior.of(graded.fit)])
    assert not graded_throughout([sharp, sharp])
    assert graded_throughout([replace(sharp, borderline_marks=0.6), sharp])


@pytest.mark.parametrize("correlation", [-0.999, -0.5, 0.8])
def test_the_bivariate_normal_equals_scipy_s(correlation):
    points = np.array([[0, 0], [0, -1], [0.4, -0.3], [-1, -2], [1.5, 0.2]])
    expected = multivariate_normal(cov=[[1, correlation], [correlation, 1]]).cdf(points)
    assert both_below(*points.T, np.array(correlation)) == pytest.approx(expected, abs=1e-4)
