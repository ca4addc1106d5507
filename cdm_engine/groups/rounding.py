"""Rounds a large group's figures, so that subtracting them reveals no small group."""

import math
from dataclasses import dataclass

import numpy as np

from cdm_engine.arrays import FloatArray
from cdm_engine.data.survey import Z

TOLERANCE = 1e-6  # of a comparison of floating-point numbers
DIGITS = 10  # of a rounded figure: the rest is the noise of binary fractions


@dataclass(frozen=True)
class Rounding:
    """How a shown group's figures are rounded: one step is worth at least `minimum` of its students.

    Whatever is left when such a group is subtracted is then as uncertain as if that many were hidden with it.
    """

    students: int = 0  # the minimum; 0 leaves the figures exact
    weight: float = 0.0  # the weight of that many students
    share: float = 0.0  # that weight, as a share of the group's

    def __bool__(self) -> bool:
        return bool(self.students)

    def step(self, span: float = 1) -> float:
        """The rounding step of a mean. `span` is 1 for a share, and otherwise two standard deviations."""
        return _round_number(self.share * span)

    def students_of(self, students: int) -> int:
        return int(_rounded(students, self.students))

    def weight_of(self, weight: float) -> float:
        return _rounded(weight, _round_number(self.weight))

    def value(self, value: float, span: float = 1) -> float:
        return _rounded(value, self.step(span))

    def estimate(self, value: float, low: float, high: float, span: float = 1) -> tuple[float, float, float]:
        """Rounds an estimate. Its interval is widened about the rounded value, so it adds no digits."""
        if not (step := self.step(span)):
            return value, low, high
        centre = self.value(value, span)
        below, above = (math.ceil(gap / step + 0.5) * step for gap in (value - low, high - value))
        return centre, _rounded(centre - below, step), _rounded(centre + above, step)

    def error(self, error: float) -> float:
        """A share's standard error, as its rounded interval would show it."""
        return self.estimate(0, -Z * error, Z * error)[2] / Z

    def shares(self, shares: FloatArray) -> FloatArray:
        """Rounds the shares' running total, so that they add up as before."""
        if not self:
            return shares
        return np.diff([*map(self.value, shares.cumsum())], prepend=0).round(DIGITS)


EXACT = Rounding()


def _round_number(least: float) -> float:
    """The smallest number from `least` up that is 1, 2 or 5 times a power of ten."""
    if not least:
        return 0.0
    power = 10.0 ** math.floor(math.log10(least))
    return next(each * power for each in (1, 2, 5, 10) if each * power >= least * (1 - TOLERANCE))


def _rounded(value: float, step: float) -> float:
    return round(round(value / step) * step, DIGITS) if step else value
