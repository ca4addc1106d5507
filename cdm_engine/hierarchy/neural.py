"""Attribute probabilities from a neural network with logistic hidden and output layers."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from cdm_engine.arrays import BoolArray, FloatArray, Tabular
from cdm_engine.hierarchy.replicates import replicate
from cdm_engine.hierarchy.structure import Hierarchy
from cdm_engine.kernel.layout import MISSING
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.patterns import Patterns, pool
from cdm_engine.qmatrix import QMatrix
from cdm_engine.results import Fit
from cdm_engine.simulation import Truth

EXEMPLARS = 20_000
EXEMPLAR_CELLS = 4_000_000
ITERATIONS = 60  # a budget, not a test of convergence: training for longer only fits the noise
CHUNK_CELLS = 2**18


@dataclass(frozen=True, eq=False)
class NeuralNetwork:
    items: tuple[str, ...]
    centres: (
        FloatArray  # (items,) an input is twice the score's distance from this, and 0 for a missing answer
    )
    hidden: FloatArray  # (items + 1, units); the last row is the bias
    output: FloatArray  # (units + 1, attributes)

    @single_threaded_blas()
    def probabilities(self, responses: Tabular | Patterns) -> FloatArray:
        """(students, attributes); for `Patterns`, per row that was pooled."""
        patterns = pool(responses, items=self.items)
        chunks = np.array_split(patterns.answers, patterns.answers.size // CHUNK_CELLS + 1)
        inputs = (np.where(chunk == MISSING, 0, 2 * (chunk - self.centres)) for chunk in chunks)
        return np.concatenate([_layer(_layer(each, self.hidden), self.output) for each in inputs])[
            patterns.index
        ]


def train_on_expected(hierarchy: Hierarchy, qmatrix: QMatrix, seed: int = 0) -> NeuralNetwork:
    """The original method: one pattern per permitted state, without slips or guesses."""
    expected = hierarchy.expected_responses(qmatrix).astype(float)
    iterations = max(ITERATIONS, min(2000, ITERATIONS * EXEMPLARS // len(expected)))
    return _train(qmatrix.items, expected, hierarchy.states, 0.01, iterations, seed)


def train_on_noisy(fit: Fit | Truth, like: Patterns | None = None, seed: int = 0) -> NeuralNetwork:
    """On patterns with the model's slips, guesses and state shares, and the missing answers of `like`."""
    exemplars = min(EXEMPLARS, EXEMPLAR_CELLS // len(fit.success))
    penalty = len(fit.success) / 20  # the more inputs, the more noise there is to learn
    return _train(fit.qmatrix.items, *replicate(fit, like, exemplars, seed), penalty, ITERATIONS, seed)


def _train(
    items: tuple[str, ...],
    responses: FloatArray,
    states: BoolArray,
    penalty: float,
    iterations: int,
    seed: int,
) -> NeuralNetwork:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier

    centres = np.nansum(responses, axis=0) / np.isfinite(responses).sum(axis=0).clip(min=1)
    inputs, n_attributes = np.nan_to_num(2 * (responses - centres)).astype(np.float32), states.shape[1]
    model = MLPClassifier(
        2 * n_attributes + 2,
        "logistic",
        solver="lbfgs",
        alpha=penalty,
        max_iter=iterations,
        random_state=seed,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), single_threaded_blas():
        model.fit(inputs, states if n_attributes > 1 else states[:, 0])
    hidden, output = (
        np.vstack(layer, dtype=float) for layer in zip(model.coefs_, model.intercepts_, strict=True)
    )
    return NeuralNetwork(items, centres, hidden, output)


def _layer(inputs: FloatArray, weights: FloatArray) -> FloatArray:
    return np.asarray(expit(inputs @ weights[:-1] + weights[-1]))
