"""The chain against another sampler, on a density that is written afresh from docs/methods.md#diagnosis."""

import numpy as np
import pytest
from scipy.special import expit, softmax

from cdm_engine import classify, random_truth, simulate
from cdm_engine.inference import sampling
from tests.posterior.discrete import discrete_posterior

QMATRIX = np.array([[1, 0]] * 3 + [[0, 1]] * 3 + [[1, 1]] * 2)
STATES = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
ANSWERS = simulate(random_truth(QMATRIX), 80, seed=3).responses.astype(float)
SIZES = {
    "log_sigma": 7,
    "means": 5,
    "m": 8,
    "d": 8,
    "compensation": 2,
    "weight": 4,
    "held": 2,
    "pair": 1,
    "own": 4,
}
WALKERS, STEPS = 256, 4000


def parameters(z):
    """(walkers, items, states) success and (walkers, states) shares. All z but log_sigma are N(0, 1)."""
    log_sigma, means, *rest = np.split(z, np.cumsum(list(SIZES.values()))[:-1], axis=1)
    scales = np.exp(log_sigma) * [0.5, 0.5, 1, 0.4, 0.8, 1, 0.7]
    m, d, compensation, weight, held, pair, own = (u * scales[:, [n]] for n, u in enumerate(rest))
    mean = np.split(means * [1.5, 1.5, 2, 2**-0.5, 4] + [0, 2.5, 0, 0, 4], 5, axis=1)
    half_rise = np.logaddexp(0, mean[1] + d) / 2
    guess, top = (expit(mean[0] + m + side * half_rise)[..., None] for side in (-1, 1))
    height = np.tile((QMATRIX.sum(axis=1)[:, None] == QMATRIX @ STATES.T) * 1.0, (len(z), 1, 1))
    lead = (weight[:, :2] - weight[:, 2:]) / 2
    height[:, 6:, 1], height[:, 6:, 2] = (
        expit(mean[2] + compensation - lead),
        expit(mean[2] + compensation + lead),
    )
    centred = STATES - 0.5
    log_shares = (mean[3] + held) @ centred.T + (mean[4] + pair) * centred.prod(axis=1) + own
    return 1e-4 + (1 - 2e-4) * (guess + (top - guess) * height), softmax(log_shares, axis=1)


def joint(success, shares, answers):
    return np.exp(answers @ np.log(success) + (1 - answers) @ np.log1p(-success)) * shares[:, None]


def log_posterior(z, patterns, counts):
    success, shares = parameters(z)
    log_sigma, students = z[:, :7], counts.sum()
    prior = -(z[:, 7:] ** 2).sum(axis=1) / 2 - (3 * log_sigma + 1.5 * np.exp(-2 * log_sigma)).sum(axis=1)
    prior += 0.15 * students / (students + 400) * np.log(shares).sum(axis=1)
    return prior + np.log(joint(success, shares, patterns) @ np.ones(4)) @ counts


@pytest.fixture(scope="module")
def reference():
    """Differential evolution Metropolis (ter Braak, 2006): half of the walkers propose for the others."""
    rng, data = np.random.default_rng(0), np.unique(ANSWERS, axis=0, return_counts=True)
    z = 0.3 * rng.standard_normal((2, WALKERS // 2, sum(SIZES.values())))
    density, kept = [log_posterior(half, *data) for half in z], []
    for step in range(2 * STEPS):
        ours, others = z[step % 2], z[1 - step % 2]
        jumps = (rng.permutation(others) - rng.permutation(others)) * rng.uniform(0.05, 0.25, (len(ours), 1))
        proposed = log_posterior(ours + jumps, *data)
        is_taken = np.log(rng.random(len(ours))) < proposed - density[step % 2]
        ours[is_taken] += jumps[is_taken]
        density[step % 2][is_taken] = proposed[is_taken]
        if step < 0.3 * STEPS and step % 200 < 2:  # early on, the worst walkers join the best, as in DREAM
            order = np.argsort(density[step % 2])
            ours[order[:8]], density[step % 2][order[:8]] = ours[order[-8:]], density[step % 2][order[-8:]]
        if step >= 0.6 * STEPS and step % 100 == 0:
            kept.append(np.vstack(z))
    return parameters(np.vstack(kept))


@pytest.fixture(scope="module")
def posterior():
    """A long chain, so that an error of the method would stand out from that of its draws."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sampling, "FEWEST_STEPS", 15_000)
        patch.setattr(sampling, "MASTERY_DRAWS", 3000)
        patch.setattr(sampling, "MOST_SCORING_DRAWS", 1000)
        return discrete_posterior(ANSWERS, QMATRIX)


def test_mastery_has_the_references_mean_deviation_and_quantiles(reference, posterior):
    wanted, found = reference[1] @ STATES, posterior.mastery_draws
    assert (found.mean(axis=0) - wanted.mean(axis=0)) / wanted.std(axis=0) == pytest.approx([0, 0], abs=0.1)
    assert found.std(axis=0) == pytest.approx(wanted.std(axis=0), rel=0.07)
    assert np.quantile(found, [0.025, 0.975], axis=0) == pytest.approx(
        np.quantile(wanted, [0.025, 0.975], axis=0), abs=0.02
    )


def test_items_and_shares_have_the_references_means_and_deviations(reference, posterior):
    draws = posterior.draws(1000)
    for found, wanted in zip((draws.probabilities[:, draws.cells], draws.shares), reference, strict=True):
        assert np.abs((found.mean(axis=0) - wanted.mean(axis=0)) / wanted.std(axis=0)).max() < 0.15
        assert found.std(axis=0) == pytest.approx(wanted.std(axis=0), rel=0.12)


def test_students_have_the_references_probabilities(reference, posterior):
    each = joint(*reference, ANSWERS)
    wanted = (each / each.sum(axis=2, keepdims=True)).mean(axis=0) @ STATES
    assert classify(ANSWERS, posterior).mastery == pytest.approx(wanted, abs=0.02)


def test_a_chain_of_the_usual_length_has_converged_near_the_reference(reference):
    posterior, wanted = discrete_posterior(ANSWERS, QMATRIX), reference[1] @ STATES
    errors = (posterior.mastery - wanted.mean(axis=0)) / wanted.std(axis=0)
    assert (posterior.r_hat < 1.1).all()
    assert (np.abs(errors) < 3 / np.sqrt(posterior.effective_draws)).all()
