"""The likelihood of other students under a calibrated model, in a tilt of its latent space.

With f a point's features, E_i the mean under student i's posterior and E that under the tilted weights,
    gradient    = Σ w_i (E_i f - E f),
    information = Σ w_i (Var f - Var_i f)    (Louis, 1982).
The weights w_i add up to Kish's effective number of students.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from cdm_engine.arrays import FloatArray, ratio
from cdm_engine.data.patterns import Patterns
from cdm_engine.data.survey import Sample, Sampled
from cdm_engine.inference.conditional import Conditional
from cdm_engine.inference.intervals import variance_inflation
from cdm_engine.kernel.averaging import map_posteriors, posteriors
from cdm_engine.kernel.estep import ExpectedCounts, lumped
from cdm_engine.model.space import LatentModel, LatentSpace

R = TypeVar("R")

BATCH_CELLS = 2**22  # students x points tabulated at a time: 32 MB
ENOUGH_STUDENTS, AFFORDABLE_CELLS = 30_000, 2**26  # and students x points; both by judgement


def affordable(students: Sampled, space: LatentSpace) -> Sampled:
    """All the students, or where the space has many points, a random sample of very many."""
    return students.thinned(max(ENOUGH_STUDENTS, AFFORDABLE_CELLS / len(space.weights)))


@dataclass(frozen=True, eq=False)
class Tilt:
    """A `Population`. The model's steps are those of the students' patterns."""

    model: LatentModel
    students: Sampled

    @property
    def size(self) -> int:
        return len(self.model.space.features)

    @cached_property
    def power(self) -> float:
        return self.students.power

    def weights(self, z: FloatArray) -> FloatArray:
        return self.model.space.tilted(z)

    def expected_students(self, z: FloatArray) -> FloatArray:
        """(points,) the weighted sum of the students' posteriors."""
        return self._marginalised(self.weights(z))[1]

    def at(self, z: FloatArray) -> tuple[float, FloatArray]:
        weights = self.weights(z)
        log_likelihood, students = self._marginalised(weights)
        return self.power * log_likelihood, self.gradient(students, weights)

    def gradient(self, students: FloatArray, weights: FloatArray) -> FloatArray:
        """From the expected students at each point."""
        return np.asarray(self.model.space.features @ (students - students.sum() * weights) * self.power)

    def information(self, z: FloatArray) -> FloatArray:
        features, weights, w = self.model.space.features, self.weights(z), self.students.patterns.weights
        mean = features @ weights

        def sums(rows: slice, posterior: FloatArray) -> tuple[FloatArray, FloatArray]:
            scores = posterior @ features.T - mean
            return w[rows] @ posterior, (scores.T * w[rows]) @ scores

        students, products = map(sum, zip(*self._map_posteriors(sums, weights), strict=True))
        centred = features - mean[:, None]
        return np.asarray(self.power * (products + (centred * (w.sum() * weights - students)) @ centred.T))

    def complete_information(self, weights: FloatArray) -> FloatArray:
        """The information if every student's point were seen."""
        centred = self.model.space.features - (self.model.space.features @ weights)[:, None]
        return np.asarray(self.students.effective_size * (centred * weights) @ centred.T)

    def rough_information(self, z: FloatArray) -> FloatArray:
        return self.information(z)

    def item_gradients(self, z: FloatArray) -> FloatArray:
        return self.gradient_changes(z, self.model.success_draws)

    def gradient_changes(self, z: FloatArray, tables: Sequence[FloatArray]) -> FloatArray:
        """(tables, size): how the gradient changes if each table of success replaces the model's."""
        weights, changes = self.weights(z), np.zeros((len(tables), self.size))
        for change, success in zip(changes, tables, strict=True):
            change += self.gradient(self.estep(success, weights).students, weights)
        return changes - self.at(z)[1] if len(tables) else changes

    def scores(self, z: FloatArray, directions: FloatArray) -> FloatArray:
        """(rows, directions): the derivative of each row's log-likelihood along each row of `directions`."""
        weights, by_point = self.weights(z), (directions @ self.model.space.features).T
        means = self._map_posteriors(lambda _, posterior: posterior @ by_point, weights)
        return np.asarray(np.vstack(list(means)) - weights @ by_point)

    @cached_property
    def estep(self) -> Callable[[FloatArray, FloatArray], ExpectedCounts]:
        return lumped(self.students.patterns, self.model.success, self.model.testlets)

    def _marginalised(self, weights: FloatArray) -> tuple[float, FloatArray]:
        """The log-likelihood, up to a constant, and the expected students at each point."""
        found = self.estep(self.model.success, weights)
        return found.log_likelihood, found.students

    def _map_posteriors(self, function: Callable[[slice, FloatArray], R], weights: FloatArray) -> Iterator[R]:
        return map_posteriors(
            function, self.students.patterns, self.model.success, weights, self.model.testlets
        )


