from itertools import compress

import numpy as np
import polars as pl
import pytest
from scipy.special import ndtri

from benchmarks.dif import marks
from benchmarks.students import QMATRIX, Paper
from cdm_engine import fit, fit_2pl, pool
from cdm_engine.data.survey import Sample
from cdm_engine.groups import Dif, item_dif
from tasks.analysis.groups.dif import _summary
from tasks.wording.sentences import Words

SHIFTS = 0.8 * (np.eye(30)[4] - np.eye(30)[27])


def screened(reference, focal, with_skills=False, weights=None, clusters=None):
    patterns = pool(np.vstack([reference, focal]), items=QMATRIX.items[: focal.shape[1]])
    everyone = Sample(patterns.index, np.ones(len(patterns.index)) if weights is None else weights, clusters)
    groups = [everyone.take(own) for own in np.split(np.arange(len(patterns.index)), [len(reference)])]
    skills = fit(patterns, QMATRIX, monotone=True, starts=1) if with_skills else None
    [found] = item_dif(patterns, groups, fit_2pl(patterns), skills)
    return found


def flagged(found):
    return {each.item: np.sign(each.dif) for each in found if each.has_dif}


def plain_mantel_haenszel(is_right, is_focal, totals):
    """Delta, and its standard error by Robins, Breslow and Greenland."""
    a, b, c, d = (
        np.bincount(totals, (is_right == right) & (is_focal == focal))[np.unique(totals)]
        for focal in (True, False)
        for right in (True, False)
    )
    n = a + b + c + d
    r, s, p, q = a * d / n, b * c / n, (a + d) / n, (b + c) / n
    variance = p @ r / r.sum() ** 2 + (p @ s + q @ r) / (r.sum() * s.sum()) + q @ s / s.sum() ** 2
    return 2.35 * np.log(r.sum() / s.sum()), 2.35 * np.sqrt(variance / 2)


@pytest.mark.parametrize("kind", ["discrete", "continuous"])
@pytest.mark.parametrize("gap", [-1, [-1, 0, 0]])
def test_a_gap_in_all_skills_or_in_one_is_no_dif_and_hides_none(kind, gap):
    paper = Paper(kind)
    found = screened(paper.answers(4000, 0), paper.answers(4000, 1, gap, SHIFTS), with_skills=True)
    assert flagged(found) == {"item05": 1, "item28": -1}


@pytest.mark.parametrize("with_skills", [False, True])
def test_a_top_mark_that_one_group_seldom_gets_is_found_at_its_step(with_skills):
    found = screened(marks(1000, 0), marks(1000, 1, -0.5, 1.5 * np.eye(30)[25]), with_skills)
    assert [(each.item, each.step) for each in found if each.has_dif] == [("item26", 3)]


def test_a_rare_mark_that_a_small_group_lacks_by_chance_is_no_dif():
    """One student in 70 earns it, so a group of 200 has none about one time in 18."""
    paper = Paper("continuous")
    reference, focal = paper.answers(5000, 0), paper.answers(200, 1)
    reference[np.flatnonzero(reference[:, 0])[:70], 0] = 2
    assert not flagged(screened(reference, focal))


def test_many_comparisons_share_one_significance_level():
    paper = Paper("continuous")
    patterns = pool(np.vstack([paper.answers(4000, 0), paper.answers(8000, 1)]), items=QMATRIX.items)
    groups = [Sample(rows, np.ones(len(rows))) for rows in np.split(patterns.index, range(4000, 12_000, 200))]
    found = [each for own in item_dif(patterns, groups, fit_2pl(patterns)) for each in own]
    assert any(each.p_value < 0.05 / 30 and each.ets_class != "A" for each in found)
    assert not any(each.has_dif for each in found)


def test_the_summary_counts_an_item_once_and_leads_with_the_largest():
    sizes = [(f"q{n}", n / 100) for n in range(9)] + [("q2", 0.5), ("q2", 0.4)]
    found = [Dif(item, True, 0, size, 0, 0, "C", None) for item, size in sizes]
    assert _summary("sex", found[1:], 30).parameters["items"] == [f"q{n}" for n in (2, 8, 7, 6, 5, 4, 3, 1)]
    assert "on 9 of the 30 items, most of all on q2, q8, q7, q6, q5." in Words().finding(
        _summary("sex", found, 30)
    )


def test_booklets_are_matched_on_one_scale():
    paper, is_given = Paper("continuous"), (np.arange(30) // 10 != np.arange(6000)[:, None] % 3)
    groups = paper.answers(6000, 0), paper.answers(6000, 1, -0.7, SHIFTS)
    assert flagged(screened(*(np.where(is_given, each, np.nan) for each in groups))) == {
        "item05": 1,
        "item28": -1,
    }


def test_delta_and_its_test_are_those_of_the_textbook():
    paper = Paper("continuous")
    groups = paper.answers(3000, 0), paper.answers(2000, 1, -0.5, SHIFTS / 3)
    answers, is_focal = np.vstack(groups), np.arange(5000) >= 3000
    for each, column in zip(screened(*groups), answers.T, strict=True):
        delta, error = plain_mantel_haenszel(column == 1, is_focal, answers.sum(axis=1).astype(int))
        assert each.mh_delta == pytest.approx(delta)
        assert abs(delta) / -ndtri(each.p_value / 2) == pytest.approx(error, rel=0.03)


def test_a_weight_counts_like_copies_and_copies_in_one_cluster_add_no_evidence():
    paper = Paper("continuous")
    groups = paper.answers(1000, 0), paper.answers(1000, 1, 0, SHIFTS / 3)
    copies = np.tile([1, 3], 500)
    weighted = screened(*groups, weights=np.tile(copies, 2).astype(float))
    clusters = np.repeat(np.arange(2000), np.tile(copies, 2))
    copied = screened(*(np.repeat(each, copies, axis=0) for each in groups), clusters=clusters)
    for first, second in zip(weighted, copied, strict=True):
        assert (first.mh_delta, first.p_value) == pytest.approx((second.mh_delta, second.p_value), abs=0.04)


def test_resitters_of_czmatura_get_the_classes_of_a_plain_mantel_haenszel(shared_data):
    rows = pl.read_csv(shared_data / "czmatura" / "responses.csv")
    marks, resits = rows.select("^b.*$").to_numpy(), rows["first_attempt"].to_numpy() == 0
    found = screened(marks[~resits], marks[resits])
    plain = [plain_mantel_haenszel(each == each.max(), resits, marks.sum(axis=1))[0] for each in marks.T]
    classes = np.array(["A", "B", "C"])[np.digitize(np.abs(plain), [1, 1.5])]
    assert [each.mh_delta for each in found] == pytest.approx(plain, abs=0.35)
    is_clear = (
        np.abs(np.abs(plain)[:, None] - [1, 1.5]).min(axis=1) > 0.15
    )  # purifying moves a delta a little
    assert classes[is_clear].tolist() == [each.ets_class for each in compress(found, is_clear)]
    assert is_clear.sum() > 20
