"""The model that the skills must beat: one continuous ability, with priors learnt in the same way.

A step's logit is a θ + b, with the item's slope a. The distribution of θ is a normal one times the
exponential of a few bumps, so that a skewed or two-humped cohort is not taken for one with several skills.
The priors, the grid and the chain's length were set by judgement.
"""

import numpy as np
from scipy import sparse
from scipy.special import expit, softmax

from cdm_engine.arrays import FloatArray, IntArray
from cdm_engine.data.patterns import Patterns
from cdm_engine.data.steps import ItemSteps
from cdm_engine.data.survey import Sampling
from cdm_engine.estimation.optimiser import ProgressCallback
from cdm_engine.inference.chain import Chain
from cdm_engine.kernel.averaging import Draws
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.model.items import HIGHEST, LOWEST
from cdm_engine.model.likelihood import LatentClassLikelihood, subsample
from cdm_engine.model.prior import Term, VectorJacobian, design_of, pooled, stacked, times

NODES = np.linspace(-4, 4, 32)
USUAL_SLOPE = 1.2
STEPS, DRAWS = 500, 64


def fit_unidimensional(
    patterns: Patterns, sampling: Sampling, seed: int = 0, progress: ProgressCallback | None = None
) -> FloatArray:
    """(draws, coefficients) from the unidimensional model's posterior."""
    rng = np.random.default_rng(seed)
    chain = Chain(_likelihood(subsample(patterns, rng), sampling.kish_power(patterns.weights)), rng, progress)
    with single_threaded_blas():
        chain.sample(STEPS)
    return np.array(chain.coefficients(DRAWS))


def unidimensional_draws(patterns: Patterns, coefficients: FloatArray) -> Draws:
    model = _likelihood(patterns, 1)
    probabilities, shares = zip(*map(model.parameters, coefficients), strict=True)
    return Draws(model.items.cells, np.array(probabilities), np.array(shares))


def _likelihood(patterns: Patterns, power: float) -> LatentClassLikelihood:
    return LatentClassLikelihood(patterns, AbilityCurves(patterns.item_steps), AbilityShares(), power)


class AbilityCurves:
    def __init__(self, steps: ItemSteps) -> None:
        self.cells: IntArray = np.arange(len(steps) * len(NODES)).reshape(len(steps), -1)
        self.step: IntArray = np.repeat(np.arange(len(steps)), len(NODES))
        slopes = [
            term._replace(design=sparse.csr_array(term.design)[steps.owners])
            for term in pooled(len(steps.items), 0.7, 0.25)
        ]
        self.terms = stacked([slopes, pooled(len(steps), 1.5, 0.5)])
        self._design = design_of(self.terms)
        self._transposed = self._design.T.tocsr()

    def at(self, u: FloatArray) -> tuple[FloatArray, VectorJacobian]:
        slopes, intercepts = (self._design @ u).reshape(2, -1, 1)
        success = expit((USUAL_SLOPE + slopes) * NODES + intercepts)

        def vjp(gradient: FloatArray) -> FloatArray:
            in_logits = gradient.reshape(*gradient.shape[:-1], *success.shape) * (success * (1 - success))
            both = np.concatenate([in_logits @ NODES, in_logits.sum(axis=-1)], axis=-1)
            return times(self._transposed, both) * (HIGHEST - LOWEST)

        return LOWEST + (HIGHEST - LOWEST) * success.ravel(), vjp


class AbilityShares:
    def __init__(self) -> None:
        self.terms = [Term(np.exp(-(((NODES[:, None] - np.linspace(-2, 2, 5)) / 0.7) ** 2) / 2), 0.5, True)]
        self._design = design_of(self.terms).toarray()

    def at(self, u: FloatArray) -> tuple[FloatArray, FloatArray]:
        return softmax(self._design @ u - NODES**2 / 2), self._design
