"""The limited-information test M2 (Maydeu-Olivares and Joe, 2006), on the margins of items and pairs.

With e the residual margins, Ξ their covariance and Δ their Jacobian in the parameters,

    M2 = e' (Ξ⁻¹ - Ξ⁻¹ Δ (Δ' Ξ⁻¹ Δ)⁻ Δ' Ξ⁻¹) e,

which is the residual sum of squares of e on Δ, once both are whitened by Ξ.

A margin is P(X_i >= h) or P(X_i >= h, X_j >= k). These say the same as the tables of categories, and unlike
the shares who pass a step once they reach it, they do not depend on who reached it.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy import linalg, special

from cdm_engine.arrays import FloatArray, IntArray, crossed, row_blocks
from cdm_engine.data.correlations import CONSTANT
from cdm_engine.findings import Finding, reason
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.model.derivatives import item_jacobian, item_models, share_jacobian
from cdm_engine.model.fit import Fit
from cdm_engine.statistics.margins import Margins

MAX_MARGINS = 5050  # those of 100 steps that everybody answered. Their covariance matrix takes 200 MB
MAX_CELLS = 2**25  # margins x states, which take 270 MB
MAX_OVERLAP_WORK = 10**12  # sets of answered items x margins². Set by judgement, to bound the time


@dataclass(frozen=True)
class M2:
    statistic: float | None = None
    df: int | None = None
    p_value: float | None = None
    rmsea: float | None = None
    reason: Finding | None = None


class M2Test:
    """M2 for any number of fits to one cohort.

    Steps that everybody answered alike are left out, and so are pairs within a passage.
    """

    def __init__(self, margins: Margins) -> None:
        self.margins, self.owners = margins, margins.patterns.item_steps.owners
        passed = margins.patterns.totals[1] / np.diag(margins.weights)[self.owners].clip(CONSTANT)
        varies = passed * (1 - passed) > CONSTANT
        is_margin = (self.owners[:, None] < self.owners) | np.eye(len(self.owners), dtype=bool)
        is_seen = ((margins.counts > 0) & ~margins.share_passage)[np.ix_(self.owners, self.owners)]
        is_used = is_margin & is_seen & np.outer(varies, varies)
        self.size = int(np.count_nonzero(is_used))
        self.first, self.second = np.nonzero(is_used & (self.size <= MAX_MARGINS))  # equal for a single step
        self.items = self.owners[self.first], self.owners[self.second]

    def __call__(self, fit: Fit) -> M2:
        if why := self._reason_not_computed(fit):
            return M2(reason=why)
        with single_threaded_blas():
            residuals, jacobian = self._whitened(fit)
            fitted, _, rank, _ = linalg.lstsq(jacobian, residuals, cond=1e-8, lapack_driver="gelsy")
            unexplained, df = residuals - jacobian @ fitted, len(residuals) - int(rank)
            effect, matched_df = _rao_scott(unexplained[:, 1:], df)
        statistic = float(unexplained[:, 0] @ unexplained[:, 0]) / effect
        students = self.margins.kish[self.items].mean() / effect
        rmsea = float(np.sqrt(max(statistic - df, 0) / (df * students)))
        return M2(statistic, df, float(special.chdtrc(matched_df, statistic * matched_df / df)), rmsea)

    def _reason_not_computed(self, fit: Fit) -> Finding | None:
        size, forms = self.size, len(self.margins.forms)
        if size <= fit.n_parameters:
            return reason("statistics.few_margins", margins=size, parameters=fit.n_parameters)
        if size > MAX_MARGINS:
            return reason("statistics.too_many_margins", margins=size, most=MAX_MARGINS)
        if size * len(fit.states) > MAX_CELLS:
            return reason("statistics.too_many_states", states=len(fit.states), margins=size)
        if forms * size**2 > MAX_OVERLAP_WORK:
            return reason("statistics.too_many_forms", forms=forms, margins=size)
        return None

    def _whitened(self, fit: Fit) -> tuple[FloatArray, FloatArray]:
        """The residuals followed by each cluster's influence on them, and the Jacobian, all whitened."""
        at_least = fit.item_steps.at_least(fit.success)
        factors = np.where((self.first == self.second)[:, None], 1, at_least[self.second])
        by_state = at_least[self.first] * factors  # (margins, states)
        residuals = self._observed - by_state @ fit.shares
        variance = self._variance(fit, at_least, by_state)
        variance *= self._overlap
        variance[np.diag_indices_from(variance)] *= 1 + 1e-12
        root = linalg.cholesky(variance.T, lower=True, overwrite_a=True, check_finite=False)
        columns = np.column_stack([residuals, *self._cluster_influences, self._jacobian(fit, by_state)])
        white = linalg.solve_triangular(root, columns, lower=True, check_finite=False)
        white_residuals, jacobian = np.hsplit(white, [1 + len(self._cluster_influences)])
        return white_residuals, jacobian / (np.linalg.norm(jacobian, axis=0) + 1e-150)

    def _variance(self, fit: Fit, at_least: FloatArray, by_state: FloatArray) -> FloatArray:
        """The covariance of one student's margins: between states, plus within them for shared items.

        Within a state, let C be the covariance of two steps of an item, and P the chances of the others.
        Margins that share one item covary by C P P', and those that share both by C1 P P' + C2 P P' + C1
        C2.
        """

        def within(a: IntArray | int, b: IntArray | int) -> FloatArray:
            return np.asarray(at_least[np.maximum(a, b)] - at_least[a] * at_least[b])

        centred = (by_state - (by_state @ fit.shares)[:, None]) * np.sqrt(fit.shares)
        variance = centred @ centred.T
        for rows in fit.item_steps.spans.values():
            containing = {step: self._containing(at_least, step) for step in rows}
            for (a, (own, partners)), (b, (theirs, others)) in product(containing.items(), repeat=2):
                variance[np.ix_(own, theirs)] += (partners * (within(a, b) * fit.shares)) @ others.T
        for block in row_blocks(len(self._on_same_pair), len(fit.states)):
            u, v = self._on_same_pair[block].T
            both = within(self.first[u], self.first[v]) * within(self.second[u], self.second[v])
            variance[u, v] += both @ fit.shares
        return variance

    def _jacobian(self, fit: Fit, by_state: FloatArray) -> FloatArray:
        """(margins, parameters). A step's success probability is a factor of every margin at or past it."""
        of_shares = share_jacobian(fit)
        columns = [by_state[:, 1:] - by_state[:, :1] if of_shares is None else by_state @ of_shares]
        for row, step in enumerate(item_models(fit)):
            onward = (self.owners == self.owners[row]) & (np.arange(len(self.owners)) >= row)
            own = onward[self.first] | onward[self.second]
            of_item = item_jacobian(step, fit.success[row])[step.of_state]
            columns.append(np.zeros((len(by_state), step.n_parameters)))
            columns[-1][own] = (by_state[own] * (fit.shares / fit.success[row])) @ of_item
        return np.hstack(columns)

    def _containing(self, at_least: FloatArray, step: int) -> tuple[IntArray, FloatArray]:
        """The margins with this step, and the chance per state of the other step in each, or 1."""
        own = np.flatnonzero((self.first == step) | (self.second == step))
        other = self.first[own] + self.second[own] - step
        return own, np.where((other == step)[:, None], 1, at_least[other])

    @cached_property
    def _on_same_pair(self) -> IntArray:
        """(n, 2): the pairs of margins on the same two items, including each margin with itself."""
        pair = self.items[0] * len(self.owners) + self.items[1]
        return np.argwhere((pair[:, None] == pair) & (self.first != self.second))

    @cached_property
    def _observed(self) -> FloatArray:
        return np.asarray(self.margins.both[self.first, self.second] / self.margins.weights[self.items])

    @cached_property
    def _cluster_influences(self) -> list[FloatArray]:
        """Each cluster's linearised contribution to the errors of the observed margins."""
        influences = []
        for weights, answers in self.margins.by_cluster():
            passed, answered = self.margins.patterns.item_steps.attained(answers), answers >= 0
            expected = self._observed * crossed(answered, weights, answered)[self.items]
            both = crossed(passed, weights, passed)[self.first, self.second]
            influences.append((both - expected) / self.margins.weights[self.items])
        return influences

    @cached_property
    def _overlap(self) -> FloatArray:
        """Scales one student's covariances to the cohort's, allowing for weights and missing answers."""
        margins, size = self.margins, self.size
        overlap = np.zeros((size, size))
        for rows in row_blocks(len(margins.forms), size):
            seen = margins.forms[rows][:, self.items[0]] & margins.forms[rows][:, self.items[1]]
            part = seen * np.sqrt(margins.form_squares[rows, None]) / margins.weights[self.items]
            overlap += part.T @ part
        return overlap


def _rao_scott(influences: FloatArray, df: int) -> tuple[float, float]:
    """Rao and Scott's second-order correction: the mean design effect, and Satterthwaite's df.

    `influences` is (margins, clusters).
    """
    if (count := influences.shape[1]) == 0:
        return 1, df
    products = influences.T @ influences * count / (count - 1)
    mean = max(float(np.trace(products)), df)
    half_variance = float((products**2).sum() - (np.diag(products) ** 2).sum())
    return mean / df, mean**2 / max(half_variance, mean**2 / df)