@dataclass(frozen=True, eq=False)
class TabulatedTilt(Tilt):
    """The same likelihood in NumPy, for so few students that laying them out for the kernel would not pay."""

    likelihoods: FloatArray  # (rows, points), each row up to a factor

    def _marginalised(self, weights: FloatArray) -> tuple[float, FloatArray]:
        w, marginal = self.students.patterns.weights, self.likelihoods @ weights
        return float(w @ np.log(marginal)), (w / marginal) @ self.likelihoods * weights

    def _map_posteriors(self, function: Callable[[slice, FloatArray], R], weights: FloatArray) -> Iterator[R]:
        joint = self.likelihoods * weights
        joint *= 1 / (self.likelihoods @ weights)[:, None]
        yield function(slice(None), joint)


def likelihoods(model: LatentModel, patterns: Patterns) -> FloatArray:
    """(rows, points), each row up to a factor."""
    uniform = np.full(len(model.space.weights), 1 / len(model.space.weights))
    return np.vstack([part for _, part in posteriors(patterns, model.success, uniform, model.testlets)])


def tabulated_tilts(model: LatentModel, cohort: Patterns, groups: Sequence[Sample]) -> Iterator[Tilt]:
    """A tilt for each of many small groups of a cohort. One pass of the kernel serves a batch of them."""
    points = len(model.space.weights)
    batches = np.cumsum([len(group.rows) for group in groups], dtype=int) * points // BATCH_CELLS
    for batch in np.split(np.arange(len(groups)), np.flatnonzero(np.diff(batches)) + 1) if groups else ():
        rows = np.unique(np.concatenate([groups[g].rows for g in batch]))
        table = likelihoods(model, Sample(rows, np.ones(len(rows))).pooled(cohort).patterns)
        for group in (groups[g] for g in batch):
            yield TabulatedTilt(
                model, group.pooled(cohort), table[np.searchsorted(rows, np.unique(group.rows))]
            )


def influence(found: Conditional[Tilt], derivatives: FloatArray) -> FloatArray:
    """(rows, quantities): to first order, the estimate of a quantity errs by its column's weighted mean.

    `derivatives` is (quantities, size). A row is one of the patterns that the population was fitted to.
    """
    students = found.population.students
    return found.population.scores(found.mode, derivatives @ found.covariance * students.effective_size)


def cluster_inflation(found: Conditional[Tilt], variances: FloatArray) -> FloatArray:
    """(attributes,) the factors by which the survey's clusters raise these posterior variances of mastery."""
    students = found.population.students
    if students.sampling.clusters is None:
        return np.ones(len(variances))
    derivatives = found.population.model.space.mastery_jacobian(found.population.weights(found.mode))
    sampling_part = ratio(np.sum((derivatives @ found.root) ** 2, axis=1), variances, 0)
    return variance_inflation(
        students.sampling, students.patterns.weights, influence(found, derivatives), sampling_part
    )
