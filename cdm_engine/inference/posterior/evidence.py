"""Evidence that the skills exist: that the answers show more than one ability, along the Q-matrix's lines.

Items that share skills should correlate more than one ability explains. The statistic is the sum over pairs of
items of that residual correlation, times the root of their students, times the cosine between their rows of the
Q-matrix. Its p-value is its rank among those of the Q-matrix with its rows shuffled (Mantel's test).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import logsumexp

from cdm_engine.arrays import BoolArray, FloatArray, Tabular, ratio, row_blocks
from cdm_engine.inference.posterior.ability import AbilityCurves, AbilityShares
from cdm_engine.inference.posterior.chain import Chain
from cdm_engine.inference.posterior.correlations import attribute_correlations
from cdm_engine.inference.posterior.draws import Posterior
from cdm_engine.inference.posterior.likelihood import Likelihood, calibrating, kish_power
from cdm_engine.inference.survey import Sampling
from cdm_engine.kernel.averaging import Averaged, Draws, map_averaged
from cdm_engine.kernel.layout import MISSING
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.patterns import Patterns, pool

Shown = Literal["distinct skills", "one ability", "none"]

PERMUTATIONS = 1999
LEVEL = 0.01
SUPPORTED_LEVEL = 0.05  # where the skills also predict better
CLEAR_GAIN = 2  # standard errors
CLEAR_ASSOCIATION = 3.5  # standard errors: noise passes it about once in a thousand
ABILITY_STEPS = 500


@dataclass(frozen=True, eq=False)
class SkillEvidence:
    shown: Shown
    p_value: float | None  # None where every item has the same row, so that shuffling changes nothing
    attribute_p_values: (
        FloatArray  # (attributes,) the same test of one column; NaN for under two items, or all
    )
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
    progress: Callable[[], object] | None = None,
) -> SkillEvidence:
    """Of the responses that `posterior` was fitted to."""
    fit, rng = posterior.fit, np.random.default_rng(seed)
    patterns = pool(responses, items=fit.items, categories=fit.categories)
    sampling = sampling or Sampling.of(patterns)
    with single_threaded_blas():
        curves, power = AbilityCurves(patterns.item_steps), kish_power(patterns, sampling)
        likelihood = Likelihood(calibrating(patterns, rng), curves, AbilityShares(), power)
        ability = _ability_draws(Chain(likelihood, rng, progress), len(posterior.scoring_draws))
        observed, pairs = _correlations(patterns)
        roots = np.sqrt(power * pairs) * (1 - np.eye(len(pairs)))
        p_value, by_attribute = _mantel(
            roots * (observed - _implied(patterns, ability)), fit.qmatrix.entries, rng
        )
    association = float((roots * observed).sum() / math.sqrt(2 * max(np.count_nonzero(roots), 1)))
    skills, rival = (_held_out(patterns, each, power) for each in (posterior.draws_for(patterns), ability))
    shares = patterns.weights / patterns.weights.sum()
    gain = float(shares @ (skills - rival))
    error = math.sqrt(sampling.squares @ (skills - rival - gain) ** 2) / patterns.weights.sum()
    shown = _shown(p_value, association, gain / (error + 1e-12), fit.states.shape[1])
    correlations = attribute_correlations(fit.states, fit.shares)
    return SkillEvidence(
        shown,
        p_value,
        by_attribute,
        association,
        float(shares @ skills),
        float(shares @ rival),
        error,
        correlations,
    )


def _shown(p_value: float | None, association: float, gain: float, attributes: int) -> Shown:
    """A lone attribute has nothing to be distinct from, and needs only answers that hang together."""
    p = 1 if p_value is None else p_value
    if association < CLEAR_ASSOCIATION and p > 1 / (PERMUTATIONS + 1):
        return "none"
    is_distinct = p <= (SUPPORTED_LEVEL if gain > 0 else LEVEL) or gain > CLEAR_GAIN
    return "distinct skills" if is_distinct or attributes == 1 else "one ability"


def _ability_draws(chain: Chain, count: int) -> Draws:
    chain.sample(ABILITY_STEPS)
    probabilities, shares = zip(*map(chain.likelihood.parameters, chain.coefficients(count)), strict=True)
    return Draws(chain.likelihood.items.cells, np.array(probabilities), np.array(shares))


def _held_out(patterns: Patterns, draws: Draws, power: float) -> FloatArray:
    """(rows,) the log-likelihood under a fit that left the student out, by Watanabe's approximation (WAIC)."""
    counted = power * patterns.weights / patterns.counts

    def estimate(piece: Averaged) -> FloatArray:
        logs = piece.log_likelihoods
        variance = logs.var(axis=0, ddof=min(1, len(logs) - 1))
        return np.asarray(logsumexp(logs, axis=0) - math.log(len(logs)) - counted[piece.rows] * variance)

    return np.concatenate(list(map_averaged(estimate, patterns, draws)))


def _correlations(patterns: Patterns) -> tuple[FloatArray, FloatArray]:
    """(items, items) twice: of the categories, among the students who answered both; and those students."""
    sums = np.zeros((4, len(patterns.items), len(patterns.items)))
    for rows in row_blocks(*patterns.answers.shape):
        given, x = (
            (patterns.answers[rows] != MISSING).astype(float),
            patterns.answers[rows].clip(0).astype(float),
        )
        sums += [
            (left.T * patterns.weights[rows]) @ right
            for left, right in ((given, given), (x, given), (x * x, given), (x, x))
        ]
    mean, square, product = ratio(sums[1:], sums[0], 0)
    variance = (square - mean**2).clip(0)
    scale = np.sqrt(variance * variance.T) - 1e-9
    return ratio(product - mean * mean.T, scale, 0), sums[0] * (scale > 0)


def _implied(patterns: Patterns, draws: Draws) -> FloatArray:
    """(items, items) the correlations under the model, off the diagonal."""
    steps, total = patterns.item_steps, np.zeros((len(patterns.items),) * 2)
    for probabilities, shares in zip(draws.probabilities, draws.shares, strict=True):
        at_least = steps.at_least(probabilities[draws.cells])
        expected = steps.per_item(at_least)
        mean, square = expected @ shares, steps.per_item((2 * steps.numbers - 1) * (at_least @ shares))
        standard = (expected - mean[:, None]) / np.sqrt(square - mean**2)[:, None]
        total += (standard * shares) @ standard.T
    return total / len(draws.shares)


def _mantel(
    residuals: FloatArray, entries: BoolArray, rng: np.random.Generator
) -> tuple[float | None, FloatArray]:
    """The cosine is a sum over attributes, so each has a part in the statistic, and a p-value of its own."""
    directions = entries / np.linalg.norm(entries, axis=1, keepdims=True)
    orders = rng.permuted(np.tile(np.arange(len(entries)), (PERMUTATIONS + 1, 1)), axis=1)
    orders[0].sort()
    parts = np.column_stack(
        [np.vecdot(column[orders] @ residuals, column[orders]) for column in directions.T]
    )
    statistics = np.column_stack([parts.sum(axis=1), parts])
    p_values = (statistics >= statistics[0] - 1e-9).mean(axis=0)
    is_tested = (entries.sum(axis=0) > 1) & ~entries.all(axis=0)
    return float(p_values[0]) if (entries != entries[0]).any() else None, np.where(
        is_tested, p_values[1:], np.nan
    )
