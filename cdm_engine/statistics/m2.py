"""M2: whether a model reproduces the share right on each item and on each pair (Maydeu-Olivares and Joe)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, special

from cdm_engine.arrays import FloatArray, IntArray
from cdm_engine.results import Fit
from cdm_engine.statistics.derivatives import item_jacobian, item_models, share_jacobian
from cdm_engine.statistics.margins import Margins, row_blocks
from cdm_engine.threads import single_threaded_blas

MAX_MARGINS = 5050  # those of 100 items that everybody answered
MAX_CELLS = 2**25  # margins x states
MAX_OVERLAP_WORK = 10**12  # sets of answered items x margins²


@dataclass(frozen=True)
class M2:
    statistic: float | None = None
    df: int | None = None
    p_value: float | None = None
    rmsea: float | None = None
    reason: str | None = None


class M2Test:
    """For one cohort and any number of fits. A margin is an item or a pair that somebody answered."""

    def __init__(self, margins: Margins) -> None:
        self.margins = margins
        self.first, self.second = np.nonzero(np.triu(margins.counts))  # equal for a single item

    def __call__(self, fit: Fit) -> M2:
        if reason := self._obstacle(fit):
            return M2(reason=reason)
        with single_threaded_blas():
            residuals, directions = self._whitened(fit)
            fitted, _, rank, _ = linalg.lstsq(directions, residuals, cond=1e-8, lapack_driver="gelsy")
        statistic, df = float(((residuals - directions @ fitted) ** 2).sum()), len(residuals) - int(rank)
        students = self.margins.effective[self.first, self.second].mean()
        rmsea = float(np.sqrt(max(statistic - df, 0) / (df * students)))
        return M2(statistic, df, float(special.chdtrc(df, statistic)), rmsea)

    def _obstacle(self, fit: Fit) -> str | None:
        size, forms = len(self.first), len(self.margins.forms)
        if size <= fit.n_parameters:
            return f"M2 needs more margins than parameters: there are {size:,} for {fit.n_parameters:,}."
        if size > MAX_MARGINS:
            return f"M2 is computed for up to {MAX_MARGINS:,} margins, and there are {size:,}."
        if size * len(fit.states) > MAX_CELLS:
            return f"{len(fit.states):,} states are too many for M2 on {size:,} margins."
        if forms * size**2 > MAX_OVERLAP_WORK:
            return f"{forms:,} different sets of answered items are too many for M2 on {size:,} margins."
        return None

    def _whitened(self, fit: Fit) -> tuple[FloatArray, FloatArray]:
        """The residuals, and the unit directions in which parameters move them, made uncorrelated."""
        factors = np.where((self.first == self.second)[:, None], 1, fit.success[self.second])
        by_state = fit.success[self.first] * factors  # (margins, states)
        residuals = self.margins.products[self.first, self.second] - by_state @ fit.shares
        variance = self._variance(fit, by_state)
        variance *= self._overlap
        variance[np.diag_indices_from(variance)] *= 1 + 1e-12
        root = linalg.cholesky(variance.T, lower=True, overwrite_a=True, check_finite=False)
        columns = np.column_stack([residuals, self._directions(fit, by_state)])
        white = linalg.solve_triangular(root, columns, lower=True, check_finite=False)
        return white[:, 0], white[:, 1:] / (np.linalg.norm(white[:, 1:], axis=0) + 1e-150)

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
    def _overlap(self) -> FloatArray:
        """Turns one student's covariances into those of margins that different students contribute to."""
        margins, size = self.margins, len(self.first)
        overlap = np.zeros((size, size))
        for rows in row_blocks(len(margins.forms), size):
            seen = margins.forms[rows][:, self.first] & margins.forms[rows][:, self.second]
            part = seen * np.sqrt(margins.form_squares[rows, None]) / margins.weights[self.first, self.second]
            overlap += part.T @ part
        return overlap
