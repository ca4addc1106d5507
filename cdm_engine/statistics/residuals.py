"""Where a model and the responses disagree: by pair of items, and by item."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from cdm_engine.arrays import BoolArray, FloatArray, IntArray, ratio
from cdm_engine.findings import reason
from cdm_engine.inference.scores import aligned
from cdm_engine.kernel.estep import Expectation, expect
from cdm_engine.patterns import Patterns
from cdm_engine.results import Fit
from cdm_engine.statistics.margins import Margins
from cdm_engine.steps import ItemSteps

MISFIT = 0.05  # an SRMSR or an RMSEA above this is more than a close fit has
SIGNIFICANT = 0.05
FEWEST_STUDENTS = 4  # Fisher's z has variance 1 / (students - 3)


@dataclass(frozen=True, eq=False)
class PairResiduals:
    """One entry per pair of items. Where `reason` is not None, all that needs `observed` is NaN."""

    first: IntArray
    second: IntArray
    students: IntArray
    observed: FloatArray  # correlation
    expected: FloatArray
    z: FloatArray
    adjusted_p: FloatArray  # by Holm's method, over all pairs
    reason: np.typing.NDArray[np.object_]  # a Finding or None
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


def pair_residuals(margins: Margins, fit: Fit) -> PairResiduals:
    pairs = first, second = np.triu_indices(len(margins.counts), 1)
    reasons = _reasons(margins)[pairs]
    is_known = ~reasons.astype(bool)
    observed = np.where(is_known, margins.correlations[pairs], np.nan)
    expected, effective = (
        implied_correlations(fit.item_steps, fit.success, fit.shares)[pairs],
        margins.effective[pairs],
    )
    z = (_fisher(observed) - _fisher(expected)) * np.sqrt(np.maximum(effective - 3, 0))
    adjusted = np.full(len(z), np.nan)
    adjusted[is_known] = _holm(2 * special.ndtr(-np.abs(z[is_known])))
    srmsr, chance = (
        float(np.sqrt(each[is_known].mean())) if is_known.any() else None
        for each in ((observed - expected) ** 2, ratio(np.ones(len(z)), effective))
    )
    students = margins.counts[pairs].round().astype(int)
    return PairResiduals(first, second, students, observed, expected, z, adjusted, reasons, srmsr, chance)


def item_fit(patterns: Patterns, fit: Fit, margins: Margins) -> ItemFit:
    """The root mean square, over states and steps, of the expected share who pass minus the model's."""
    counts, per_item = expect(aligned(patterns, fit), fit.success, fit.shares), fit.item_steps.per_item
    squares = ratio((counts.right - counts.reached * fit.success) ** 2, counts.reached, 0).sum(axis=1)
    reached = per_item(counts.reached.sum(axis=1))
    return ItemFit(
        np.sqrt(per_item(squares) / reached),
        np.sqrt(per_item(chance_squares(counts, fit, margins)) / reached),
    )


def chance_squares(counts: Expectation, fit: Fit, margins: Margins) -> FloatArray:
    """(steps,) What sampling error gives for the squared RMSEA, times the weight that reached the step.

    Each state adds a binomial variance, scaled by how surely its students belong to it.
    """
    variances = (fit.success * (1 - fit.success)) @ ratio(counts.squares, counts.students, 0)
    design_effects = np.diag(margins.weights) / np.diag(margins.effective)
    chance: FloatArray = variances * design_effects[fit.item_steps.owners]
    return chance


def _reasons(margins: Margins) -> np.typing.NDArray[np.object_]:
    reasons = np.full(margins.counts.shape, None)
    reasons[np.isnan(margins.correlations)] = reason("statistics.constant_pair")
    reasons[margins.kish < FEWEST_STUDENTS - 1e-9] = reason("statistics.rare_pair")
    reasons[margins.counts == 0] = reason("statistics.unseen_pair")
    return reasons


def implied_correlations(steps: ItemSteps, success: FloatArray, shares: FloatArray) -> FloatArray:
    at_least = steps.at_least(success)
    expected = steps.per_item(at_least)  # (items, states) category
    means = expected @ shares
    centred = (expected - means[:, None]) / np.sqrt(steps.squares(at_least) @ shares - means**2)[:, None]
    correlations: FloatArray = (centred * shares) @ centred.T
    return correlations


def _fisher(correlation: FloatArray) -> FloatArray:
    z: FloatArray = np.arctanh(correlation.clip(-0.9999, 0.9999))
    return z


def _holm(p_values: FloatArray) -> FloatArray:
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)
