"""The posterior of a panel's growth under either model, from which everything is reported."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.data.survey import Sampling, Z
from cdm_engine.inference.intervals import CredibleInterval, Marginals, variance_inflation
from cdm_engine.transitions.figures import Figures
from cdm_engine.transitions.panel import Panel

DRAWS = 400  # trades time against Monte Carlo error; benchmarks/growth.py measures the coverage


@dataclass(frozen=True, eq=False)
class Students:
    """Probabilities, given the answers at every sitting."""

    mastery: NDArray[np.float32]  # (sittings, students, attributes)
    gained: NDArray[np.float32]  # (sittings - 1, students, attributes): lacked it, and then held it

    @cached_property
    def lost(self) -> NDArray[np.float32]:
        return (self.gained - np.diff(self.mastery, axis=0)).clip(0, 1)


class Growth(ABC):
    nearness_power: ClassVar[int] = 1  # of a small share, on whose scale its nearness to 0 is judged

    @property
    @abstractmethod
    def panel(self) -> Panel: ...

    @property
    @abstractmethod
    def students(self) -> Students: ...

    @property
    def is_linked(self) -> BoolArray:
        """(sittings - 1, attributes): mastery means the same at a sitting and at the next."""
        return self.panel.is_anchored

    @abstractmethod
    def flow_draws(self) -> Iterator[FloatArray]:
        """Each draw of `flows`."""

    @abstractmethod
    def of_group(self, students: IntArray, seed: int = 0) -> Self:
        """Their own growth, with a prior that is centred on the cohort's."""

    @cached_property
    def flows(self) -> FloatArray:
        """(sittings - 1, states, states): the share of all students who make each move."""
        total = np.asarray(sum(self.flow_draws()))
        return np.asarray(total / total[0].sum())

    @cached_property
    def figures(self) -> Figures:
        return Figures.of(self.flow_draws(), self.panel.states)

    @cached_property
    def inflation(self) -> FloatArray:
        """(attributes,) a factor on each variance, for clusters: the largest for any mastery or change."""
        panel = self.panel
        if panel.clusters is None:
            return np.ones(panel.states.shape[1])
        sampling = Sampling.of_students(np.arange(len(panel)), panel.weights, panel.clusters, len(panel))
        mastery = self.students.mastery.astype(float)
        figures = (*mastery, *np.diff(mastery, axis=0))
        return np.asarray(
            np.max([variance_inflation(sampling, panel.weights, each) for each in figures], axis=0)
        )

    def interval(self, figure: str, level: float = 0.95) -> CredibleInterval:
        """The interval of the array of `figures` with this name, whose last axis is the attribute."""
        draws = getattr(self.figures, figure)
        mean, low, high = Marginals(draws.mean(axis=0), draws, self.inflation, is_share=False).interval(level)
        if figure == "change":
            return CredibleInterval(mean, low, high)
        # No draw of a share is ever 0, though the answers do not rule 0 out if the mean is this near it.
        scaled = draws**self.nearness_power
        is_near_zero = scaled.mean(axis=0) < Z * np.sqrt(self.inflation) * scaled.std(axis=0)
        return CredibleInterval(mean, np.where(is_near_zero, 0, low.clip(0)), high)

    def directions(self, is_measured: BoolArray) -> IntArray:
        """(sittings - 1, attributes): 1 for growth, -1 for decline, or 0, at Bonferroni's level for all."""
        _, low, high = self.interval("change", 1 - 0.05 / max(is_measured.sum(), 1))
        return np.asarray(((low > 0).astype(int) - (high < 0)) * is_measured)
