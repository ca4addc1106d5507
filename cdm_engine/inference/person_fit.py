"""Person fit: scripts that careless or reversed answering explains far better than the model does.

A script's Bayes factor is its likelihood under aberrant answering, over that under the model. By Markov's
inequality at most 1 / B of the students who follow the model reach a factor of B, whatever items they were
given.

An aberrant student passes a step with probability logistic(θ - λ e), where e is the step's standardised
easiness. With λ = 0 all steps are alike to them, and above 0 the hard ones go better. A script that is only
weaker than the weakest state, or stronger than the strongest, is no misfit: those states, shifted outwards,
also count as the model.
"""

import math

import numpy as np
from scipy.special import expit, logit

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.data.patterns import Patterns
from cdm_engine.kernel.averaging import row_log_likelihoods
from cdm_engine.model.fit import Fit

BAYES_FACTOR = 20  # "strong" evidence on the scale of Kass and Raftery (1995)
REVERSALS = np.array([0.0, 1.0, 3.0])  # λ
LEVELS = logit((np.arange(10) + 0.5) / 10)  # θ at λ = 0: every total is about as likely
SHIFTS = np.array([0.7, 1.5, 2.5, 4.0])  # in logits. Like λ, they are a grid that was set by judgement


def misfits(patterns: Patterns, fit: Fit, log_likelihood: FloatArray) -> BoolArray:
    """(rows,) whether each is a misfit, given its log-likelihood under the model."""
    rows = fit.item_steps.rows(patterns.items)
    aberrant, extreme = (
        row_log_likelihoods(patterns, success[rows], np.full(success.shape[1], 1 / success.shape[1]))
        for success in (_aberrant(fit), _extreme(fit))
    )
    return np.asarray(aberrant - np.maximum(log_likelihood, extreme) > math.log(BAYES_FACTOR))


def _aberrant(fit: Fit) -> FloatArray:
    """(steps, classes) the success of aberrant students, with a class for each λ and θ."""
    easiness = logit((fit.success @ fit.shares).clip(0.02, 0.98))
    easiness = (easiness - easiness.mean()) / max(easiness.std(), 0.1)
    return np.hstack(
        [expit(LEVELS * math.hypot(1, 0.6 * each) - each * easiness[:, None]) for each in REVERSALS]
    )


def _extreme(fit: Fit) -> FloatArray:
    lowest, highest = logit(np.clip([fit.success.min(axis=1), fit.success.max(axis=1)], 0.01, 0.99))
    return np.asarray(expit(np.hstack([lowest[:, None] - SHIFTS, highest[:, None] + SHIFTS])))
