"""M2 (Maydeu-Olivares and Joe): whether a model reproduces each item's categories, and each pair's.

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

MAX_MARGINS = 5050  # those of 100 steps that everybody answered
MAX_CELLS = 2**25  # margins x states
MAX_OVERLAP_WORK = 10**12  # sets of answered items x margins²


@dataclass(frozen=True)
class M2:
    statistic: float | None = None
    df: int | None = None
    p_value: float | None = None
    rmsea: float | None = None
    reason: Finding | None = None


class M2Test:
    """For one cohort and any number of fits. A margin is a step that varies, or two of different items."""

    def __init__(self, margins: Margins) -> None:
        self.margins, self.owners = margins, margins.patterns.item_steps.owners
        passed = margins.patterns.totals[1] / np.diag(margins.weights)[self.owners].clip(CONSTANT)
        varies = passed * (1 - passed) > CONSTANT
        is_margin = (self.owners[:, None] < self.owners) | np.eye(len(self.owners), dtype=bool)
        is_seen = (margins.counts > 0)[np.ix_(self.owners, self.owners)]
        is_used = is_margin & is_seen & np.outer(varies, varies)
        self.size = int(np.count_nonzero(is_used))
        self.first, self.second = np.nonzero(is_used & (self.size <= MAX_MARGINS))  # equal for a single step
        self.items = self.owners[self.first], self.owners[self.second]

    def __call__(self, fit: Fit) -> M2:
        if obstacle := self._obstacle(fit):
            return M2(reason=obstacle)
        with single_threaded_blas():
            residuals, directions = self._whitened(fit)
            fitted, _, rank, _ = linalg.lstsq(directions, residuals, cond=1e-8, lapack_driver="gelsy")
            left, df = residuals - directions @ fitted, len(residuals) - int(rank)
            effect, shape = _rao_scott(left[:, 1:], df)
        statistic = float(left[:, 0] @ left[:, 0]) / effect
        students = self.margins.kish[self.items].mean() / effect
        rmsea = float(np.sqrt(max(statistic - df, 0) / (df * students)))
        return M2(statistic, df, float(special.chdtrc(shape, statistic * shape / df)), rmsea)

    def _obstacle(self, fit: Fit) -> Finding | None:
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
        """Made uncorrelated: the residuals and each cluster's pull on them, and how parameters move them."""
        at_least = fit.item_steps.at_least(fit.success)
        factors = np.where((self.first == self.second)[:, None], 1, at_least[self.second])
        by_state = at_least[self.first] * factors  # (margins, states)
        residuals = self._observed - by_state @ fit.shares
        variance = self._variance(fit, at_least, by_state)
        variance *= self._overlap
        variance[np.diag_indices_from(variance)] *= 1 + 1e-12
        root = linalg.cholesky(variance.T, lower=True, overwrite_a=True, check_finite=False)
        columns = np.column_stack([residuals, *self._pulls, self._directions(fit, by_state)])
        white = linalg.solve_triangular(root, columns, lower=True, check_finite=False)
        white_residuals, directions = np.hsplit(white, [1 + len(self._pulls)])
        return white_residuals, directions / (np.linalg.norm(directions, axis=0) + 1e-150)

    def _variance(self, fit: Fit, at_least: FloatArray, by_state: FloatArray) -> FloatArray:
        """Of one student's margins: between the states, and within them where two share an item.

        Within a state, let C be the covariance of two steps of an item, and P the chances of the others.
        Margins that share one item covary by C P P', and those that share both by C1 P P' + C2 P P' + C1 C2.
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

    def _directions(self, fit: Fit, by_state: FloatArray) -> FloatArray:
        """(margins, parameters) derivatives. A step's success is a factor of every margin at or past it."""
        tangents = share_jacobian(fit)
        columns = [by_state[:, 1:] - by_state[:, :1] if tangents is None else by_state @ tangents]
        for row, step in enumerate(item_models(fit)):
            onward = (self.owners == self.owners[row]) & (np.arange(len(self.owners)) >= row)
            own = onward[self.first] | onward[self.second]
            slopes = item_jacobian(step, fit.success[row])[step.of_state]
            columns.append(np.zeros((len(by_state), step.n_parameters)))
            columns[-1][own] = (by_state[own] * (fit.shares / fit.success[row])) @ slopes
        return np.hstack(columns)

    def _containing(self, at_least: FloatArray, step: int) -> tuple[IntArray, FloatArray]:
        """The margins with this step, and the chance per state of the other step in each, or 1."""
        own = np.flatnonzero((self.first == step) | (self.second == step))
        other = self.first[own] + self.second[own] - step
        return own, np.where((other == step)[:, None], 1, at_least[other])

    @cached_property
    def _on_same_pair(self) -> IntArray:
        """(n, 2): margins on the same two items, each also with itself."""
        pair = self.items[0] * len(self.owners) + self.items[1]
        return np.argwhere((pair[:, None] == pair) & (self.first != self.second))

    @cached_property
    def _observed(self) -> FloatArray:
        return np.asarray(self.margins.both[self.first, self.second] / self.margins.weights[self.items])

    @cached_property
    def _pulls(self) -> list[FloatArray]:
        """Per cluster, (margins,): how far it moves each from the cohort's value."""
        pulls = []
        for weights, answers in self.margins.by_cluster():
            passed, answered = self.margins.patterns.item_steps.attained(answers), answers >= 0
            expected = self._observed * crossed(answered, weights, answered)[self.items]
            both = crossed(passed, weights, passed)[self.first, self.second]
            pulls.append((both - expected) / self.margins.weights[self.items])
        return pulls

    @cached_property
    def _overlap(self) -> FloatArray:
        """Turns one student's covariances into those of margins that different students contribute to."""
        margins, size = self.margins, self.size
        overlap = np.zeros((size, size))
        for rows in row_blocks(len(margins.forms), size):
            seen = margins.forms[rows][:, self.items[0]] & margins.forms[rows][:, self.items[1]]
            part = seen * np.sqrt(margins.form_squares[rows, None]) / margins.weights[self.items]
            overlap += part.T @ part
        return overlap


def _rao_scott(pulls: FloatArray, df: int) -> tuple[float, float]:
    """From (margins, clusters): the factor by which clusters inflate M2, and the df that match its spread."""
    if (count := pulls.shape[1]) == 0:
        return 1, df
    products = pulls.T @ pulls * count / (count - 1)
    mean = max(float(np.trace(products)), df)
    half_variance = float((products**2).sum() - (np.diag(products) ** 2).sum())
    return mean / df, mean**2 / max(half_variance, mean**2 / df)
