"""The transition model, against enumeration, references and known truths."""

import json
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import polars as pl
import pytest

from benchmarks.growth import cohort, judged, paper
from cdm_engine import Categories, QMatrix, pool
from cdm_engine.data.passages import INDEPENDENT, Passages
from cdm_engine.data.patterns import pool_scores
from cdm_engine.data.states import all_states
from cdm_engine.kernel.estep import expect
from cdm_engine.transitions import DiscreteGrowth, Panel, Sitting, fit_growth, fit_transitions, path_steps
from cdm_engine.transitions.likelihood import PanelLikelihood
from cdm_engine.transitions.panel import joint_states
from cdm_engine.transitions.recursion import count, simulate_panel


def reference_panel(folder, sittings):
    q = QMatrix.of(pl.read_csv(folder / "qmatrix.csv"))
    rows = pl.read_csv(folder / "responses.csv", infer_schema_length=None).sort("student_id")
    papers = [Sitting(pool(rows.filter(sitting=t + 1), items=q.items), q) for t in range(sittings)]
    anchors = {(t, item): (0, item) for t in range(1, sittings) for item in q.items}
    return Panel.of(papers, anchors), json.loads((folder / "reference.json").read_text())


@pytest.mark.parametrize(
    ("exam", "sittings", "name"),
    [
        ("two-sittings-sim", 2, "exact_invariant"),
        ("three-sittings-sim", 3, "exact_markov"),
        ("spatial-rotation", 2, "exact_sittings_1_2"),
    ],
)
def test_the_maximum_is_as_good_as_the_reference(shared_data, monkeypatch, exam, sittings, name):
    monkeypatch.setattr("cdm_engine.transitions.maximum.SEARCH_STEPS", 8000)  # a longer search can only gain
    panel, reference = reference_panel(shared_data / exam, sittings)
    found = fit_transitions(panel)
    assert found.deviance <= reference[name]["deviance"] + 0.001
    assert found.n_parameters == reference[name]["n_parameters"]


def test_reported_gains_and_losses_agree_with_the_reference(shared_data):
    panel, reference = reference_panel(shared_data / "two-sittings-sim", 2)
    figures = fit_growth(panel).figures
    for name in ("gain", "loss"):
        expected = np.ravel(list(reference["exact_invariant"][f"{name}_by_step"].values()))
        assert getattr(figures, name).mean(axis=0)[0] == pytest.approx(expected, abs=0.02)


def test_the_recursion_equals_a_sum_over_all_paths_with_marks_and_missed_sittings():
    panel, truth, _ = cohort("in order", 12, 0, attributes=3, sittings=3, steps=2, absent=0.3)
    likelihoods = []
    for each in panel.papers:
        outcomes = each.item_steps.outcomes(each.answers)[:, :, None]
        likelihoods.append(
            np.where(outcomes == 1, truth.success, np.where(outcomes, 1, 1 - truth.success)).prod(1)
        )
    total, gained = np.zeros(12), np.zeros((2, 3, 12))
    for path in product(range(8), repeat=3):
        chance = truth.shares[path[0]] * np.prod(
            [truth.moves[t][move] for t, move in enumerate(pairwise(path))]
        )
        chance = chance * np.prod(
            [each[:, state] for each, state in zip(likelihoods, path, strict=True)], axis=0
        )
        held = panel.states[list(path)]
        total, gained = total + chance, gained + (~held[:-1] & held[1:])[..., None] * chance
    assert count(panel, truth, np.float64).log_likelihood == pytest.approx(np.log(total).sum())
    scored = DiscreteGrowth(PanelLikelihood.of(panel), np.zeros(0)).scored(truth)
    assert scored[3:] == pytest.approx(gained / total, abs=1e-4)


def test_the_gradient_is_the_derivative_and_the_information_the_curvature():
    rng = np.random.default_rng(0)
    panel = cohort("in order", 8000, 1, attributes=3, sittings=3, steps=2, absent=0.2).panel
    likelihood = PanelLikelihood.of(panel)
    size = sum(term.design.shape[1] for term in likelihood.terms)
    u = rng.normal(0, 0.3, size)
    likelihood = likelihood.on(simulate_panel(panel, likelihood.model(u), rng)[0])
    information = likelihood.information(u, 8000, rng)
    for part in np.split(np.arange(size), likelihood.cuts):
        step = np.isin(np.arange(size), part) * rng.normal(0, 0.002, size)
        (up, slope_up), (down, slope_down) = likelihood.at(u + step), likelihood.at(u - step)
        assert (up - down) / 2 == pytest.approx(likelihood.at(u)[1] @ step, abs=0.01)
        assert (slope_down - slope_up) @ step / 2 == pytest.approx(step @ information @ step, rel=0.15)


