"""A test of unidimensionality that takes no Q-matrix, and so stays valid for one learnt from the answers.

The permutation test sums residual correlations along a Q-matrix's columns, and a learnt matrix has been
fitted to that very noise. No column can collect more than the residuals' largest eigenvalue, so that
eigenvalue is the statistic here (Roy's largest root). Under one ability the standardised residuals are
about independent and normal, and the null distribution is simulated from that.

The null model is an ordered latent class model (Croon, 1990), with a free monotone curve for each item. It
is fitted as G-DINA on a chain of states, by the code behind `fit`. A logistic curve will not do, because
its misfit to guessing looks like a second dimension. On 20 cohorts of 4,000 students with one ability, 24
items and guessing of 0.2, the test rejected 18 at the 1% level with `fit_2pl`, and none with the classes.

The constants were set by judgement.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, logit, softmax

from cdm_engine.arrays import FloatArray, ratio
from cdm_engine.data.cohorts import pass_rates
from cdm_engine.data.correlations import (
    implied_correlations,
    keep_between_passages,
    loadings,
    within_passages,
)
from cdm_engine.data.passages import Passages
from cdm_engine.data.patterns import Patterns, pool
from cdm_engine.data.qmatrix import QMatrix
from cdm_engine.estimation.problem import Problem
from cdm_engine.model.fit import Fit
from cdm_engine.model.items import Model
from cdm_engine.statistics.margins import Margins

FEWEST_CLASSES, MOST_CLASSES = 8, 32  # enough to approximate a continuous ability, at a bounded cost
STEPS_PER_CLASS = 4  # a longer paper tells finer classes apart
# The fit stops early, because later steps only imitate the second dimension that is tested for.
FIT_STEPS = 50
MOST_STUDENTS = 20_000  # a pair counts as no more, so that a correlation of 0.01 is not evidence
FEWEST_STUDENTS = 30  # of a pair, for its residual to be normal
RARE = 30  # a probability is kept this many students from 0 and 1, so that no residual's variance vanishes
# The statistic is deflated by this much per item. On a long paper the root varies so little that the
# residuals' slightly heavy tails would decide the test.
TAIL_ALLOWANCE, MOST_TAIL_ALLOWANCE = 0.0005, 0.06
DRAWS = 999  # from the null distribution: the least p-value is 0.001
LEAST_COHORT = 100  # the fewest students that a Q-matrix is learnt from
MOST_ITEMS = 100  # `guarding_p_value` tests no more, since the time grows with their cube


def guarding_p_value(patterns: Patterns, seed: int = 0) -> float:
    """The p-value that an ingest requires of every Q-matrix, since any may have been learnt from the data.

    A long paper is tested on a random set of its items. A cohort too small to learn from passes, with 0.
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
    """The p-value of the residual correlations' largest eigenvalue, under one ability."""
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
    passages = Passages.among(patterns.items, patterns.passages).on(patterns.items).members
    keep_between_passages(
        z, within_passages(found, loadings(steps, model.success, model.shares), passages), passages
    )
    for members in passages:
        is_used[np.ix_(members, members)] = False
    basis = np.linalg.eigh(implied)[1][:, :-1]  # without the first principal component: the ability

    def largest(residuals: FloatArray) -> float:
        return float(np.linalg.eigvalsh(basis.T @ residuals @ basis)[-1])

    observed = largest(z) / (1 + min(items * TAIL_ALLOWANCE, MOST_TAIL_ALLOWANCE))
    rng = np.random.default_rng(seed)
    triangles = (np.tril(rng.standard_normal(z.shape) * is_used) for _ in range(DRAWS))
    return (1 + sum(largest(lower + lower.T) >= observed for lower in triangles)) / (1 + DRAWS)


def _ordered_classes(patterns: Patterns, progress: Callable[[], object]) -> Fit:
    """Fits monotone G-DINA on a chain of states, where every item requires everything, from a 2PL start."""
    steps = patterns.item_steps
    length = patterns.answered @ steps.counts / patterns.weights.sum()
    classes = int(np.clip(length / STEPS_PER_CLASS, FEWEST_CLASSES, MOST_CLASSES))
    chain = np.tri(classes, classes - 1, -1, dtype=bool)
    everything = QMatrix.of(np.ones((len(patterns.items), classes - 1)), patterns.items)
    saturated: tuple[Model, ...] = ("GDINA",)
    problem = Problem([patterns], everything, saturated * len(steps), chain, True, "free", {})
    theta = np.linspace(-2.5, 2.5, classes)
    success = expit(1.2 * (logit(pass_rates(steps, [patterns]))[:, None] + theta))
    descent = problem.descend((success, softmax(-(theta**2) / 2)[None]), lambda _: progress())
    descent.advance(FIT_STEPS)
    return problem.result(descent, descent.steps)
