import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import cdm_engine
from cdm_engine import QMatrix, Truth
from cdm_engine.data.survey import Sampling
from cdm_engine.intervals import mastery_intervals
from cdm_engine.linking import Calibration, link_cohorts


def calibrate(truth, students, seed, model="GDINA", responses=None, intervals=False):
    responses = cdm_engine.simulate(truth, students, seed).responses if responses is None else responses
    patterns = cdm_engine.pool(responses, items=truth.qmatrix.items)
    fit = cdm_engine.fit(patterns, truth.qmatrix, model, monotone=True, starts=1)
    ends = mastery_intervals(patterns, fit)[:2] if intervals else [fit.mastery] * 2
    return Calibration(patterns, fit, cdm_engine.fit_2pl(patterns), np.array(ends))


def same(items):
    return {item: item for item in items}


def changes(link):
    return [each.estimate and each.estimate.change for each in link.attributes]


def drifted(link):
    return [anchor.item for anchor in link.anchors if anchor.has_drifted]


@pytest.fixture(scope="module")
def first(papers):
    return calibrate(papers.truth(), 20_000, 1)


@pytest.fixture(scope="module")
def grown(papers):
    return calibrate(papers.truth(growth=0.3), 20_000, 2)


def test_the_linked_years_show_their_true_changes_and_only_the_anchor_that_drifted(shared_data):
    folder = shared_data / "linked-years-sim"
    truths = [
        Truth.from_dict(json.loads((folder / f"{y}/truth.json").read_text())) for y in (2020, 2021, 2022)
    ]
    years = [calibrate(truth, 50_000, seed) for seed, truth in enumerate(truths)]
    anchors = same((folder / "anchors.csv").read_text().split()[1:])
    rise, level = (link_cohorts(*years[n : n + 2], anchors) for n in (0, 1))
    assert changes(rise) == pytest.approx(truths[1].mastery - truths[0].mastery, abs=0.015)
    assert changes(level) == pytest.approx([0] * 5, abs=0.015)
    assert (drifted(rise), drifted(level)) == ([], ["anchor03"])


def test_harder_new_items_do_not_look_like_a_weaker_cohort(papers, first):
    harder = calibrate(papers.truth(easier=dict.fromkeys(range(9, 18), -0.8)), 20_000, 2)
    link = link_cohorts(first, harder, same(papers.items[:9]))
    assert link.kind == "anchored"
    assert changes(link) == pytest.approx([0, 0, 0], abs=0.015)
    assert link.scale.mean_interval[0] < 0 < link.scale.mean_interval[1]


def test_the_same_form_gives_the_changes_in_mastery_and_in_states(papers, first, grown):
    link, before, after = link_cohorts(first, grown, same(papers.items)), papers.truth(), papers.truth(0.3)
    assert link.kind == "same_form"
    assert changes(link) == pytest.approx(after.mastery - before.mastery, abs=0.015)
    assert [each.change for each in link.states.values()] == pytest.approx(
        after.shares - before.shares, abs=0.015
    )
    assert link.scale.mean_interval[0] > 0.1


def test_drift_is_measured_and_left_out(papers, first):
    truth = papers.truth(easier={0: 0.8, 13: -0.8})
    link = link_cohorts(first, calibrate(truth, 20_000, 2), same(papers.items))
    assert drifted(link) == ["item01", "item14"]
    true_drift = (truth.success - papers.base.success) @ truth.shares
    assert [anchor.drift for anchor in link.anchors] == pytest.approx(true_drift, abs=0.02)
    assert changes(link) == pytest.approx([0, 0, 0], abs=0.015)


@pytest.mark.parametrize(
    ("seed", "model", "growth"), [(0, "GDINA", -0.2), (2, "GDINA", 0.2), (7, "DINA", 0.4)]
)
def test_a_leak_that_raises_only_the_guess_is_laid_to_the_anchor_that_leaked(seed, model, growth):
    """A1 has three anchors, of which two require it alone. A shift cannot tell the leak from more masters."""
    alone = np.eye(3)
    anchors = [alone[0], alone[0], alone[0] + alone[1], *alone[1:], *alone[1:], alone[1] + alone[2]]
    base = cdm_engine.random_truth(np.vstack([anchors, *[alone] * 3]), model=model, seed=seed)
    truths = []
    for guess, tilt in ((0.16, 0), (0.46, growth)):
        success, shares = base.success.copy(), base.shares * np.exp(tilt * base.states.sum(axis=1))
        success[0, ~base.states[:, 0]] = guess
        truths.append(replace(base, success=success, shares=shares / shares.sum()))
    link = link_cohorts(*(calibrate(each, 50_000, n) for n, each in enumerate(truths)), same(base.items[:8]))
    assert drifted(link) == ["item1"]
    assert link.attributes[0].is_determined
    assert changes(link) == pytest.approx(truths[1].mastery - truths[0].mastery, abs=0.015)


