"""Evidence that the skills exist: that the answers show more than one ability, along the Q-matrix's lines.

Let p be the p-value of the shuffles (permutation.py), and the gain that of the skills over one ability on
held-out students, in standard errors. The answers show:

- nothing, if the items' mean correlation is under 3.5 standard errors and some shuffle equals the Q-matrix;
- otherwise distinct skills, if p ≤ 0.01, or p ≤ 0.05 with any gain, or the gain is over 3, or there is only
  one attribute;
- otherwise one ability.

Neither p nor the graded model's gain counts unless the test that takes no Q-matrix rejects one ability at
0.05. With passages or mended rows, a gain alone does not suffice. The attributes' own p-values have little
power, and withhold nothing.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from cdm_engine.arrays import FloatArray, Tabular
from cdm_engine.data.patterns import Patterns, pool
from cdm_engine.data.survey import Sampled, Sampling
from cdm_engine.estimation.optimiser import ProgressCallback
from cdm_engine.evidence.correlations import attribute_correlations
from cdm_engine.evidence.permutation import PERMUTATIONS, mantel_test, weighted_residuals
from cdm_engine.inference.graded_sampling import calibrating, draw_unidimensional
from cdm_engine.inference.held_out import Comparison
from cdm_engine.inference.posterior import Posterior
from cdm_engine.kernel.averaging import Draws
from cdm_engine.kernel.threads import single_threaded_blas

Shown = Literal["distinct skills", "one ability", "none"]
# Which tests find the skills: the Q-matrix against its shuffled rows, and the prediction of left-out students
FoundBy = Literal["both", "shuffles", "held_out", "neither"]

# Conventional levels; `python -m benchmarks diagnosis` measures how often one ability and noise pass them.
LEVEL = 0.01
SUPPORTED_LEVEL = 0.05  # for a test that other evidence supports
CLEAR_GAIN = 2  # standard errors
UNSUPPORTED_GAIN = 3  # for a gain that is the only evidence
CLEAR_ASSOCIATION = 3.5  # standard errors: noise passes it about once in a thousand
# The chains' Monte Carlo error in the gain, summed over students: reruns of six exams varied by 1.2 to 2.7.
# Under one ability the two models agree on every student, so the error of sampling alone is far too small.
CHAIN_ERROR = 2.5


@dataclass(frozen=True, eq=False)
class SkillEvidence:
    shown: Shown
    p_value: float | None  # None where every item has the same row, so that shuffling changes nothing
    attribute_p_values: FloatArray  # the same test of each column; NaN with under two items, or with all
    association: float  # the items' mean correlation, in standard errors from none
    held_out_skills: float  # the log-likelihood of a student who was left out of the fit, on average
    held_out_ability: float
    gain_error: float  # the standard error of their difference, from sampling and from the chains
    correlations: FloatArray  # (attributes, attributes) tetrachoric; NaN for an attribute that does not vary

    @property
    def skills_are_distinct(self) -> bool:
        """Whether students may be given verdicts."""
        return self.shown == "distinct skills"

    @property
    def found_by(self) -> FoundBy | None:
        """None for noise and for a lone attribute, about which the tests say nothing."""
        if self.shown == "none" or len(self.correlations) == 1:
            return None
        is_gain_clear = self.held_out_skills - self.held_out_ability > CLEAR_GAIN * self.gain_error
        if self.p_value is not None and self.p_value <= SUPPORTED_LEVEL:
            return "both" if is_gain_clear else "shuffles"
        return "held_out" if is_gain_clear else "neither"

    @property
    def is_mixed(self) -> bool:
        return self.found_by in ("shuffles", "held_out")

    def after(self, had_verdicts: bool) -> Self:
        """For a cohort that is linked to a standard, so that chance does not give and take away verdicts.

        It keeps the standard's verdicts. If the standard had none, both tests must find the skills.
        """
        if had_verdicts:
            return replace(self, shown="distinct skills")
        return replace(self, shown="one ability") if self.is_mixed else self


def skill_evidence(
    responses: Tabular | Patterns,
    posterior: Posterior,
    *,
    sampling: Sampling | None = None,
    seed: int = 0,
    one_ability_p: float = 0.0,
    unidimensional: Draws | None = None,
    progress: ProgressCallback | None = None,
) -> SkillEvidence:
    """Weighs the evidence in the responses that `posterior` was fitted to.

    one_ability_p: from a test without a Q-matrix, which one learnt from these answers cannot flatter.
    unidimensional: from `draw_unidimensional`, if that has been run already.
    """
    fit, rng = posterior.fit, np.random.default_rng(seed)
    patterns = pool(responses, items=fit.items, categories=fit.categories, passages=fit.passages.of_item)
    students = Sampled(patterns, sampling or Sampling.of(patterns))
    ability = unidimensional or draw_unidimensional(students, fit.required, seed, progress)
    held_out = _compared(calibrating(students, fit.required, seed), posterior, ability)
    with single_threaded_blas():
        residuals, association = weighted_residuals(patterns, ability, students.power)
        p_value, by_attribute = mantel_test(residuals, fit.qmatrix.entries, rng)
        correlations = attribute_correlations(fit.states, fit.shares)
    # The graded model contains one ability, so any Q-matrix that was learnt from the answers makes it gain.
    may_be_flattered = posterior.mastery_model == "graded" and one_ability_p > SUPPORTED_LEVEL
    gain = 0 if may_be_flattered else held_out.gain
    # A skill can also gain by mending the shape of a passage's effect, so the gain alone then shows nothing.
    # Nor does the gain of rows that were mended on these answers. The shuffles are of the stated rows.
    gain = min(gain, UNSUPPORTED_GAIN) if fit.passages or fit.qmatrix.mended else gain
    shown = _shown(p_value, one_ability_p, association, gain, len(correlations))
    p_value = None if p_value is None else max(p_value, one_ability_p)
    return SkillEvidence(shown, p_value, by_attribute, association, *held_out, correlations)


def _compared(sample: Sampled, skills: Posterior, ability: Draws) -> Comparison:
    found = Comparison.of(sample, skills, ability)
    return found._replace(error=math.hypot(found.error, CHAIN_ERROR / sample.patterns.n_students))


def _shown(
    p_value: float | None, one_ability_p: float, association: float, gain: float, attributes: int
) -> Shown:
    """What the answers show. A lone attribute has nothing to differ from, so association suffices."""
    p = 1 if p_value is None else p_value
    p = p if one_ability_p <= SUPPORTED_LEVEL else 1
    if association < CLEAR_ASSOCIATION and p > 1 / (PERMUTATIONS + 1):
        return "none"
    is_distinct = p <= (SUPPORTED_LEVEL if gain > 0 else LEVEL) or gain > UNSUPPORTED_GAIN
    return "distinct skills" if is_distinct or attributes == 1 else "one ability"
