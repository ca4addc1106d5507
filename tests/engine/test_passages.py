"""The kernel's passages, against a plain statement of the testlet likelihood."""

import numpy as np
import pytest
from scipy.special import logsumexp

from cdm_engine import Categories, expect, pool, posteriors
from cdm_engine.data.passages import Passages, given_effect, quadrature
from cdm_engine.data.states import all_states
from cdm_engine.kernel.estep import Dependence, EStep
from cdm_engine.kernel.sweep import INSTRUCTION_SETS

LAYOUTS = {
    "short, with items alone": "aa-bbb--cc",
    "interleaved": "abab-cab-c",
    "long": "a" * 16 + "b" * 14,
    "so many that rows underflow": "".join(chr(256 + n) * 4 for n in range(300)),
}


def exam(layout, students=300, states=16):
    rng = np.random.default_rng(len(layout))
    items = [f"item{n}" for n in range(1, len(layout) + 1)]
    tops = 1 + (np.arange(len(items)) % 3 == 0)
    marks = rng.integers(tops + 1, size=(students, len(items))).astype(float)
    marks[rng.random(marks.shape) < 0.1] = np.nan
    marks[::3, [name == "b" for name in layout]] = np.nan
    patterns = pool(
        marks, categories={item: Categories.up_to(top) for item, top in zip(items, tops, strict=True)}
    )
    passages = Passages.among(
        items, {item: name for item, name in zip(items, layout, strict=True) if name != "-"}
    )
    testlets = passages.with_effects(rng.uniform(0.2, 1.5, len(passages.effects))).on(items)
    return patterns, rng.uniform(0.05, 0.95, (tops.sum(), states)), rng.dirichlet(np.ones(states)), testlets


def joint(patterns, success, shares, testlets):
    outcomes, (numbers, effects) = (
        patterns.item_steps.outcomes(patterns.answers),
        testlets.of_steps(patterns.item_steps),
    )
    (nodes, weights), total = quadrature(testlets.n_nodes), np.log(shares)
    for own in (numbers == each for each in set(numbers)):
        given = given_effect(success[own], effects[own, None], nodes[:, None, None])
        logs = (outcomes[:, own] == 1) @ np.log(given) + (outcomes[:, own] == 0) @ np.log1p(-given)
        total = total + logsumexp(logs, axis=0, b=weights[:, None, None])
    return total


@pytest.mark.parametrize("instruction_set", INSTRUCTION_SETS)
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_likelihood_posteriors_and_gradients_are_the_testlet_models(layout, instruction_set, monkeypatch):
    monkeypatch.setenv("COGPATH_INSTRUCTION_SET", instruction_set)
    patterns, success, shares, testlets = exam(layout, 300 if len(layout) < 100 else 8)
    rng, logs = np.random.default_rng(0), joint(patterns, success, shares, testlets)
    found, marginal = expect(patterns, success, shares, testlets), logsumexp(logs, axis=1)
    streamed = np.vstack([each for _, each in posteriors(patterns, success, shares, testlets)])
    assert found.log_likelihood == pytest.approx(patterns.weights @ marginal, rel=1e-12)
    assert streamed == pytest.approx(np.exp(logs - marginal[:, None]), abs=1e-10)
    in_success, in_effects = rng.normal(size=success.shape), rng.normal(size=len(testlets.effects))
    ends = [
        expect(
            patterns,
            success + h * in_success,
            shares,
            testlets._replace(effects=testlets.effects + h * in_effects),
        )
        for h in (1e-6, -1e-6)
    ]
    slope = (
        np.vdot(found.right / success - found.wrong / (1 - success), in_success)
        + found.in_effects[0] @ in_effects
    )
    assert slope == pytest.approx((ends[0].log_likelihood - ends[1].log_likelihood) / 2e-6, rel=1e-5)


def test_attributes_are_summed_out_only_between_passages():
    patterns, _, shares, testlets = exam("aa-bbb--cc-dd", 3000, 64)
    rng, states, steps = np.random.default_rng(1), all_states(6), patterns.item_steps
    required = np.eye(6, dtype=bool)[rng.integers(6, size=len(steps))]
    cells = 2 * np.arange(len(steps))[:, None] + (required @ states.T)
    probabilities = rng.uniform(0.1, 0.9, 2 * len(steps))
    quick, plain = (
        EStep(patterns, cells, each, testlets)(probabilities, shares)
        for each in (Dependence(states, required), None)
    )
    for name in ("log_likelihood", "right", "wrong", "students", "in_effects"):
        assert getattr(quick, name) == pytest.approx(getattr(plain, name), rel=1e-10)


@pytest.mark.parametrize("effect", [0.3, 1, 2])
def test_success_is_the_average_over_the_effect(effect):
    (nodes, weights), success = quadrature(21), np.linspace(0.02, 0.98, 25)
    assert weights @ given_effect(success, effect, nodes[:, None]) == pytest.approx(
        success, abs=0.008 * effect
    )