def test_drift_too_small_to_flag_becomes_linking_error(papers, first):
    def error(size):
        later = calibrate(papers.truth(easier={0: size, 3: -size, 6: size}), 20_000, 2)
        link = link_cohorts(first, later, same(papers.items[:9]), drift=0.1)
        assert not drifted(link)
        return link.attributes[0].estimate.linking_error

    assert error(0.25) > 0.005 > error(0)


def test_a_different_paper_declared_the_same_is_not_linked(papers, first):
    other = papers.truth(easier={row: (-1) ** row * (0.7 + row / 20) for row in range(18)})
    link = link_cohorts(first, calibrate(other, 20_000, 2), same(papers.items))
    assert (link.kind, changes(link), link.scale) == ("unlinked", [None] * 3, None)
    assert link.reason.code == "linking.mostly_drifted"


def test_an_attribute_that_no_anchor_requires_has_no_change(first, grown):
    link = link_cohorts(first, grown, same(["item01", "item02", "item04", "item05"]))
    assert [change is None for change in changes(link)] == [False, False, True]
    assert list(link.states) == ["00-", "01-", "10-", "11-"]
    assert link.reason.code == "linking.partial"


def test_two_anchors_do_not_link_abilities(first, grown):
    link = link_cohorts(first, grown, same(["item01", "item02"]))
    assert (link.kind, link.scale) == ("anchored", None)


def test_a_lone_anchor_cannot_be_seen_to_drift(first, grown):
    assert link_cohorts(first, grown, same(["item01"])).stable == same(["item01"])


def test_years_compare_on_the_attributes_that_they_share(papers, first):
    q, truth = papers.base.qmatrix, papers.truth(growth=0.3)
    renamed = replace(
        truth, qmatrix=QMatrix(q.items, ("new", "A2", "A1"), q.entries[:, ::-1]), states=truth.states[:, ::-1]
    )
    link = link_cohorts(first, calibrate(renamed, 20_000, 2), same(papers.items[:12]))
    assert [each.attribute for each in link.attributes] == ["A2", "A1"]
    assert changes(link) == pytest.approx((truth.mastery - papers.base.mastery)[1::-1], abs=0.015)
    assert [a.item for a in link.anchors if a.has_drifted is None] == ["item03", "item06", "item09", "item12"]


@pytest.mark.parametrize("models", [("LLM", "LLM"), ("ACDM", "GDINA")])
def test_reduced_models_link_too(papers, models):
    base = cdm_engine.random_truth(papers.base.qmatrix, model=models[0])
    truths = [papers.truth(success=base.success), papers.truth(0.3, {15: 1.0}, success=base.success)]
    years = [calibrate(truth, 20_000, n, models[n]) for n, truth in enumerate(truths)]
    link = link_cohorts(*years, same(papers.items))
    assert drifted(link) == ["item16"]
    assert changes(link) == pytest.approx(truths[1].mastery - truths[0].mastery, abs=0.015)


def test_an_attribute_that_the_design_leaves_open_shows_no_confident_change(papers):
    entries = papers.base.qmatrix.entries.copy()
    entries[:, 0] |= entries[:, 1]  # A2 is never measured without A1
    base = cdm_engine.random_truth(QMatrix.of(entries, papers.items), model="DINA")
    truths = [papers.truth(growth, qmatrix=base.qmatrix, success=base.success) for growth in (0, 0.3)]
    link = link_cohorts(
        *(calibrate(t, 8000, n, intervals=True) for n, t in enumerate(truths)), same(papers.items)
    )
    determined, open_ = link.attributes[0], link.attributes[1]
    assert determined.estimate.low > 0
    assert open_.estimate.low < 0 < open_.estimate.high
    assert open_.reason.code == "linking.poorly_determined"
    assert all(state[1] == "-" for state in link.states)


