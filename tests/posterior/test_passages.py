"""Declared passages, on students whose skills and passage effects are known."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.diagnosis.degrees import GradedDesign
from benchmarks.diagnosis.designs import runs
from benchmarks.diagnosis.graded import outcome
from benchmarks.passages.declared import has_verdicts, one_ability_exam
from cdm_engine import classify, fit_2pl, fit_posterior, pool, simulate
from cdm_engine.data.passages import Passages
from cdm_engine.linking.equating import Form, ItemMarks
from cdm_engine.storage import pack, posterior_arrays, posterior_from, unpack


def test_graded_students_are_diagnosed_as_accurately_as_is_claimed():
    rng = np.random.default_rng(0)
    exam = GradedDesign(1000, 1, 3, 0.6, passage=7, effect=1).exam(rng)
    abilities = exam.abilities(1000, rng)
    answers = exam.sit(abilities, rng)
    posterior = fit_posterior(answers, exam.qmatrix, passages=exam.passages)
    found = outcome(exam, abilities, pool(answers), posterior)
    assert list(posterior.fit.passages.effects.values()) == pytest.approx([1] * 3, abs=0.25)
    assert abs(found.excess) < 0.02
    assert found.covered > 0.92
    stored = posterior_from(unpack(pack(posterior_arrays(posterior))))
    assert classify(answers[:1], stored).mastery[0] == pytest.approx(classify(answers, posterior).mastery[0])


def test_the_discrete_model_finds_the_effects_and_leaves_a_passages_skill_undetermined(truth):
    own = {
        item: "stem" for item, needs in zip(truth.items, truth.qmatrix.entries[:, 2], strict=True) if needs
    }
    declared = runs([item for item in truth.items if item not in own], 4) | own
    truth = replace(truth, passages=Passages.among(truth.items, declared, 0.9))
    answers = simulate(truth, 3000).responses
    posterior = fit_posterior(answers, truth.qmatrix, "ACDM", passages=declared)
    assert list(posterior.fit.passages.effects.values()) == pytest.approx([0.9] * 3, abs=0.25)
    assert posterior.is_determined.tolist() == [True, True, False]


@pytest.fixture(scope="module")
def one_ability():
    """Each supposed skill is two passages."""
    return one_ability_exam(1500, np.random.default_rng(11))


def test_passages_pass_for_skills_only_until_they_are_declared(one_ability):
    patterns, q, _ = one_ability
    assert not has_verdicts(patterns, q, 0)
    assert has_verdicts(replace(patterns, passages={}), q, 0)


def test_the_ability_model_has_the_errors_and_the_spread_of_totals_that_students_have(one_ability):
    patterns, _, theta = one_ability
    ours, plain = (fit_2pl(each) for each in (patterns, replace(patterns, passages={})))
    ratios = [
        np.mean((found - theta) ** 2) / np.mean(error**2)
        for found, error in (each.abilities(patterns) for each in (ours, plain))
    ]
    assert ratios[0] == pytest.approx(1, abs=0.1)
    assert ratios[1] > 1.15
    marks = {item: ItemMarks.of(np.arange(2.0), np.ones(2), each) for item, each in ours.categories.items()}
    form = Form(ours, marks, np.ones((1, len(marks)), bool), np.ones(1))
    shares = np.diff(form.distribution(0, 1)[1])
    variance = shares @ (form.totals - shares @ form.totals) ** 2
    assert variance == pytest.approx(patterns.answers.sum(axis=1)[patterns.index].var(), rel=0.03)
