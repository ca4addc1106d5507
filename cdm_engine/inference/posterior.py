"""A diagnostic model's posterior, as draws of its parameters."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, logit, stdtrit

from cdm_engine.arrays import BoolArray, FloatArray, IntArray, ratio
from cdm_engine.data.patterns import Patterns
from cdm_engine.data.states import state_labels
from cdm_engine.kernel.averaging import Draws, single_draw
from cdm_engine.model.fit import Fit


class Intervals(NamedTuple):
    low: FloatArray  # (attributes,)
    high: FloatArray
    converged: BoolArray


FEWEST_EFFECTIVE = 8  # independent draws' worth, below which an interval's own width is a guess


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """To store one, store `fit` and the other fields, which are all arrays."""

    fit: Fit  # the posterior means, for code that needs a point
    cells: IntArray  # (steps, states): where each success probability stands in a row of `cell_draws`
    cell_draws: FloatArray  # (draws, cells)
    share_draws: FloatArray  # (draws, states)
    scoring_draws: IntArray  # the draws that students' probabilities are averaged over
    mastery_draws: FloatArray  # (more draws, attributes), in the order of the chain
    widening: FloatArray  # (attributes,) a factor on mastery's standard deviation, for clusters and ridges
    prior_part: FloatArray  # (attributes,) of the variance of mastery, the part that is left to the prior
    is_determined: BoolArray  # (attributes,) by the answers

    @classmethod
    def of(cls, model: Fit | Self, is_determined: BoolArray | None = None) -> Self:
        """A posterior as it stands, or a point as a posterior of one draw, which classifies as it does."""
        if not isinstance(model, Fit):
            return model
        ones = np.ones(model.states.shape[1])
        determined = ones > 0 if is_determined is None else is_determined
        draw = single_draw(model.success, model.shares)
        return cls(model, *draw, np.zeros(1, int), model.mastery[None], ones, ones - determined, determined)

    @property
    def shares(self) -> FloatArray:
        """(states,)"""
        return self.fit.shares

    @property
    def mastery(self) -> FloatArray:
        """(attributes,)"""
        return self.fit.mastery

    @property
    def effective_draws(self) -> FloatArray:
        """(attributes,) the independent draws that would fix mastery as well as the chain's do."""
        return effective_draws(self.mastery_draws)

    def intervals(self, level: float = 0.95) -> Intervals:
        """Of mastery. Student's t on the chain's effective draws allows for the chain's own error."""
        logits, effective = logit(self.mastery_draws.clip(1e-9, 1 - 1e-9)), self.effective_draws
        tail = (1 - level) / 2
        centre, ends = np.median(logits, axis=0), np.quantile(logits, [tail, 1 - tail], axis=0)
        allowance = stdtrit(effective.clip(3), tail) / stdtrit(np.inf, tail) * np.sqrt(1 + 1 / effective)
        low, high = expit(centre + (ends - centre) * allowance * self.widening)
        converged = (effective >= FEWEST_EFFECTIVE) | (low == high)
        return Intervals(np.minimum(low, self.mastery), np.maximum(high, self.mastery), converged)

    def deviations(self, item: str, step: int = 1) -> dict[str, float]:
        """The posterior standard deviation of each of `fit.probabilities(item, step)`."""
        saturated = self.fit.combinations(item, step)
        cells = self.cells[self.fit.item_steps.spans[item][step - 1]]
        spread = saturated.means(self.cell_draws[:, cells].std(axis=0), self.shares)
        return dict(zip(state_labels(saturated.groups), spread.tolist(), strict=True))

    def draws_for(self, patterns: Patterns) -> Draws:
        """The scoring draws, for the steps of these patterns."""
        cells = self.cells[self.fit.item_steps.rows(patterns.items)]
        return Draws(cells, self.cell_draws[self.scoring_draws], self.share_draws[self.scoring_draws])

    def __repr__(self) -> str:
        return f"<Posterior of {self.fit.n_students:,} students: {len(self.share_draws)} draws>"


def effective_draws(chain: FloatArray) -> FloatArray:
    """Per column: n / (1 + 2 Σ autocorrelations), summed up to the first that is not positive."""
    n = len(chain)
    spectrum = np.abs(np.fft.rfft(chain - chain.mean(axis=0), 2 * n, axis=0)) ** 2
    covariances = np.fft.irfft(spectrum, axis=0)[:n]
    correlations = ratio(covariances[1:], covariances[0] - 1e-20, 0)
    return np.asarray(n / (1 + 2 * (correlations * np.cumprod(correlations > 0, axis=0)).sum(axis=0)))
