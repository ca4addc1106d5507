"""A test of one ability that no choice of Q-matrix can flatter.

The usual test adds up residual correlations along a matrix's columns, and a matrix that was learnt from the
same students has been fitted to that very noise. No column can collect more than the residuals' largest
eigenvalue, so that eigenvalue is the statistic here (Roy's largest root). Under one ability the
standardised residuals are about independent and normal, which gives its distribution.

The ability is a chain of ordered classes with a free, rising curve for each item. So guessing, a skewed
cohort or a very hard item is not taken for a second ability.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, logit, softmax

from cdm_engine.arrays import FloatArray, ratio
from cdm_engine.data.cohorts import pass_rates
from cdm_engine.data.correlations import implied_correlations
from cdm_engine.data.patterns import Patterns, pool
from cdm_engine.data.qmatrix import QMatrix
from cdm_engine.estimation.problem import Problem
from cdm_engine.learning.model import SATURATED
from cdm_engine.model.fit import Fit
from cdm_engine.statistics.margins import Margins

FEWEST_CLASSES, MOST_CLASSES = 8, 32
STEPS_PER_CLASS = 4  # a longer paper tells finer classes apart
FIT_STEPS = 50  # the classes drift on along a ridge, but only to imitate the second ability that we look for
MOST_STUDENTS = 20_000  # a pair counts as no more, so that a correlation of 0.01 is not evidence
FEWEST_STUDENTS = 30  # of a pair, for its residual to be normal
RARE = 30  # students: a chance that is estimated as rarer than so many in the cohort counts as that
# Per item. The root of a long paper varies so little that the residuals' slightly heavy tails would decide.
LEEWAY, MOST_LEEWAY = 0.0005, 0.06
DRAWS = 999
LEAST_COHORT = 100  # students that a Q-matrix can be learnt from
MOST_ITEMS = 100  # that the guard looks at: its time grows with their cube


def guarding_p_value(patterns: Patterns, seed: int = 0) -> float:
    """The test that every Q-matrix must pass too, since any may have been learnt from these answers.

    A long paper is judged by a random set of its items. A cohort too small to learn from needs no guard.
    """
    if patterns.n_students < LEAST_COHORT or len(patterns.items) < 2:
        return 0.0
    if len(patterns.items) > MOST_ITEMS:
        chosen = np.sort(np.random.default_rng(seed).choice(len(patterns.items), MOST_ITEMS, replace=False))
        patterns = pool(patterns, items=[patterns.items[j] for j in chosen])
    return one_ability_p_value(patterns, seed)


def one_ability_p_value(
    patterns: Patterns, seed: int = 0, progress: Callable[[], object] = lambda: None
) -> float:
    """The chance of so strong a pattern in the residual correlations, if the answers show one ability."""
    items, steps, margins = len(patterns.items), patterns.item_steps, Margins.of(patterns)
    model = _ordered_classes(patterns, progress)
    found, implied = margins.correlations, implied_correlations(steps, model.success, model.shares)
    is_used = np.isfinite(found) & (margins.counts >= FEWEST_STUDENTS) & ~np.eye(items, dtype=bool)
    edge = min(0.2, RARE / patterns.n_students)
    at_least = steps.at_least(model.success.clip(edge, 1 - edge))
    within = steps.squares(at_least) - steps.per_item(at_least) ** 2  # (items, classes) variances
    overall = ratio(steps.squares(margins.right), margins.weights) - margins.means**2
    within = ratio(within, overall.diagonal()[:, None], 1)
    precision = ratio(margins.effective.clip(max=MOST_STUDENTS), (within * model.shares) @ within.T, 0)
    z = np.where(is_used, found - implied, 0) * np.sqrt(precision)
    across = np.linalg.eigh(implied)[1][:, :-1]  # what the classes miss of the ability lies along the last

    def largest(residuals: FloatArray) -> float:
        return float(np.linalg.eigvalsh(across.T @ residuals @ across)[-1])

    rng, observed = np.random.default_rng(seed), largest(z) / (1 + min(items * LEEWAY, MOST_LEEWAY))
    halves = (np.tril(rng.standard_normal(z.shape) * is_used) for _ in range(DRAWS))
    return (1 + sum(largest(half + half.T) >= observed for half in halves)) / (1 + DRAWS)


def _ordered_classes(patterns: Patterns, progress: Callable[[], object]) -> Fit:
    """Monotone G-DINA on a chain of states, where every item requires everything. It starts as a 2PL."""
    steps = patterns.item_steps
    length = patterns.answered @ steps.counts / patterns.weights.sum()
    classes = int(np.clip(length / STEPS_PER_CLASS, FEWEST_CLASSES, MOST_CLASSES))
    chain = np.tri(classes, classes - 1, -1, dtype=bool)
    everything = QMatrix.of(np.ones((len(patterns.items), classes - 1)), patterns.items)
    problem = Problem([patterns], everything, (SATURATED,) * len(steps), chain, True, "free", {})
    theta = np.linspace(-2.5, 2.5, classes)
    success = expit(1.2 * (logit(pass_rates(steps, [patterns]))[:, None] + theta))
    descent = problem.descend((success, softmax(-(theta**2) / 2)[None]), lambda _: progress())
    descent.advance(FIT_STEPS)
    return problem.result(descent, descent.steps)
