"""One chain through a posterior: annealed from a class to the cohort, tuned, and then recorded.

The chain starts at the prior's centre, with the likelihood raised to a power that makes the cohort worth a
class, and triples the power until it is 1. So it meets the broad features of the posterior before the fine
ones, and needs no start. At each stage its metric is the posterior's curvature, averaged over places that it
has visited: the Fisher information, plus the prior's precision.

The constants set how fast the chain mixes, and not what it samples. They were set by judgement.
"""

import math
from dataclasses import dataclass

import numpy as np

from cdm_engine.arrays import FloatArray, spaced
from cdm_engine.estimation.optimiser import Progress, ProgressCallback
from cdm_engine.inference.langevin import Langevin
from cdm_engine.model.likelihood import Likelihood
from cdm_engine.model.prior import Matrix, Prior

FIRST_STUDENTS = 30  # what the cohort is worth at the first stage
GROWTH, SHORTEST_STAGE = 3, 25  # the power's rise from stage to stage, and the fewest steps of one
FIRST_STEP_SIZE, RETUNING_STEPS = 0.3, 60
WINDOW, STALE = 20, 1.4  # so many steps at this many evaluations each add a place to the metric
ANNEALING_FRICTION = 1.0  # sheds the heat that each rise in the power makes
FRICTION = 0.3  # low, so that the chain coasts along a ridge


@dataclass
class _Tempered:
    """The log posterior of one stage, in which the likelihood is raised to a power."""

    likelihood: Likelihood
    prior: Prior
    power: float
    evaluations: int = 0  # with those of the earlier stages
    deviance: float = math.nan  # at the latest

    def __call__(self, position: FloatArray) -> tuple[float, FloatArray]:
        value, gradient = self.likelihood.at(self.prior.split(position)[0])
        self.evaluations, self.deviance = self.evaluations + 1, -2 * value
        log_prior, gradient = self.prior.add(position, self.power * gradient)
        return self.power * value + log_prior, gradient


class Chain:
    def __init__(
        self, likelihood: Likelihood, rng: np.random.Generator, progress: ProgressCallback | None = None
    ) -> None:
        self.likelihood, self.rng, self.progress = likelihood, rng, progress
        self._stage = _Tempered(likelihood, Prior.of(likelihood.terms), 0)
        self.positions = np.zeros((1, sum(self.prior.members.shape)))  # of the latest stage
        self.step_size = FIRST_STEP_SIZE
        self._taken, self._planned = 0, 0  # steps; one that is retaken costs several evaluations

    @property
    def prior(self) -> Prior:
        """In the coordinates of `positions`."""
        return self._stage.prior

    @property
    def evaluations(self) -> int:
        return self._stage.evaluations

    def sample(self, steps: int) -> None:
        """Anneals and tunes for about three tenths of the steps, and leaves the rest in `positions`."""
        first, second, recorded = steps // 12, steps // 25, steps * 7 // 10
        self._planned += first + second + recorded
        self.anneal(steps // 10, steps // 12)
        self._tune(1, 3, first, FRICTION)
        self._tune(1, 5, second, FRICTION)
        self.positions = self.positions[:0]
        self._record(recorded)

    def anneal(self, rising: int, settling: int) -> None:
        """Takes so many steps while the power rises, and then at 1. The latter are left in `positions`."""
        students = self.likelihood.effective_students
        stages = math.ceil(math.log(max(students / FIRST_STUDENTS, GROWTH), GROWTH))
        steps = max(SHORTEST_STAGE, rising // stages)
        self._planned += stages * steps + settling
        for stage in range(stages, 0, -1):
            self._tune(GROWTH**-stage, 1, steps, ANNEALING_FRICTION)
        self._tune(1, 1, settling, ANNEALING_FRICTION)

    def extend(self, steps: int) -> None:
        """Records more steps, under a metric that suits all that has been recorded."""
        recorded, source = self.positions, self.prior
        self._planned += RETUNING_STEPS + steps
        self._tune(1, 8, RETUNING_STEPS, FRICTION)
        self.positions = np.array([self.prior.translated(each, source) for each in recorded])
        self._record(steps)

    def coefficients(self, count: int) -> list[FloatArray]:
        """The model's coefficients at up to `count` evenly spaced positions."""
        return [self.prior.split(each)[0] for each in self.positions[spaced(len(self.positions), count)]]

    def informations(self, count: int) -> tuple[FloatArray, list[Matrix]]:
        """Some positions, from the latest back, and the Fisher information at each."""
        last = len(self.positions) - 1
        positions = self.positions[np.linspace(last, last // 4, count).astype(int)]
        return positions, [self.likelihood.metric(self.prior.split(y)[0], self.rng) for y in positions]

    def _record(self, steps: int) -> None:
        """Along a curved ridge the metric goes stale, which shows in steps that have to be taken again.

        The curvature there then joins the mean. Each place counts for less, so the adaptation dies away.
        """
        windows = [self.positions]
        for done in range(0, steps, WINDOW):
            before = self.evaluations
            windows.append(window := self._sampler.run(min(WINDOW, steps - done), after_each=self._report))
            if self.evaluations - before > STALE * len(window):
                information = self.likelihood.metric(self.prior.split(window[-1])[0], self.rng)
                self._places += 1
                self._metric += (self.prior.curvature(window[-1], information) - self._metric) / self._places
                self._sampler.adopt(self._metric)
        self.positions = np.vstack(windows)

    def _tune(self, power: float, places: int, steps: int, friction: float) -> None:
        """Runs a stage, in coordinates and under a metric that suit some places of the last stage."""
        visited, informations = self.informations(places)
        prior = self.prior.adapted(visited.mean(axis=0), power * _mean(informations))
        positions = [prior.translated(each, self.prior) for each in visited]
        curvatures = [
            prior.curvature(y, power * each) for y, each in zip(positions, informations, strict=True)
        ]
        self._stage = _Tempered(self.likelihood.approximated(power, self.rng), prior, power, self.evaluations)
        self._metric, self._places = _mean(curvatures), places
        self._sampler = Langevin(self._stage, positions[0], self._metric, self.step_size, friction, self.rng)
        self.positions = self._sampler.run(steps, is_tuning=True, after_each=self._report)
        self.step_size = self._sampler.step_size

    def _report(self) -> None:
        self._taken += 1
        if self.progress:
            self.progress(Progress(self._taken, self._stage.deviance, self._planned))


def _mean(matrices: list[Matrix]) -> Matrix:
    return sum(matrices[1:], matrices[0]) / len(matrices)
