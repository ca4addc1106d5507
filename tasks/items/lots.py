"""Students pooled into lots that an analysis cannot tell apart, so that it works on far fewer rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cdm_engine.arrays import FloatArray, IntArray
from warehouse.readers.scoring.answers import Codes
from warehouse.readers.scoring.scores import ranked


@dataclass(frozen=True, eq=False)
class Lots:
    examples: IntArray  # (lots,) one student of each
    students: FloatArray  # (lots,)
    weights: FloatArray  # (lots,) the sum of their weights
    squares: FloatArray  # (lots,) that of their squared weights
    _lot: IntArray  # (students,)
    _weight: FloatArray | None  # (students,), or None if each is 1

    @classmethod
    def by(cls, numbers: IntArray, weight: FloatArray | None) -> Self:
        """Students with the same number are one lot."""
        lot, count = ranked(numbers.astype(np.int64, copy=False), int(numbers.max()) + 1)
        examples = np.empty(count, np.intp)
        examples[lot] = np.arange(len(lot))
        students = np.bincount(lot).astype(float)
        if weight is None:
            return cls(examples, students, students, students, lot, None)
        weights, squares = (np.bincount(lot, each).astype(float) for each in (weight, weight**2))
        return cls(examples, students, weights, squares, lot, weight)

    def split(self, codes: Codes) -> Self:
        """So that all the students of a lot have the same code too."""
        if (codes.take(self.examples).take(self._lot) == codes).all():
            return self
        return self.by(self._lot * (int(codes.max()) + 1) + codes, self._weight)
