from dataclasses import replace
from itertools import chain, combinations, product

import numpy as np
import pytest

from cdm_engine import QMatrix, classify, fit_posterior, pool, random_truth, simulate
from cdm_engine.data.passages import Passages, given_effect, quadrature
from cdm_engine.model.replicates import replicate
from cdm_engine.planning import Bank, InfeasibleError, Limit, Sitting, add_questions, choose_items, forecast
from cdm_engine.planning.utility import SimulatedPretest, utility
from cdm_engine.reading_exam import by_degrees


def exact_accuracy(truth):
    """With known parameters, over every pattern of answers."""
    answers = np.array(list(product([0, 1], repeat=len(truth.items))))
    joint = truth.shares
    for passage in [None, *truth.passages.effects]:
        is_in = np.array([truth.passages.of_item.get(item) == passage for item in truth.items])
        nodes, weights = quadrature(15 if passage else 1)
        p = given_effect(truth.success[is_in], truth.passages.effects.get(passage, 0), nodes[:, None, None])
        logs = answers[:, is_in] @ np.log(p) + (1 - answers[:, is_in]) @ np.log1p(-p)
        joint = joint * np.tensordot(weights, np.exp(logs), 1)
    return np.maximum(joint @ truth.states, joint @ ~truth.states).sum(axis=0)


@pytest.fixture(scope="module")
def bank(truth):
    return Bank.of(truth)


def test_an_items_effect_is_the_exact_change_in_accuracy(bank):
    def exact(items):
        return exact_accuracy(bank.select(items).truth())

    items, effects = (
        bank.items,
        SimulatedPretest(bank.truth(), np.random.default_rng(0)).effects(np.arange(15) < 6),
    )
    assert effects[6] == pytest.approx(exact(items[:7]) - exact(items[:6]), abs=0.004)
    assert effects[0] == pytest.approx(exact(items[:6]) - exact(items[1:6]), abs=0.004)


def test_a_large_cohort_is_forecast_the_accuracy_of_the_true_parameters(bank):
    said = forecast(bank, Sitting(4000))
    assert said.accuracy == pytest.approx(exact_accuracy(bank.truth()), abs=0.015)
    assert said.is_always_determined.all()


@pytest.fixture(scope="module")
def graded(truth, sit):
    """Students who hold skills by degrees, and a posterior from some of them."""
    exam = by_degrees(truth, sharpness=2.5)
    return exam, fit_posterior(sit(exam, 1500), exam.qmatrix, borderline_marks=0.5)


def test_graded_students_are_forecast_the_accuracy_that_they_get(graded):
    exam, posterior = graded
    marks, point = simulate(exam, 10_000, seed=1)
    found = classify(marks, posterior)
    real = (found.states[found.state] == exam.states[point]).mean(axis=0)
    assert forecast(Bank.of(posterior), Sitting(1000)).accuracy == pytest.approx(real, abs=0.03)


def test_graded_items_keep_their_curves_in_another_years_bank_and_stay_out_of_a_discrete_one(graded, bank):
    ours, names = Bank.of(graded[1]), {"item1": "old1", "item4": "old4"}
    theirs = replace(
        ours, space=replace(ours.space, skills=ours.space.skills[::2]), success=ours.success[..., ::2]
    )
    errors = ours.joined(theirs, names).success[0, -2:] - ours.success[0, [0, 3]]
    assert (np.abs(errors) @ ours.shares[0] < 0.02).all()
    assert ours.joined(bank, names).items == bank.joined(ours, names).items == bank.items


def test_a_new_graded_question_rises_gradually_through_its_skills_cut(graded):
    ours, row = Bank.of(graded[1]), np.eye(3, dtype=bool)[[2]]
    new = ours.hypothetical(QMatrix(("new",), ours.qmatrix.attributes, row), np.random.default_rng(0))
    skill = ours.space.skills[:, 2]
    low, at_cut, high = new.success[0, 0, [np.abs(skill - level).argmin() for level in (-0.5, 0, 0.5)]]
    assert low + 0.05 < at_cut < high - 0.05
    assert at_cut == pytest.approx(0.5, abs=0.05)  # the borderline master's share of the marks


def test_booklets_lower_the_forecast(bank, truth, sit):
    cohort = sit(truth, 600)
    halved = np.where(np.arange(len(cohort.answers))[:, None] % 2 == np.arange(15) % 2, cohort.answers, -1)
    said = forecast(bank, Sitting(2000, replace(cohort, answers=halved)))
    assert (said.accuracy < exact_accuracy(bank.truth()) - 0.02).all()


def test_a_planned_cohort_gets_booklets_by_head_count_and_everybody_gets_a_new_item(truth):
    earlier = pool([[1, np.nan], [np.nan, 1]], weights=[9, 1], counts=[1, 3], items=truth.items[:2])
    for like, shares in ((Sitting(1, earlier).design, [0.25, 0.75, 1]), (earlier, [0.9, 0.1, 1])):
        is_given = ~np.isnan(replicate(truth, like, 10_000, seed=0).responses)
        assert is_given.mean(axis=0)[:3] == pytest.approx(shares, abs=0.015)
        assert (is_given[:, 0] != is_given[:, 1]).all()


def test_added_questions_go_to_the_skill_that_is_not_determined(bank):
    paper = bank.select(
        [item for item, row in zip(bank.items, bank.qmatrix.entries, strict=True) if not row[1]]
    )
    added = add_questions(paper, bank, 2, Sitting(1000))
    assert added.paper.qmatrix.entries[-2:].tolist() == [[False, True, False]] * 2
    assert added.before.is_always_determined.tolist() == [True, False, True]
    assert added.after.accuracy[1] > added.before.accuracy[1] + 0.1


