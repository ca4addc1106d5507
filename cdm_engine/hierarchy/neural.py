"""Attribute probabilities from a neural network (Gierl, Cui and Hunka, 2008), with logistic layers.

The sizes and penalties were set by judgement.
docs/methods.md#pathways-and-hierarchies measures the result against the posterior.

A network that is trained on simulated students inherits the fitted model's faults, as when one item for each
attribute leaves that model unidentified.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from cdm_engine.arrays import BoolArray, FloatArray, Tabular
from cdm_engine.data.categories import RIGHT_WRONG, Categories
from cdm_engine.data.coding import MISSING
from cdm_engine.data.patterns import Patterns, pool
from cdm_engine.data.qmatrix import QMatrix
from cdm_engine.data.steps import ItemSteps, Marked
from cdm_engine.design import ideal_responses
from cdm_engine.hierarchy.structure import Hierarchy
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.model.fit import Fit
from cdm_engine.model.replicates import replicate
from cdm_engine.model.simulation import Truth

EXEMPLARS = 20_000  # simulated training patterns
EXEMPLAR_CELLS = 4_000_000  # patterns x steps, which bounds the time on a long test
ITERATIONS = 60  # a budget, not a test of convergence: training for longer only fits the noise
CHUNK_CELLS = 2**18  # rows x items held at a time. It affects only speed and memory


@dataclass(frozen=True, eq=False)
class NeuralNetwork(Marked):
    """A trained network. A step's input is 2 (passed - centre), or 0 if the answer is missing."""

    items: tuple[str, ...]
    centres: FloatArray  # (steps,)
    hidden: FloatArray  # (steps + 1, units); the last row is the bias
    output: FloatArray  # (units + 1, attributes)
    categories: Mapping[str, Categories] = field(default_factory=dict)

    @single_threaded_blas()
    def probabilities(self, responses: Tabular | Patterns) -> FloatArray:
        """(students, attributes) probabilities of mastery; for `Patterns`, per row that was pooled."""
        patterns = pool(responses, items=self.items, categories=self.categories)
        chunks = np.array_split(patterns.answers, patterns.answers.size // CHUNK_CELLS + 1)
        inputs = (_inputs(_attained(self.item_steps, chunk), self.centres) for chunk in chunks)
        outputs = [_layer(_layer(each, self.hidden), self.output) for each in inputs]
        return np.concatenate(outputs)[patterns.index]


def train_on_expected(
    hierarchy: Hierarchy, qmatrix: QMatrix, seed: int = 0, categories: Mapping[str, Categories] | None = None
) -> NeuralNetwork:
    """Trains as the original method does: on each permitted state's answers without slips or guesses."""
    rules = {item: (categories or {}).get(item, RIGHT_WRONG) for item in qmatrix.items}
    is_passed = ideal_responses(hierarchy.states, hierarchy.close(qmatrix).step_rows(rules))
    iterations = max(ITERATIONS, min(2000, ITERATIONS * EXEMPLARS // len(is_passed)))
    return _train(rules, ItemSteps.of(rules).answers(is_passed), hierarchy.states, 0.01, iterations, seed)


def train_on_noisy(fit: Fit | Truth, like: Patterns | None = None, seed: int = 0) -> NeuralNetwork:
    """Trains on students simulated from the model, with the missing answers of `like`."""
    marks, state = replicate(fit, like, min(EXEMPLARS, EXEMPLAR_CELLS // len(fit.success)), seed)
    answers = np.column_stack(
        [rule(each) for rule, each in zip(fit.categories.values(), marks.T, strict=True)]
    )
    penalty = len(fit.success) / 20  # the more inputs, the more noise there is to learn
    return _train(fit.categories, answers, fit.states[state], penalty, ITERATIONS, seed)


def _train(
    categories: Mapping[str, Categories],
    answers: NDArray[np.int8],
    states: BoolArray,
    penalty: float,
    iterations: int,
    seed: int,
) -> NeuralNetwork:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier

    responses = _attained(ItemSteps.of(categories), answers)
    centres = np.nansum(responses, axis=0) / np.isfinite(responses).sum(axis=0).clip(min=1)
    inputs, n_attributes = _inputs(responses, centres).astype(np.float32), states.shape[1]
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
    return NeuralNetwork(tuple(categories), centres, hidden, output, categories)


def _attained(steps: ItemSteps, answers: NDArray[np.int8]) -> FloatArray:
    return np.where(answers[:, steps.owners] == MISSING, np.nan, steps.attained(answers))


def _inputs(attained: FloatArray, centres: FloatArray) -> FloatArray:
    return np.where(np.isnan(attained), 0, 2 * (attained - centres))


def _layer(inputs: FloatArray, weights: FloatArray) -> FloatArray:
    return np.asarray(expit(inputs @ weights[:-1] + weights[-1]))