def test_the_recursion_sums_out_passages_as_the_kernel_does():
    panel, truth, _ = cohort("in order", 200, 0, attributes=3, steps=2)
    items, rng = paper(3).items, np.random.default_rng(0)
    testlets = Passages.among(items, {item: str(n // 4) for n, item in enumerate(items[:12])}, 1.5).on(items)
    panel = replace(panel, papers=[each._replace(testlets=testlets) for each in panel.papers])
    apart = truth._replace(moves=np.tile(truth.shares, (1, 8, 1)))  # so the sittings' likelihoods multiply
    drawn = simulate_panel(panel, apart, rng)[0]
    categories = dict(zip(items, map(Categories.up_to, drawn.papers[0].item_steps.counts), strict=True))
    pooled = [pool_scores(items, each.answers, None, None, categories) for each in drawn.papers]
    kernel = [expect(each, truth.success, truth.shares, testlets) for each in pooled]
    found = count(drawn, apart, np.float64)
    assert found.log_likelihood == pytest.approx(sum(each.log_likelihood for each in kernel))
    assert found.right == pytest.approx(sum(each.right for each in kernel), abs=1e-4)
    without = replace(drawn, papers=[each._replace(testlets=INDEPENDENT) for each in drawn.papers])
    assert found.log_likelihood > count(without, apart).log_likelihood + 100


def test_an_anchor_that_was_mended_differently_still_ties_the_sittings():
    q = paper(3)
    first = q.items[0]
    mended = replace(q, mended={first: np.array([[False, True, False]])})
    sittings = [Sitting(pool(np.eye(15), items=q.items), each) for each in (q, mended)]
    panel = Panel.of(sittings, {(1, first): (0, first)})
    assert panel.papers[0].rows[0] == panel.papers[1].rows[0]
    assert panel.required[0].tolist() == [True, True, False]
    restated = Panel.of([sittings[0], sittings[1]._replace(qmatrix=mended.working)], {(1, first): (0, first)})
    assert not restated.is_anchored.any()


def test_equal_names_tie_nothing_and_anchors_join_only_what_they_require():
    q = paper(3)
    sittings = [Sitting(pool(np.eye(15), items=q.items), q)] * 3
    first = q.items[0]
    assert not Panel.of(sittings, {}).is_anchored.any()
    chained = Panel.of(sittings, {(1, first): (0, first), (2, first): (0, first)})
    assert chained.is_anchored.tolist() == [[True, False, False]] * 2
    assert not Panel.of(sittings, {(2, first): (0, first)}).is_anchored.any()


def test_papers_with_other_attributes_keep_each_hierarchy():
    chain = np.array([[0, 0], [1, 0], [1, 1]], bool)
    states = joint_states([(["a", "b"], chain), (["b", "c"], chain)])
    assert states.astype(int).tolist() == [[0, 0, 0], [1, 0, 0], [1, 1, 0], [1, 1, 1]]
    assert joint_states([(list("abcdef"), all_states(6)), (list("ghijk"), all_states(5))]) is None


def test_the_test_of_the_pathway_tells_the_inferred_order_from_another():
    right, wrong = (judged(cohort(rule, 1000, 1)) for rule in ("in order", "reversed"))
    assert (right["helps confirmed"], right["order confirmed"], right["order contradicted"]) == (3, 3, 0)
    assert wrong["order confirmed"] == 0 < wrong["order contradicted"]
    assert right["sure gains wrong"] < 0.04 * right["sure gains"]
    assert right["brier"] < 1.3 * right["best brier"]


def test_students_who_do_not_change_show_no_growth():
    found = judged(cohort("static", 300, 1))
    assert (found["claimed"], found["sure gains"], found["gain"]) == (0, 0, 1)


def test_a_step_that_the_hierarchy_fixes_is_not_called_confirmed():
    panel = cohort("in order", 100, 0, attributes=3).panel
    growth = fit_growth(replace(panel, states=panel.states[panel.states[:, 0] >= panel.states[:, 1]]))
    first, second = path_steps(growth, range(3), panel.is_anchored)
    assert first.helps == first.comes_first == "assumed" != second.helps


def test_weights_and_groups_each_recover_their_own_growth_beyond_the_chains_sample(monkeypatch):
    monkeypatch.setattr("cdm_engine.transitions.discrete.CHAIN_CELLS", 0)
    learning, still = (cohort(rule, 1500, 1, attributes=3) for rule in ("in order", "static"))
    others = simulate_panel(still.panel, still.truth, np.random.default_rng(2))[0]
    both = zip(learning.panel.papers, others.papers, strict=True)
    papers = [a._replace(answers=np.vstack([a.answers, b.answers])) for a, b in both]
    growth = fit_growth(replace(learning.panel, papers=papers, weights=np.repeat([1.5, 0.5], 1500)))
    real = np.diff(growth.panel.states[learning.paths].mean(axis=1), axis=0)
    assert growth.figures.change.mean(axis=0) == pytest.approx(0.75 * real, abs=0.025)
    for students, expected in ((np.arange(1500), real), (np.arange(1500, 3000), 0 * real)):
        assert growth.of_group(students).figures.change.mean(axis=0) == pytest.approx(expected, abs=0.03)
