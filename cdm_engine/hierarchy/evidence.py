"""Tests a hierarchy by the likelihood ratio against the model with all states, and proposes one by BIC."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import chdtrc

from cdm_engine.arrays import BoolArray, FloatArray, Tabular
from cdm_engine.data.patterns import Patterns, pool
from cdm_engine.data.states import all_states, find_states
from cdm_engine.data.survey import Sampling
from cdm_engine.design import check_design, ideal_responses
from cdm_engine.estimation.fitting import refit
from cdm_engine.estimation.optimiser import ProgressCallback
from cdm_engine.hierarchy.structure import Edge, Hierarchy
from cdm_engine.kernel.averaging import row_log_likelihoods
from cdm_engine.model.fit import Fit

# Each of these thresholds of Loevinger's H gives a candidate hierarchy. Set by judgement: they are few,
# because each costs a fit.
STRENGTHS = (0.98, 0.95, 0.9, 0.8, 0.7)
# A link is proposed only if this many students would violate it under independence. Set by judgement: with
# fewer, a lack of violations shows nothing.
FEWEST_BY_CHANCE = 20
SIGNIFICANCE = 0.01  # set by judgement: strict, since the chi-square is only a guide on the boundary
# The share that starts in forbidden states, since a fit cannot revive an empty state. Set by judgement.
FORBIDDEN_START = 0.05


@dataclass(frozen=True, eq=False)
class HierarchyTest:
    hierarchy: Hierarchy
    restricted: Fit
    unrestricted: Fit
    design_effect: float = 1.0  # how far weights and clusters inflate the deviance between the two

    @property
    def likelihood_ratio(self) -> float:
        return max(0.0, self.restricted.deviance - self.unrestricted.deviance) / self.design_effect

    @property
    def df(self) -> int:
        return self.unrestricted.n_parameters - self.restricted.n_parameters

    @property
    def p_value(self) -> float:
        return float(chdtrc(self.df, self.likelihood_ratio)) if self.df else 1.0

    @property
    def bic_change(self) -> float:
        return self.likelihood_ratio - self.df * math.log(self.restricted.n_students)

    @property
    def is_supported(self) -> bool:
        """Whether it passes the test and lowers BIC. With many attributes, BIC alone passes wrong ones."""
        return self.p_value >= SIGNIFICANCE and (self.bic_change <= 0 or not self.df)

    @property
    def outside(self) -> float:
        """The share of students that the unrestricted fit puts in forbidden states."""
        forbidden = find_states(self.unrestricted.states, self.hierarchy.states) < 0
        return float(self.unrestricted.shares[forbidden].sum())

    @property
    def unseen_links(self) -> list[Edge]:
        """The links that are hardly tested, because no step needs the attribute without its prerequisite."""
        entries, names = self.restricted.required, self.hierarchy.attributes
        return [
            (names[a], names[b]) for a, b in np.argwhere(self.hierarchy.adjacency & ~(~entries.T @ entries))
        ]

    def allowing_for(self, patterns: Patterns, sampling: Sampling) -> Self:
        """The test corrected by the design effect of the students' log-likelihood ratios."""
        if sampling.is_simple(patterns):
            return self
        patterns = self.restricted.pooled(patterns)
        unrestricted_logs, restricted_logs = (
            row_log_likelihoods(patterns, fit.success, fit.shares)
            for fit in (self.unrestricted, self.restricted)
        )
        return replace(
            self,
            design_effect=sampling.design_effect(patterns, (unrestricted_logs - restricted_logs)[:, None]),
        )


def assess_hierarchy(
    responses: Tabular | Patterns, fit: Fit, hierarchy: Hierarchy, progress: ProgressCallback | None = None
) -> HierarchyTest:
    """Compares G-DINA under the hierarchy with G-DINA on all states, from any fit of these responses."""
    patterns = pool(responses, items=fit.items, categories=fit.categories)
    restricted = _saturated(patterns, fit, hierarchy.states, progress)
    start = _unrestricted_start(restricted, hierarchy)
    return HierarchyTest(hierarchy, restricted, _saturated(patterns, start, start.states, progress))


def propose_hierarchy(
    responses: Tabular | Patterns, fit: Fit, progress: ProgressCallback | None = None
) -> HierarchyTest | None:
    """Adds links, strongest first, while BIC improves. None if no hierarchy beats the unrestricted fit.

    `fit` must be monotone and on all states, so that "mastered" means what it says.
    """
    if not (candidates := list(_candidates(fit))):
        return None
    patterns = pool(responses, items=fit.items, categories=fit.categories)
    unrestricted, best = _saturated(patterns, fit, fit.states, progress), None
    for hierarchy in candidates:
        test = HierarchyTest(hierarchy, _saturated(patterns, fit, hierarchy.states, progress), unrestricted)
        if test.bic_change >= (best.bic_change if best else 0):
            break
        best = test
    return best


def prerequisite_strength(states: BoolArray, shares: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Two matrices [prerequisite, attribute]: the share who violate the link, and Loevinger's H.

    H = 1 - violations / those expected under independence. It is NaN where none are expected.
    """
    exceptions = (~states.T * shares) @ states
    by_chance = np.outer(shares @ ~states, shares @ states)
    return exceptions, 1 - exceptions / np.where(by_chance > 1e-6, by_chance, np.nan)


def _candidates(fit: Fit) -> Iterator[Hierarchy]:
    """Yields ever larger hierarchies. A link runs from the commoner of two determined attributes."""
    _, strength = prerequisite_strength(fit.states, fit.shares)
    determined = np.array([each.is_determined for each in check_design(fit.qmatrix)])
    is_informative = np.outer(1 - fit.mastery, fit.mastery) * fit.n_students >= FEWEST_BY_CHANCE
    eligible = (fit.mastery[:, None] > fit.mastery) & np.outer(determined, determined) & is_informative
    links = len(determined)  # of R, whose diagonal is always set
    for threshold in STRENGTHS:
        hierarchy = Hierarchy.from_reachability(fit.qmatrix.attributes, eligible & (strength >= threshold))
        if hierarchy.reachability.sum() > links:
            links = hierarchy.reachability.sum()
            yield hierarchy


def _saturated(patterns: Patterns, start: Fit, states: BoolArray, progress: ProgressCallback | None) -> Fit:
    return refit(
        patterns, start, model="GDINA", states=states, monotone=False, structure="free", progress=progress
    )


def _unrestricted_start(restricted: Fit, hierarchy: Hierarchy) -> Fit:
    """A start on all states, in which an attribute is of no use without its prerequisites."""
    states = all_states(len(hierarchy.attributes))
    usable = ideal_responses(states, hierarchy.reachability.T)
    permitted = find_states(usable, restricted.states)
    is_forbidden = (usable != states).any(axis=1)
    shares = np.where(
        is_forbidden, FORBIDDEN_START / max(1, is_forbidden.sum()), restricted.shares[permitted]
    )
    return replace(
        restricted, states=states, success=restricted.success[:, permitted], cohort_shares=shares[None]
    )
