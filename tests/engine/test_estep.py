"""The C kernel against a plain NumPy statement of the likelihood."""

import numpy as np
import pytest
from scipy.special import logsumexp

from cdm_engine import Categories, _kernel, expect, pool, posteriors
from cdm_engine.kernel.estep import INSTRUCTION_SETS


def draw(students, items, states, missing=0.0, booklets=1, most_steps=1):
    """Marks, weights, each item's success per step and state, and shares."""
    rng = np.random.default_rng(students + items)
    success = [rng.uniform(1e-4, 1 - 1e-4, (1 + item % most_steps, states)) for item in range(items)]
    shares, state = rng.dirichlet(np.ones(states)), rng.integers(states, size=students)
    passes = [rng.random((len(each), students)) < each[:, state] for each in success]
    responses = np.array([each.cumprod(axis=0).sum(axis=0) for each in passes], dtype=float).T
    responses[rng.random(responses.shape) < missing] = np.nan
    responses[rng.integers(booklets, size=(students, 1)) != np.arange(items) * booklets // items] = np.nan
    if missing:
        responses[0] = np.nan
    return responses, rng.uniform(0.1, 5, students), success, shares


def assert_agrees(responses, weights, by_item, shares):
    categories = {f"item{n}": Categories.up_to(len(each)) for n, each in enumerate(by_item, 1)}
    patterns, success = pool(responses, weights, categories=categories), np.vstack(by_item)
    weights = weights / weights.mean()
    steps = [(marks, h) for marks, each in zip(responses.T, by_item, strict=True) for h in range(len(each))]
    passed, failed = np.array([marks > h for marks, h in steps]), np.array([marks == h for marks, h in steps])
    with np.errstate(divide="ignore"):
        joint = passed.T @ np.log(success) + failed.T @ np.log1p(-success) + np.log(shares)
    marginal = logsumexp(joint, axis=1)
    posterior = np.exp(joint - marginal[:, None])
    expected = expect(patterns, success, shares)
    close = {"rtol": 1e-10, "atol": 1e-11}
    np.testing.assert_allclose(expected.log_likelihood, weights @ marginal, rtol=1e-12)
    np.testing.assert_allclose(expected.right, passed * weights @ posterior, **close)
    np.testing.assert_allclose(expected.wrong, failed * weights @ posterior, **close)
    np.testing.assert_allclose(expected.students, weights @ posterior, **close)
    np.testing.assert_allclose(expected.squares, weights @ posterior**2, **close)
    streamed = np.vstack([chunk for _, chunk in posteriors(patterns, success, shares)])
    np.testing.assert_allclose(streamed[patterns.index], posterior, **close)


@pytest.fixture(params=INSTRUCTION_SETS)
def instruction_set(request, monkeypatch):
    monkeypatch.setenv("COGPATH_INSTRUCTION_SET", request.param)


SHAPES = {
    "one of each": (1, 1, 1),
    "fewer states than a vector": (50, 5, 3),
    "a ragged last tile": (400, 17, 45),
    "runs in several pieces": (30_000, 16, 128),
    "many blocks": (3000, 60, 64),
    "missing answers and an all-missing row": (3000, 25, 33, 0.2),
    "booklets": (2000, 120, 8, 0.02, 6),
    "1,500 items": (60, 1500, 37),
    "1,500 items and an all-missing row": (60, 1500, 16, 0.1),
    "marks of up to 7": (3000, 15, 45, 0, 1, 7),
    "marks in booklets, with missing answers": (2000, 60, 8, 0.05, 4, 3),
    "1,000 items with marks": (40, 1000, 9, 0.1, 1, 4),
}


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_kernel_agrees_with_numpy(shape):
    assert_agrees(*draw(*shape))


@pytest.mark.usefixtures("instruction_set")
def test_state_that_falls_far_behind_early_in_a_long_test_can_still_win():
    responses = np.array([[1.0] * 500 + [0.0] * 1000])
    assert_agrees(responses, np.ones(1), np.tile([0.1, 0.9], (1500, 1, 1)), np.array([0.5, 0.5]))


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("items", [10, 1500])
def test_state_with_no_share_gets_no_students(items):
    responses, weights, success, _ = draw(40, items, 3)
    assert_agrees(responses, weights, success, np.array([0.5, 0.0, 0.5]))


def test_any_number_of_threads_gives_the_same_bits(monkeypatch):
    responses, weights, success, shares = draw(40_000, 30, 128)
    patterns, results = pool(responses, weights), []
    for threads in "1", "2", "5":
        monkeypatch.setenv("COGPATH_THREADS", threads)
        expected = expect(patterns, np.vstack(success), shares)
        results.append((expected.log_likelihood, expected.right.tobytes(), expected.students.tobytes()))
    assert results[0] == results[1] == results[2]


@pytest.mark.parametrize(
    "damage",
    [
        lambda layout: layout._replace(tails=layout.tails + 10_000),
        lambda layout: layout._replace(run_ends=layout.run_ends + 1),
        lambda layout: layout._replace(block_ends=layout.block_ends + 1),
        lambda layout: layout._replace(radix=layout.radix * 2),
        lambda layout: layout._replace(categories=layout.categories + 1),
        lambda layout: layout._replace(categories=layout.categories[:-1]),
        lambda layout: layout._replace(weights=layout.weights[:-1]),
    ],
)
def test_kernel_refuses_arrays_that_do_not_fit_together(damage):
    responses, _, _, shares = draw(200, 12, 4)
    chances = np.full((24, 4), 0.5)
    (layout,) = pool(responses).layouts(1)
    outputs = np.empty((2, len(layout.weights))), np.empty((26, 4)), False
    _kernel.sweep(0, *layout, chances, shares, *outputs)
    with pytest.raises(ValueError, match="do not describe"):
        _kernel.sweep(0, *damage(layout), chances, shares, *outputs)