def test_a_new_question_is_as_good_as_the_items_of_its_size(bank, truth):
    new = bank.hypothetical(
        QMatrix(("new",), truth.qmatrix.attributes, np.eye(3, dtype=bool)[[2]]), np.random.default_rng(0)
    )
    singles = truth.success[truth.qmatrix.entries.sum(axis=1) == 1]
    assert new.success[0, 0] == pytest.approx(
        np.where(truth.states[:, 2], singles[:, -1].mean(), singles[:, 0].mean())
    )


def test_another_years_items_keep_their_meaning_when_its_attributes_are_in_another_order(bank, qmatrix):
    other = random_truth(QMatrix(("x",), ("A3", "A9", "A1"), np.array([[True, False, True]])), model="ACDM")
    strange = random_truth(QMatrix(("y",), ("A3", "A9"), np.array([[True, True]])))
    joined = bank.joined(Bank.of(other), {"x": "old x"}).joined(Bank.of(strange), {"y": "y"})
    assert joined.items == (*qmatrix.items, "old x")
    assert joined.success[0, -1, 0b100] == other.success[0, 0b001] != other.success[0, 0b100]


def test_the_chosen_paper_is_as_good_as_the_best_of_all_papers(bank):
    small = bank.select(bank.items[:11])
    best = max(exact_accuracy(small.select(items).truth()).min() for items in combinations(small.items, 6))
    assert exact_accuracy(small.select(choose_items(small, 6)).truth()).min() > best - 0.005


def test_the_chosen_paper_keeps_its_limits(bank):
    marks, is_banned = np.arange(15) % 3 + 1.0, np.isin(bank.items, choose_items(bank, 3))
    chosen = np.isin(
        bank.items, choose_items(bank, 6, [Limit("marks", marks, 14, 14), Limit("", is_banned, high=0)])
    )
    assert (chosen.sum(), marks @ chosen, (chosen & is_banned).sum()) == (6, 14, 0)


def test_an_impossible_request_names_only_the_limits_that_clash(bank):
    on = bank.qmatrix.entries.T * 1.0
    limits = [
        Limit("some A1", on[0], 1),
        Limit("much A2", on[1], 7),
        Limit("not item2", np.eye(15)[1], high=0),
    ]
    with pytest.raises(InfeasibleError, match=r"together: much A2; not item2\.$"):
        choose_items(bank, 10, limits)


def in_passages(bank, **passages):
    """Each passage is its items' numbers, and its effect."""
    of_item = {f"item{n}": name for name, (numbers, _) in passages.items() for n in numbers}
    return replace(bank, passages=Passages(of_item, {name: effect for name, (_, effect) in passages.items()}))


@pytest.fixture(scope="module")
def reading(bank):
    return in_passages(
        bank.select(bank.items[:11]), bees=([1, 5, 10], 2.0), ice=([2, 7], 0.3), oak=([3, 6, 8, 9], 1.0)
    )


def test_a_passages_effect_is_the_exact_change_in_accuracy(reading):
    def exact(*parts):
        return exact_accuracy(reading.select([reading.items[n] for part in parts for n in part]).truth())

    bees, ice, oak, item4, _ = reading.parts
    pretest = SimulatedPretest(reading.truth(), np.random.default_rng(0))
    effects = pretest.effects(np.array([True, True, False, True, False]))
    assert effects[0] == pytest.approx(exact(bees, ice, item4) - exact(ice, item4), abs=0.004)
    assert effects[2] == pytest.approx(exact(bees, ice, oak, item4) - exact(bees, ice, item4), abs=0.004)


def test_a_forecast_counts_a_passage_for_what_it_is_worth(bank):
    paper = in_passages(bank.select(bank.items[:11]), bees=([1, 4, 5, 10], 2.5))
    exact = exact_accuracy(paper.truth())
    assert exact[0] < exact_accuracy(in_passages(paper).truth())[0] - 0.04
    assert forecast(paper, Sitting(3000)).accuracy == pytest.approx(exact, abs=0.015)


def test_the_chosen_paper_is_the_best_of_whole_passages(reading):
    subsets = (each for size in range(1, 6) for each in combinations(reading.parts, size))
    papers = [[reading.items[n] for n in sorted(chain(*each))] for each in subsets]
    best = max(
        (paper for paper in papers if len(paper) == 7),
        key=lambda paper: utility(exact_accuracy(reading.select(paper).truth())),
    )
    assert choose_items(reading, 7) == best


def test_another_years_passage_stays_apart_from_its_namesake_and_comes_whole_or_not_at_all(bank, reading):
    ours = in_passages(bank, bees=([1, 2], 0.4))
    names = {item: f"old {item}" for item in reading.items if item != "item7"}
    joined = ours.joined(reading, names, "2020")
    assert joined.passages.effects == {"bees": 0.4, "bees (2020)": 2.0, "oak (2020)": 1.0}
    assert joined.passages.of_item["old item5"] == "bees (2020)"
    assert set(names.values()) - set(joined.items) == {"old item2"}


def test_a_drafts_passage_has_its_calibrated_items_effect_or_else_the_usual_one(reading):
    rows = QMatrix(("x", "y", "z"), reading.qmatrix.attributes, np.eye(3, dtype=bool))
    paper = reading.select(["item1", "item2", "item7"]) + reading.hypothetical(rows, np.random.default_rng(0))
    stated = {"item2": "snow", "item7": "snow", "x": "snow", "y": "bees", "z": "bees"}
    passages = paper.with_passages(stated, reading).passages
    assert (passages.of_item, passages.effects) == (stated, {"snow": 0.3, "bees": pytest.approx(1.1)})
