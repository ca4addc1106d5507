"""The C kernel against a plain NumPy statement of the likelihood."""

import numpy as np
import pytest
from scipy.special import logsumexp

from cdm_engine import Categories, expect, pool, posteriors
from cdm_engine.data.states import all_states
from cdm_engine.kernel.averaging import row_log_likelihoods
from cdm_engine.kernel.elimination import Elimination, eliminate
from cdm_engine.kernel.estep import Dependence, EStep, lumped
from cdm_engine.kernel.layout import layout_of
from cdm_engine.kernel.sweep import INSTRUCTION_SETS, Goal, Slots, sweep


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


def pooled(responses, weights, by_item):
    categories = {f"item{n}": Categories.up_to(len(each)) for n, each in enumerate(by_item, 1)}
    return pool(responses, weights, categories=categories)


def assert_agrees(responses, weights, by_item, shares):
    patterns, success = pooled(responses, weights, by_item), np.vstack(by_item)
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


@pytest.mark.usefixtures("instruction_set")
def test_the_kernels_own_logarithm_is_exact_to_rounding():
    success = np.r_[10.0 ** -np.linspace(0.01, 250, 2000), np.linspace(0.3, 1 - 1e-9, 2000), np.nan]
    patterns, cells = pool(np.ones((1, 1)), categories={"item1": Categories.up_to(1)}), np.zeros((1, 1), int)
    estep = EStep(patterns, cells)
    found = [estep(each[None], np.ones(1)).log_likelihood for each in success]
    np.testing.assert_allclose(found, np.log(success), rtol=5e-16, atol=3e-16)


def test_any_number_of_threads_gives_the_same_bits(monkeypatch):
    responses, weights, success, shares = draw(40_000, 30, 128)
    patterns, results = pool(responses, weights), []
    for threads in "1", "2", "5":
        monkeypatch.setenv("COGPATH_THREADS", threads)
        expected = expect(patterns, np.vstack(success), shares)
        results.append((expected.log_likelihood, expected.right.tobytes(), expected.students.tobytes()))
    assert results[0] == results[1] == results[2]


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("seed", range(16))
def test_summing_attributes_out_early_changes_no_count(seed):
    """On exams with marks, gaps, a Q-matrix row per step, unused attributes, and forbidden states."""
    rng = np.random.default_rng(seed)
    attributes, items = rng.integers(2, 10), 1500 if seed == 0 else rng.integers(2, 30)
    states = rng.permutation(all_states(attributes))[: 2**attributes // (1 + seed % 3) + 1]
    responses, weights, by_item, shares = draw(
        40 if seed == 0 else 3000, items, len(states), seed % 2 / 10, 1 + seed // 12, 1 + seed % 4
    )
    patterns = pooled(responses, weights, by_item)
    required = rng.random((len(patterns.item_steps), attributes)) < 1.2 / attributes
    groups = required * 2 ** np.arange(attributes) @ states.T
    cells = groups + 2**attributes * np.arange(len(groups))[:, None]
    probabilities = rng.uniform(0.01, 0.99, cells.max() + 1)
    found = EStep(patterns, cells, Dependence(states, required))(probabilities, shares)
    expected = expect(patterns, probabilities[cells], shares)
    for name, value in vars(expected).items():
        summed = np.bincount(cells.ravel(), value.ravel()) if name in ("wrong", "right") else value
        np.testing.assert_allclose(getattr(found, name), summed, rtol=1e-10, atol=1e-11)
    sparing = EStep(patterns, cells, Dependence(states, required), has_squares=False)
    np.testing.assert_allclose(sparing(probabilities, shares).students, found.students, rtol=1e-12)
    by_row = row_log_likelihoods(patterns, probabilities[cells], shares)
    np.testing.assert_allclose(sparing.by_row(probabilities, shares), by_row, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("states", [1, 48, 64])
def test_lumped_counts_stay_among_the_states_that_an_item_treats_alike(states):
    responses, weights, by_item, shares = draw(2000, 14, states, 0.1, 1, 3)
    patterns, rng = pooled(responses, weights, by_item), np.random.default_rng(0)
    groups = np.arange(states) & rng.integers(64, size=(len(patterns.item_steps), 1)) & rng.integers(64)
    success = np.take_along_axis(np.vstack(by_item), groups, axis=1)
    found, expected = lumped(patterns, success)(success**2, shares), expect(patterns, success**2, shares)
    np.testing.assert_allclose(found.students, expected.students, rtol=1e-10)
    for group, ours, theirs in zip(groups, found.right, expected.right, strict=True):
        np.testing.assert_allclose(np.bincount(group, ours), np.bincount(group, theirs), rtol=1e-10)


def test_states_narrow_as_attributes_are_used_up():
    elimination, positions = eliminate(all_states(6), np.eye(6, dtype=bool)[[0, 0, 1, 2, 2, 2, 3, 4, 5]])
    assert elimination.items == (2, 6, 7, 8, 0, 1, 3, 4, 5)
    assert elimination.widths == (64, 32, 16, 8, 8, 8, 8, 8, 8)
    assert sorted(positions) == list(range(64))


@pytest.mark.parametrize(
    "damage",
    [
        lambda level: level._replace(factors=level.factors + 10_000),
        lambda level: level._replace(child_ends=level.child_ends + 1),
        lambda level: level._replace(block_ends=level.block_ends + 1),
        lambda level: level._replace(radix=level.radix * 2),
        lambda level: level._replace(steps=level.steps + 1),
        lambda level: level._replace(steps=level.steps[:-1]),
        lambda level: level._replace(width=level.width + 8),
        lambda level: level._replace(width=0),
    ],
)
def test_kernel_refuses_arrays_that_do_not_fit_together(damage):
    responses, _, _, shares = draw(200, 12, 4)
    patterns = pool(responses)
    stages, (piece,), _ = layout_of(patterns, Elimination.none(12, 4), 1, False)
    slots = Slots.of(np.arange(48).reshape(12, 4), np.arange(4), patterns.item_steps, stages)
    arguments = slots.filled(np.full(48, 0.5), np.zeros(0), shares), slots.no_counts()
    sweep(Goal.COUNTS, piece, *arguments)
    for damaged in (
        piece._replace(levels=(*piece.levels[:-1], damage(piece.levels[-1]))),
        piece._replace(weights=piece.weights[:-1]),
    ):
        with pytest.raises(ValueError, match="do not describe"):
            sweep(Goal.COUNTS, damaged, *arguments)
