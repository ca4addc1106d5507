"""Minus the log-likelihood of one or more cohorts, as a function of the parameterisations' coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple, Protocol

import numpy as np

from cdm_engine.arrays import FloatArray, IntArray
from cdm_engine.kernel.estep import EStep
from cdm_engine.model.parameterisation import Parameterisation, Solve

# A floor on a share's curvature, as a part of that with every state seen. It sets only the size of a step.
LEAST_CERTAINTY = 0.02
EFFECT_CERTAINTY = 0.15  # likewise, the usual part for a passage's effect


class CohortTerm(NamedTuple):
    """One cohort's term of the likelihood: its answers, and where their probabilities stand in the values."""

    estep: EStep  # its cells are among the values
    shares: IntArray  # (states,)
    effects: IntArray = np.zeros(0, int)  # (passages,)


class Point(NamedTuple):
    """A function to be minimised, at one point."""

    z: FloatArray
    loss: float  # half the deviance, with any penalties
    gradient: FloatArray
    solve: Solve  # multiplies by the inverse of an estimate of the Hessian
    deviance: float
    values: FloatArray = np.zeros(0)  # the probabilities that `z` stands for
    curvature: FloatArray = np.zeros(0)  # the likelihood's second derivative in each of those
    penalties: Sequence["Penalty"] = ()  # that the optimiser lets adapt themselves


class Penalty(Protocol):
    def add(self, loss: float, values: FloatArray, gradient: FloatArray, curvature: FloatArray) -> float:
        """The loss with this penalty. Updates its derivatives in the values, `gradient` and `curvature`."""

    def tighten(self, point: Point, tolerance: float) -> bool:
        """Adapts itself between rounds, unless it has settled to within `tolerance`. Says whether it did."""


@dataclass(frozen=True)
class Objective:
    parameterisations: Sequence[Parameterisation]
    sizes: Sequence[int]  # coordinates per parameterisation
    terms: Sequence[CohortTerm]
    penalties: Sequence[Penalty] = ()

    @cached_property
    def _coordinates(self) -> list[slice]:
        return _slices(self.sizes)

    def __call__(self, z: FloatArray) -> Point:
        coordinates = self._coordinates
        parts = [
            parameterisation.at(z[own])
            for parameterisation, own in zip(self.parameterisations, coordinates, strict=True)
        ]
        values = np.concatenate([part.values for part in parts])
        gradient, curvature = np.zeros((2, len(values)))
        half_deviance = sum(_add_term(term, values, gradient, curvature) for term in self.terms)
        stiffened = curvature.copy()
        loss = half_deviance
        for penalty in self.penalties:
            loss = penalty.add(loss, values, gradient, stiffened)
        owned = zip(parts, _slices([len(part.values) for part in parts]), strict=True)
        gradients, solvers = zip(
            *(part.chain_rule(gradient[own], stiffened[own]) for part, own in owned), strict=True
        )

        def solve(vector: FloatArray) -> FloatArray:
            return np.concatenate(
                [solver(vector[own]) for solver, own in zip(solvers, coordinates, strict=True)]
            )

        return Point(
            z, loss, np.concatenate(gradients), solve, 2 * half_deviance, values, curvature, self.penalties
        )


def _add_term(term: CohortTerm, values: FloatArray, gradient: FloatArray, curvature: FloatArray) -> float:
    shares = values[term.shares]
    expected = term.estep(values, shares, values[term.effects])
    own = np.flatnonzero(expected.reached)
    success, wrong, right = values[own], expected.wrong[own], expected.right[own]
    gradient[own] += wrong / (1 - success) - right / success
    curvature[own] += (wrong + right) / (success * (1 - success))
    gradient[term.shares] -= expected.students / shares
    curvature[term.shares] += (expected.squares + LEAST_CERTAINTY * expected.students) / shares**2
    gradient[term.effects] -= expected.in_effects[0]
    curvature[term.effects] += EFFECT_CERTAINTY * expected.in_effects[1]
    return -expected.log_likelihood


def _slices(sizes: Sequence[int]) -> list[slice]:
    return [slice(*edges) for edges in pairwise(accumulate(sizes, initial=0))]
