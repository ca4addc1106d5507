"""Evidence that the skills exist: that the answers show more than one ability, along the Q-matrix's lines."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import logsumexp

from cdm_engine.arrays import FloatArray, Tabular, spaced
from cdm_engine.data.patterns import Patterns, pool
from cdm_engine.data.survey import Sampling
from cdm_engine.estimation.optimiser import ProgressCallback
from cdm_engine.evidence.correlations import attribute_correlations
from cdm_engine.evidence.permutation import PERMUTATIONS, mantel_test, weighted_residuals
from cdm_engine.evidence.unidimensional import fit_unidimensional, unidimensional_draws
from cdm_engine.inference.posterior import Posterior
from cdm_engine.kernel.averaging import Draws, map_log_likelihoods
from cdm_engine.kernel.threads import single_threaded_blas

Shown = Literal["distinct skills", "one ability", "none"]

# Conventional levels; `python -m benchmarks diagnosis` measures how often one ability and noise pass them.
LEVEL = 0.01
SUPPORTED_LEVEL = 0.05  # for a test that other evidence supports
CLEAR_GAIN = 2  # standard errors
CLEAR_ASSOCIATION = 3.5  # standard errors: noise passes it about once in a thousand


@dataclass(frozen=True, eq=False)
class SkillEvidence:
    shown: Shown
    p_value: float | None  # None where every item has the same row, so that shuffling changes nothing
    attribute_p_values: FloatArray  # the same test of each column; NaN with under two items, or with all
    association: float  # the items' mean correlation, in standard errors from none
    held_out_skills: float  # the log-likelihood of a student who was left out of the fit, on average
    held_out_ability: float
    gain_error: float  # the standard error of their difference
    correlations: FloatArray  # (attributes, attributes) tetrachoric; NaN for an attribute that does not vary

    @property
    def skills_are_distinct(self) -> bool:
        """Whether students may be given verdicts."""
        return self.shown == "distinct skills"


def skill_evidence(
    responses: Tabular | Patterns,
    posterior: Posterior,
    *,
    sampling: Sampling | None = None,
    seed: int = 0,
    one_ability_p: float = 0.0,
    unidimensional: FloatArray | None = None,
    progress: ProgressCallback | None = None,
) -> SkillEvidence:
    """Weighs the evidence in the responses that `posterior` was fitted to.

    one_ability_p: from a test without a Q-matrix, which one learnt from these answers cannot flatter.
    unidimensional: from `fit_unidimensional`, if that has been run already.
    """
    fit, rng = posterior.fit, np.random.default_rng(seed)
    patterns = pool(responses, items=fit.items, categories=fit.categories)
    sampling = sampling or Sampling.of(patterns)
    unidimensional = (
        fit_unidimensional(patterns, sampling, seed, progress) if unidimensional is None else unidimensional
    )
    power = sampling.kish_power(patterns.weights)
    with single_threaded_blas():
        ability = unidimensional_draws(
            patterns, unidimensional[spaced(len(unidimensional), len(posterior.scoring_draws))]
        )
        residuals, association = weighted_residuals(patterns, ability, power)
        p_value, by_attribute = mantel_test(residuals, fit.qmatrix.entries, rng)
        of_skills, of_ability, error = _compared(patterns, sampling, posterior.draws_for(patterns), ability)
        correlations = attribute_correlations(fit.states, fit.shares)
    gain = (of_skills - of_ability) / (error + 1e-12)
    shown = _shown(p_value, one_ability_p, association, gain, len(correlations))
    p_value = None if p_value is None else max(p_value, one_ability_p)
    return SkillEvidence(
        shown, p_value, by_attribute, association, of_skills, of_ability, error, correlations
    )


def _shown(
    p_value: float | None, one_ability_p: float, association: float, gain: float, attributes: int
) -> Shown:
    """What the answers show. A lone attribute has nothing to differ from, so association suffices."""
    p = 1 if p_value is None else p_value
    p = p if one_ability_p <= SUPPORTED_LEVEL else 1
    if association < CLEAR_ASSOCIATION and p > 1 / (PERMUTATIONS + 1):
        return "none"
    is_distinct = p <= (SUPPORTED_LEVEL if gain > 0 else LEVEL) or gain > CLEAR_GAIN
    return "distinct skills" if is_distinct or attributes == 1 else "one ability"


def _compared(patterns: Patterns, sampling: Sampling, *models: Draws) -> tuple[float, float, float]:
    """Two models' mean held-out log-likelihoods, and the standard error of their difference."""
    first, second = (_held_out(patterns, draws, sampling.kish_power(patterns.weights)) for draws in models)
    students = patterns.weights.sum()
    means = [float(patterns.weights @ each / students) for each in (first, second)]
    return (
        means[0],
        means[1],
        math.sqrt(sampling.squares @ (first - means[0] - second + means[1]) ** 2) / students,
    )


def _held_out(patterns: Patterns, draws: Draws, power: float) -> FloatArray:
    """(rows,) the log-likelihood under a fit that left the student out, by Watanabe's WAIC."""
    counted = power * patterns.weights / patterns.counts

    def estimate(rows: slice, logs: FloatArray) -> FloatArray:
        variance = logs.var(axis=0, ddof=min(1, len(logs) - 1))
        return np.asarray(logsumexp(logs, axis=0) - math.log(len(logs)) - counted[rows] * variance)

    return np.concatenate(list(map_log_likelihoods(estimate, patterns, draws)))
