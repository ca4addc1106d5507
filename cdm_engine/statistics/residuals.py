"""Local misfit: the residual correlation of each pair of items, and each item's RMSEA.

Both grow as a sample shrinks, so each stands beside the size that chance gives. An item's RMSEA rests on the
model's own posteriors, so it finds items within a model and cannot rank models. With clusters, the sample
size is divided by the design effect of the mean pair, which errs towards accepting the model.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from cdm_engine.arrays import BoolArray, FloatArray, ratio, row_blocks
from cdm_engine.data.correlations import implied_correlations
from cdm_engine.data.patterns import Patterns
from cdm_engine.inference.information import aligned
from cdm_engine.kernel.estep import ExpectedCounts, expect
from cdm_engine.model.ability import Fit2PL
from cdm_engine.model.fit import Fit
from cdm_engine.statistics.margins import Margins, Pairs

MISFIT = 0.05  # the conventional limit of close fit, for an SRMSR or an RMSEA (Maydeu-Olivares, 2013)
LARGE_RESIDUAL = 0.1  # of a correlation: twice the limit of the SRMSR. Set by judgement
SIGNIFICANT = 0.05  # the conventional level


@dataclass(frozen=True, eq=False)
class PairResiduals(Pairs):
    """Observed against expected correlations. A pair with a `reason` has NaN wherever it needs data."""

    expected: FloatArray
    z: FloatArray
    adjusted_p: FloatArray  # by Holm's method, over all pairs
    srmsr: float | None
    chance_srmsr: float | None  # about what sampling error alone gives

    @property
    def residual(self) -> FloatArray:
        return self.observed - self.expected

    @property
    def is_significant(self) -> BoolArray:
        return self.adjusted_p < SIGNIFICANT


@dataclass(frozen=True, eq=False)
class ItemFit:
    rmsea: FloatArray  # (items,)
    chance_rmsea: FloatArray  # (items,) about what sampling error alone gives


def is_misfit(rmsea: float, chance: float) -> bool:
    """Whether an item's RMSEA is large, and also well beyond what sampling error gives."""
    return bool(rmsea > max(MISFIT, 2 * chance))


def pair_residuals(margins: Margins, fit: Fit | Fit2PL) -> PairResiduals:
    """Tests each pair by Fisher's z. The SRMSR is the root mean square of the residual correlations."""
    pairs, is_pair = margins.pairs, ~np.tri(len(margins.counts), dtype=bool)
    expected = implied_correlations(fit.item_steps, fit.success, fit.shares)[is_pair]
    z, squares, variances, known = np.empty(len(expected)), 0.0, 0.0, 0
    for rows in row_blocks(len(z), 1):
        observed, effective = pairs.observed[rows], margins.effective[pairs.first[rows], pairs.second[rows]]
        z[rows] = (_fisher(observed) - _fisher(expected[rows])) * np.sqrt(np.maximum(effective - 3, 0))
        is_known = ~np.isnan(observed)
        squares += np.sum((observed - expected[rows]) ** 2, where=is_known)
        variances, known = variances + np.sum(1 / effective[is_known]), known + int(is_known.sum())
    srmsr, chance = (math.sqrt(total / known) if known else None for total in (squares, variances))
    return PairResiduals(
        **vars(pairs), expected=expected, z=z, adjusted_p=_holm(z), srmsr=srmsr, chance_srmsr=chance
    )


def item_fit(patterns: Patterns, fit: Fit, margins: Margins) -> ItemFit:
    """Each item's RMSEA (Kunina-Habenicht, Rupp and Wilhelm, 2009), from the E-step's expected counts.

    It is the root mean square, over states and steps, of the expected share who pass minus the model's.
    """
    counts, per_item = expect(aligned(patterns, fit), fit.success, fit.shares), fit.item_steps.per_item
    squares = ratio((counts.right - counts.reached * fit.success) ** 2, counts.reached, 0).sum(axis=1)
    reached = per_item(counts.reached.sum(axis=1))
    return ItemFit(
        np.sqrt(per_item(squares) / reached),
        np.sqrt(per_item(chance_squares(counts, fit, margins)) / reached),
    )


def chance_squares(counts: ExpectedCounts, fit: Fit, margins: Margins) -> FloatArray:
    """(steps,): the squared RMSEA that sampling error alone gives, times the weight that reached it.

    Each state adds a binomial variance, scaled by how surely its students belong to it.
    """
    variances = (fit.success * (1 - fit.success)) @ ratio(counts.squares, counts.students, 0)
    design_effects = np.diag(margins.weights) / np.diag(margins.effective)
    chance: FloatArray = variances * design_effects[fit.item_steps.owners]
    return chance


def _fisher(correlation: FloatArray) -> FloatArray:
    z: FloatArray = correlation.clip(-0.9999, 0.9999)
    return np.arctanh(z, out=z)


def _holm(z: FloatArray) -> FloatArray:
    """Two-sided p-values, adjusted by Holm's method.

    Of n tests, those with p over 2 / n are adjusted to 1 if they are the majority, so they need no sorting.
    """
    adjusted = np.where(np.isnan(z), np.nan, 1.0)
    n = int(np.count_nonzero(adjusted == 1))
    least = -special.ndtri(min(1 / max(n, 1), 0.5))
    own = np.flatnonzero((z >= least) | (z <= -least))
    own = own if 2 * len(own) <= n else np.flatnonzero(adjusted == 1)
    own = own[np.argsort(-np.abs(z[own]))]
    p_values = 2 * special.ndtr(-np.abs(z[own]))
    adjusted[own] = np.maximum.accumulate(p_values * (n - np.arange(len(own)))).clip(max=1)
    return adjusted
