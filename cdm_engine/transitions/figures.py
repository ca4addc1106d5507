"""What a model of growth says of a cohort."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray, ratio


class Figures(NamedTuple):
    """Shares of all students. Each array's first axis is the draw, and `t` is a sitting with its next."""

    mastery: FloatArray  # [sitting, k]
    gained: FloatArray  # [t, k]: lack it, and then hold it
    lacking: FloatArray  # [t, h, k, l]: hold k or not (h), and lack l
    gaining: FloatArray  # [t, h, k, l]: and then hold l
    first: FloatArray  # [t, k, l]: lack both, and then hold k without l

    @classmethod
    def of(cls, flows: Iterable[FloatArray], states: BoolArray) -> Self:
        """From draws of the (t, states, states) shares who make each move."""
        return cls(*map(np.array, zip(*(_figures(each, states) for each in flows), strict=True)))

    @property
    def change(self) -> FloatArray:
        """[t, k] in mastery."""
        return np.diff(self.mastery, axis=1)

    @property
    def gain(self) -> FloatArray:
        """[t, k]: the chance of holding it next, for a student who lacks it."""
        return ratio(self.gained, 1 - self.mastery[:, :-1], 0).clip(0, 1)

    @property
    def loss(self) -> FloatArray:
        """[t, k]: the reverse."""
        return ratio(self.gained - self.change, self.mastery[:, :-1], 0).clip(0, 1)


def _figures(flows: FloatArray, states: BoolArray) -> tuple[FloatArray, ...]:
    shares, held = np.vstack([flows.sum(axis=2), flows[-1].sum(axis=0)]), states.astype(float)
    sides = np.array([1 - held.T, held.T])
    lacking, gaining = shares[:-1, :, None] * (1 - held), (flows @ held) * (1 - held)
    alone = (held[:, :, None] * (1 - held)[:, None]).reshape(len(held), -1)
    first = np.einsum("sk,sl,tskl->tkl", 1 - held, 1 - held, (flows @ alone).reshape(*lacking.shape, -1))
    return shares @ held, gaining.sum(axis=1), sides @ lacking[:, None], sides @ gaining[:, None], first
