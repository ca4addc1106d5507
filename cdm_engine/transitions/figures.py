"""What a transition model says of a cohort."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray, ratio
from cdm_engine.transitions.recursion import Markov


class Figures(NamedTuple):
    """Shares of all students. Each array's first axis is the draw, and `t` is a sitting with its next."""

    mastery: FloatArray  # [sitting, k]
    lacking: FloatArray  # [t, h, k, l]: hold k or not (h), and lack l
    gaining: FloatArray  # [t, h, k, l]: and then hold l
    first: FloatArray  # [t, k, l]: lack both, and then hold k without l

    @classmethod
    def of(cls, models: Iterable[Markov], states: BoolArray) -> Self:
        return cls(*map(np.array, zip(*(_figures(each, states) for each in models), strict=True)))

    @property
    def change(self) -> FloatArray:
        """[t, k] in mastery."""
        return np.diff(self.mastery, axis=1)

    @property
    def gained(self) -> FloatArray:
        """[t, k]: lack it, and then hold it."""
        return self.gaining[:, :, 0].diagonal(axis1=2, axis2=3)

    @property
    def gain(self) -> FloatArray:
        """[t, k]: the chance of holding it next, for a student who lacks it."""
        return ratio(self.gained, 1 - self.mastery[:, :-1], 0).clip(0, 1)

    @property
    def loss(self) -> FloatArray:
        """[t, k]: the reverse."""
        return ratio(self.gained - self.change, self.mastery[:, :-1], 0).clip(0, 1)


def _figures(model: Markov, states: BoolArray) -> tuple[FloatArray, ...]:
    shares, held = model.shares_by_sitting, states.astype(float)
    sides = np.array([1 - held.T, held.T])
    lacking = shares[:-1, :, None] * (1 - held)
    gaining = lacking * (model.moves @ held)
    alone = (model.moves @ (held[:, :, None] * (1 - held)[:, None]).reshape(len(held), -1)).reshape(
        *lacking.shape, -1
    )
    first = np.einsum("tsk,sl,tskl->tkl", lacking, 1 - held, alone)
    return shares @ held, sides @ lacking[:, None], sides @ gaining[:, None], first
