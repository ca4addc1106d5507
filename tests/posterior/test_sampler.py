"""The sampler and the density that it is given, against exact answers."""

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.special import digamma, polygamma

from cdm_engine import pool, random_truth, simulate
from cdm_engine.inference.convergence import effective_draws, has_converged, split_r_hat
from cdm_engine.inference.graded_sampling import ABILITIES
from cdm_engine.inference.langevin import Langevin
from cdm_engine.model.graded import GradedItems, Nodes
from cdm_engine.model.graded_likelihood import GradedLikelihood, GradedPrior
from cdm_engine.model.items import MODELS, ItemModel
from cdm_engine.model.likelihood import LatentClassLikelihood
from cdm_engine.model.monotone import MonotoneItems
from cdm_engine.model.prior import Prior
from cdm_engine.model.shares import HigherOrderShares, LogLinear

TRUTH = random_truth(np.vstack([np.eye(3), 1 - np.eye(3), np.ones((2, 3))]), steps=[1, 2] * 4)


def likelihood(kind):
    responses = simulate(TRUTH, 300).responses.astype(float)
    responses[::7, 2] = np.nan
    patterns = pool(responses, categories=TRUTH.categories)
    if kind in ("ability", "graded"):
        is_graded = kind == "graded"
        items = GradedItems(TRUTH.required if is_graded else TRUTH.required.any(axis=1, keepdims=True))
        nodes = Nodes.sobol(3, 64) if is_graded else ABILITIES
        precise = nodes._replace(points=nodes.points.astype(float))
        return GradedLikelihood(patterns, 0.8, items, GradedPrior.of(items), precise, is_graded)
    items = MonotoneItems([ItemModel.of(kind, row, TRUTH.states) for row in TRUTH.required])
    shares = HigherOrderShares(TRUTH.states) if kind == "LCDM" else LogLinear(TRUTH.states, np.arange(5))
    return LatentClassLikelihood(patterns, 0.8, items, shares, pseudo_counts=0.1)


def drawn(density, curvature, steps):
    sampler = Langevin(density, np.zeros(len(curvature)), curvature, 0.3, 0.5, np.random.default_rng(0))
    sampler.run(300, is_tuning=True)
    return sampler.run(steps)


def test_a_normal_target_is_drawn_with_its_covariance_even_under_the_wrong_metric():
    covariance = np.array([[1, 0.8], [0.8, 2]])
    precision = np.linalg.inv(covariance)
    draws = drawn(lambda x: (-x @ precision @ x / 2, -precision @ x), np.eye(2), 15_000)
    assert np.cov(draws.T) == pytest.approx(covariance, rel=0.08)


def test_the_log_share_of_a_rare_state_is_drawn_despite_its_wall():
    draws = drawn(lambda x: (float((2 * x - np.exp(x)).sum()), 2 - np.exp(x)), 2 * np.eye(20), 4000)
    assert (draws.mean(), draws.var()) == pytest.approx((digamma(2), float(polygamma(1, 2))), abs=0.05)


@pytest.mark.parametrize("kind", [*MODELS, "ability", "graded"])
def test_the_gradient_is_that_of_the_log_posterior(kind):
    model, rng = likelihood(kind), np.random.default_rng(0)
    members = Prior.of(model.terms).members
    prior = Prior(members, rng.random(len(members)))

    def density(position):
        value, slope = model.at(prior.split(position)[0])
        log_prior, gradient = prior.add(position, slope)
        return value + log_prior, gradient

    position = 0.5 * rng.standard_normal(sum(members.shape))
    moves = 1e-5 * np.eye(len(position))
    differences = [(density(position + move)[0] - density(position - move)[0]) / 2e-5 for move in moves]
    assert density(position)[1] == pytest.approx(differences, abs=1e-4)


@pytest.mark.parametrize("kind", MODELS)
def test_no_coefficients_let_an_attribute_lower_success(kind):
    model, rng = likelihood(kind), np.random.default_rng(0)
    lower, upper = np.nonzero(~(TRUTH.states @ ~TRUTH.states.T))
    for u in 4 * rng.standard_normal((20, model.n_item_coefficients)):
        success = model.items.at(u)[0][model.items.cells]
        assert (success[:, upper] >= success[:, lower] - 1e-9).all()


def test_effective_draws_are_those_of_an_autoregression():
    chain = lfilter([1], [1, -0.8], np.random.default_rng(0).standard_normal((20_000, 8)), axis=0)
    assert effective_draws(chain).mean() == pytest.approx(20_000 * 0.2 / 1.8, rel=0.1)


def test_split_r_hat_sees_halves_that_differ_by_a_standard_deviation():
    chain = np.random.default_rng(0).standard_normal((20_000, 3)) * [1, 1, 0]
    chain[10_000:, 1] += 1
    assert split_r_hat(chain) == pytest.approx([1, 1.5**0.5, 1], abs=0.01)
    assert has_converged(chain).tolist() == [True, False, True]
