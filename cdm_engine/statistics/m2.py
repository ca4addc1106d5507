"""M2: whether a model reproduces the share right on each item and on each pair (Maydeu-Olivares and Joe)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, special

from cdm_engine.arrays import FloatArray, IntArray, crossed, row_blocks
from cdm_engine.findings import Finding, reason
from cdm_engine.inference.derivatives import item_jacobian, item_models, share_jacobian
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.results import Fit
from cdm_engine.statistics.margins import CONSTANT, Margins

MAX_MARGINS = 5050  # those of 100 items that everybody answered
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
    """For one cohort and any number of fits. A margin is an item that varies, or a pair of them."""

    def __init__(self, margins: Margins) -> None:
        self.margins = margins
        varies = np.diag(margins.covariances) > CONSTANT
        is_seen = np.triu(margins.counts) * np.outer(varies, varies)
        self.first, self.second = np.nonzero(is_seen)  # equal for a single item

    def __call__(self, fit: Fit) -> M2:
        if obstacle := self._obstacle(fit):
            return M2(reason=obstacle)
        with single_threaded_blas():
            residuals, directions = self._whitened(fit)
            fitted, _, rank, _ = linalg.lstsq(directions, residuals, cond=1e-8, lapack_driver="gelsy")
            left, df = residuals - directions @ fitted, len(residuals) - int(rank)
            effect, shape = _rao_scott(left[:, 1:], df)
        statistic = float(left[:, 0] @ left[:, 0]) / effect
        students = self.margins.kish[self.first, self.second].mean() / effect
        rmsea = float(np.sqrt(max(statistic - df, 0) / (df * students)))
        return M2(statistic, df, float(special.chdtrc(shape, statistic * shape / df)), rmsea)

    def _obstacle(self, fit: Fit) -> Finding | None:
        size, forms = len(self.first), len(self.margins.forms)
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
        factors = np.where((self.first == self.second)[:, None], 1, fit.success[self.second])
        by_state = fit.success[self.first] * factors  # (margins, states)
        residuals = self.margins.products[self.first, self.second] - by_state @ fit.shares
        variance = self._variance(fit, by_state)
        variance *= self._overlap
        variance[np.diag_indices_from(variance)] *= 1 + 1e-12
        root = linalg.cholesky(variance.T, lower=True, overwrite_a=True, check_finite=False)
        columns = np.column_stack([residuals, *self._pulls, self._directions(fit, by_state)])
        white = linalg.solve_triangular(root, columns, lower=True, check_finite=False)
        white_residuals, directions = np.hsplit(white, [1 + len(self._pulls)])
        return white_residuals, directions / (np.linalg.norm(directions, axis=0) + 1e-150)

    def _variance(self, fit: Fit, by_state: FloatArray) -> FloatArray:
        """Of one student's margins: between the states, and within them where two share an item."""
        means = by_state @ fit.shares
        centred = (by_state - means[:, None]) * np.sqrt(fit.shares)
        variance = centred @ centred.T
        for item, within in enumerate(fit.shares * fit.success * (1 - fit.success)):
            own, partners = self._containing(fit, item)
            variance[np.ix_(own, own)] += (partners * within) @ partners.T
        np.fill_diagonal(variance, means * (1 - means))
        return variance

    def _directions(self, fit: Fit, by_state: FloatArray) -> FloatArray:
        """(margins, parameters) derivatives."""
        tangents, shares = share_jacobian(fit), fit.shares
        columns = [by_state[:, 1:] - by_state[:, :1] if tangents is None else by_state @ tangents]
        for row, item in enumerate(item_models(fit)):
            own, partners = self._containing(fit, row)
            columns.append(np.zeros((len(by_state), item.n_parameters)))
            columns[-1][own] = (partners * shares) @ item_jacobian(item, fit.success[row])[item.of_state]
        return np.hstack(columns)

    def _containing(self, fit: Fit, item: int) -> tuple[IntArray, FloatArray]:
        """The margins with this item, and the success per state of the other item in each, or 1."""
        own = np.flatnonzero((self.first == item) | (self.second == item))
        other = self.first[own] + self.second[own] - item
        return own, np.where((other == item)[:, None], 1, fit.success[other])

    @cached_property
    def _pulls(self) -> list[FloatArray]:
        """Per cluster, (margins,): how far it moves each from the cohort's value."""
        margins, own = self.margins, (self.first, self.second)
        return [
            (crossed(right, weights, right) - margins.products * crossed(answered, weights, answered))[own]
            / margins.weights[own]
            for weights, answered, right in margins.by_cluster()
        ]

    @cached_property
    def _overlap(self) -> FloatArray:
        """Turns one student's covariances into those of margins that different students contribute to."""
        margins, size = self.margins, len(self.first)
        overlap = np.zeros((size, size))
        for rows in row_blocks(len(margins.forms), size):
            seen = margins.forms[rows][:, self.first] & margins.forms[rows][:, self.second]
            part = seen * np.sqrt(margins.form_squares[rows, None]) / margins.weights[self.first, self.second]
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