def test_students_who_resemble_their_schoolmates_widen_the_interval(papers):
    def year(seed):
        responses, state = cdm_engine.simulate(papers.base, 4000, seed)
        school = np.argsort(np.argsort(state + np.random.default_rng(seed).normal(0, 3, 4000))) // 50
        simple = calibrate(papers.base, 4000, seed, responses=responses)
        return simple, replace(simple, sampling=Sampling.of(simple.patterns, clusters=school))

    simple, clustered = (
        link_cohorts(*years, same(papers.items)).attributes[0].estimate
        for years in zip(year(1), year(2), strict=True)
    )
    assert clustered.high - clustered.low > 2 * (simple.high - simple.low)


@pytest.mark.parametrize("growth", [1.2, -1.2])
def test_without_a_qmatrix_only_the_anchor_that_moved_drifts_on_a_paper_of_three_skills(papers, growth):
    """Each year's one ability is another blend of the skills."""
    base = cdm_engine.random_truth(papers.base.qmatrix, model="DINA")
    truths = papers.truth(success=base.success), papers.truth(growth, {4: 0.8}, success=base.success)
    years = [cdm_engine.pool(cdm_engine.simulate(each, 3000, n).responses) for n, each in enumerate(truths)]
    before, after = (Calibration(year, None, cdm_engine.fit_2pl(year)) for year in years)
    link = link_cohorts(before, after, same(years[0].items))
    assert drifted(link) == ["item5"]
    assert link.scale.mean / growth > 0.5
    from_a_file = link_cohorts(replace(before, patterns=None), after, same(years[0].items))
    assert drifted(from_a_file) == ["item5"]
    assert from_a_file.anchors[4].drift > 0


def test_a_clean_anchor_is_cleared_once_the_two_that_moved_are_flagged():
    rng = np.random.default_rng(4)
    slopes, intercepts = rng.uniform(0.6, 2.2, 6), rng.normal(size=6)

    def year(mean, moves):
        logits = slopes * rng.normal(mean, 1, (10_000, 1)) + intercepts + moves
        patterns = cdm_engine.pool(rng.logistic(size=logits.shape) < logits)
        return Calibration(patterns, None, cdm_engine.fit_2pl(patterns))

    before, after = year(0, 0), year(0.3, [0.7, 0.7, 0, 0, 0, 0])
    assert drifted(link_cohorts(before, after, same(after.abilities.items))) == ["item1", "item2"]


def test_turkeys_rise_in_reading_covers_the_oecds_figure(shared_data):
    """OECD's means are 464 and 475, which is 0.14 of Turkey's standard deviation."""
    folder = shared_data / "pisa-turkey-years"

    def year(name):
        rows = pl.read_parquet(folder / name / "responses.parquet")
        passages = dict(pl.read_csv(folder / name / "passages.csv").rows())
        patterns = cdm_engine.pool(
            rows.select(pl.col("^R.*$").cast(float)), rows["weight"], passages=passages
        )
        sampling = Sampling.of(patterns, rows["weight"], rows["school"])
        return Calibration(patterns, None, cdm_engine.fit_2pl(patterns), sampling=sampling)

    before, after = year("2009"), year("2012")
    link = link_cohorts(before, after, same(after.abilities.items))
    assert link.scale.mean == pytest.approx(0.14, abs=0.05)
    assert "R420Q10" in drifted(link)  # 43 students got its partial mark, and then 104 of as many
    assert len(set(drifted(link)) - {"R420Q10"}) < 5
    assert link.scale.mean_interval[0] < 0.14 < link.scale.mean_interval[1]


def test_a_link_converges_along_the_ridges_of_a_large_cohort(shared_data):
    """Each simulated student stands for 100, which makes the ridges as narrow as a province's."""
    truth = Truth.from_dict(json.loads((shared_data / "reading-sim/truth.json").read_text()))
    first = calibrate(truth, 4000, 0)
    drawn = (cdm_engine.simulate(truth, 4000, seed).responses for seed in (0, 1))
    years = [
        replace(first, patterns=cdm_engine.pool(each, counts=np.full(4000, 100), items=truth.qmatrix.items))
        for each in drawn
    ]
    assert link_cohorts(*years, same(truth.qmatrix.items), drift=1).kind == "same_form"
