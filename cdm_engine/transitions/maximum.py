"""Maximum likelihood, with G-DINA items and a free probability for every move between two states.

It is the yardstick for the model that is reported, and what other packages fit. With 4^K moves per pair of
sittings, it memorises a small cohort: never diagnose from it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from cdm_engine.arrays import FloatArray, IntArray
from cdm_engine.estimation.objective import Objective, Point
from cdm_engine.estimation.optimiser import Descent
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.model.measurement import Measurement
from cdm_engine.model.parameterisation import Simplices
from cdm_engine.transitions.panel import Panel
from cdm_engine.transitions.recursion import Markov, count

# The search's effort, by judgement
MAX_STEPS = 3000  # of one start
FRESH, PARENTS = 16, 8  # starts that owe nothing to each other, and the best maxima that later ones come from
SEARCH_STEPS, SEARCH_CELLS = 15_000, 2**28  # no start begins after this many E-steps, or this much work
SAME_MAXIMUM = 0.05  # in deviance
CERTAINTY = 0.5  # the part of a move's complete-data information that the answers are taken to hold


@dataclass(frozen=True, eq=False)
class Maximum:
    model: Markov
    deviance: float
    n_parameters: int
    converged: bool
    steps: int  # E-steps, over all starts


@dataclass(frozen=True, eq=False)
class _Loss:
    """Minus the log-likelihood. The values are the items', the first shares, and then the moves."""

    panel: Panel
    cells: IntArray  # (steps, states)
    cut: int

    def model(self, values: FloatArray) -> Markov:
        size = len(self.panel.states)
        rows = values[self.cut :].reshape(-1, size)
        return Markov(values[self.cells], rows[0], rows[1:].reshape(-1, size, size))

    def add(self, loss: float, values: FloatArray, gradient: FloatArray, curvature: FloatArray) -> float:
        model, cells, cut = self.model(values), self.cells.ravel(), self.cut
        found, success, failure = count(self.panel, model, np.float64), model.success, 1 - model.success
        gradient[:cut] += np.bincount(cells, (found.wrong / failure - found.right / success).ravel(), cut)
        curvature[:cut] += np.bincount(
            cells, ((found.wrong + found.right) / (success * failure)).ravel(), cut
        )
        students = np.concatenate([found.first, found.moves.ravel()])
        gradient[cut:] -= students / values[cut:]
        curvature[cut:] += CERTAINTY * students / values[cut:] ** 2
        return loss - found.log_likelihood

    def tighten(self, point: Point, tolerance: float) -> bool:
        return False


def fit_transitions(panel: Panel, seed: int = 0) -> Maximum:
    """The best of many starts. If the first disagree, later ones recombine the best (a genetic search)."""
    measurement, rng = Measurement(panel.item_models, False, {}), np.random.default_rng(seed)
    loss, size = _Loss(panel, measurement.index, measurement.n_values), len(panel.states)
    found: list[Maximum] = []
    n_parameters = measurement.n_parameters + (size - 1) * (1 + size * (len(panel.papers) - 1))

    def descend(start: Markov) -> None:
        z = measurement.coordinates(start.success, start.shares, 1e-3)
        z.append(np.sqrt(np.concatenate([start.shares, start.moves.ravel()]) + 0.01 / size))
        objective = Objective(
            [*measurement.parameterisations, Simplices(size)], list(map(len, z)), [], [loss]
        )
        descent = Descent(objective, np.concatenate(z))
        descent.advance(MAX_STEPS)
        model, deviance = loss.model(descent.point.values), float(2 * descent.point.loss)
        found.append(Maximum(model, deviance, n_parameters, descent.converged, descent.steps))
        found.sort(key=lambda each: each.deviance)

    budget = min(SEARCH_STEPS, SEARCH_CELLS / cells(panel))
    with single_threaded_blas():
        while (steps := sum(each.steps for each in found)) < budget and not _agree(found):
            parents = rng.choice(PARENTS, 2, replace=False) if len(found) >= FRESH else ()
            descend(_recombined([found[each].model for each in parents], _fresh(panel, rng), rng))
    return replace(found[0], steps=steps)


def cells(panel: Panel) -> int:
    """The work of an E-step."""
    return len(panel) * len(panel.papers) * len(panel.states)


def _agree(found: Sequence[Maximum]) -> bool:
    """Whether three starts, and at least half of all, reached the best maximum."""
    alike = sum(each.deviance - found[0].deviance < SAME_MAXIMUM for each in found)
    return alike >= max(3, len(found) / 2)


def _fresh(panel: Panel, rng: np.random.Generator) -> Markov:
    """A start in which success rises with the required attributes, and longer moves are rarer."""
    states, weights = panel.states, panel.required * rng.uniform(0.3, 1, panel.required.shape)
    height = weights @ states.T / weights.sum(axis=1, keepdims=True) - 0.5
    nearness = rng.uniform(0.2, 0.8) ** (states[:, None] != states).sum(axis=2)
    moves = nearness * rng.uniform(0.5, 1, (len(panel.papers) - 1, *nearness.shape))
    success = expit(rng.uniform(1.5, 4, (len(weights), 1)) * height)
    return Markov(success, np.full(len(states), 1 / len(states)), moves / moves.sum(axis=2, keepdims=True))


def _recombined(parents: Sequence[Markov], fresh: Markov, rng: np.random.Generator) -> Markov:
    """A start whose steps are a parent's or random, with the first parent's shares and moves perturbed."""
    if not parents:
        return fresh
    choices = [*(each.success for each in parents), rng.uniform(0.1, 0.9, fresh.success.shape)]
    success = np.choose(rng.integers(len(choices), size=(len(fresh.success), 1)), choices)
    shares, moves = (
        (2 * own + new) * rng.exponential(size=own.shape)
        for own, new in zip(parents[0][1:], fresh[1:], strict=True)
    )
    return Markov(success, shares / shares.sum(), moves / moves.sum(axis=2, keepdims=True))
