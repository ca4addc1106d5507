"""One chain through a posterior: annealed from a small class to the cohort, tuned, then recorded."""

import math
from typing import NamedTuple

import numpy as np

from cdm_engine.arrays import FloatArray
from cdm_engine.inference.posterior.langevin import Langevin
from cdm_engine.inference.posterior.likelihood import Likelihood
from cdm_engine.inference.posterior.prior import Prior

FIRST_STUDENTS = 30
GROWTH = 3
FRICTION = 0.3
LOG = False


class Chain:
    def __init__(self, likelihood: Likelihood, rng, progress=lambda: None) -> None:
        self.likelihood, self.rng, self.progress = likelihood, rng, progress
        self.prior = Prior.of([*likelihood.items.terms, *likelihood.shares.terms])
        start = np.zeros(sum(self.prior.members.shape))
        start[: len(likelihood.items.start)] = likelihood.items.start
        self.positions, self.step = start[None], 0.3

    def sample(self, power: float, steps: int):
        students = power * self.likelihood.patterns.weights.sum()
        stages = max(1, math.ceil(math.log(max(students / FIRST_STUDENTS, 1), GROWTH)))
        for stage in range(stages, 0, -1):
            self._prepare(power / GROWTH**stage, 1).run(max(20, steps // 10 // stages), True, 1.0)
        self._prepare(power, 2).run(steps // 12, True, 0.5)
        self._prepare(power, 4).run(steps // 12, True, FRICTION)
        self._prepare(power, 6)
        self.run(steps // 25, True, FRICTION)
        self.run(steps * 7 // 10, False, FRICTION)

    def run(self, steps, is_tuning, friction):
        self.positions = self.sampler.run(steps, is_tuning, friction)
        self.step = self.sampler.step
        if LOG: print(steps, round(self.step,3), self.sampler.retries, np.exp(self.positions[-1, len(self.prior.members):]).round(2))

    def informations(self, count):
        positions = self.positions[np.linspace(len(self.positions) - 1, len(self.positions) // 4, count).astype(int)]
        students = max(400, 2 * positions.shape[1])
        return positions, [self.likelihood.information(self.prior.split(each)[0], students, self.rng) for each in positions]

    def _prepare(self, power, count):
        positions, informations = self.informations(count)
        prior = self.prior.suited(positions.mean(axis=0), power * sum(informations) / count)
        positions = [prior.translated(each, self.prior) for each in positions]
        curvature = sum(prior.curvature(each, power * information) for each, information in zip(positions, informations)) / count

        def density(position):
            self.progress()
            value, slope = self.likelihood.at(prior.split(position)[0])
            log_prior, gradient = prior.add(position, power * slope)
            return power * value + log_prior, gradient

        self.prior, self.sampler = prior, Langevin(density, positions[0], curvature, self.step, self.rng)
        return self
