"""Linear scales with round ticks, and a plot that has one along each side."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil, floor, log10

from tasks.reports.charts import canvas as ink
from tasks.reports.charts.canvas import Canvas, Pen, Position

TOLERANCE = 1e-9


@dataclass(frozen=True)
class AxisScale:
    values: tuple[float, float]  # the lowest and the highest
    pixels: tuple[float, float]  # where they stand

    def __call__(self, value: float) -> float:
        (low, high), (start, end) = self.values, self.pixels
        return start + (end - start) * (value - low) / (high - low)

    def ticks(self, most: int, finest: float = 0) -> list[float]:
        """Multiples of the least step, 1, 2 or 5 times a power of ten, that makes at most `most` parts."""
        low, high = self.values
        least = max((high - low) / most, finest)
        power = 10.0 ** floor(log10(least))
        step = next(each * power for each in (1, 2, 5, 10) if each * power >= least * (1 - TOLERANCE))
        return [k * step for k in range(ceil(low / step - TOLERANCE), floor(high / step + TOLERANCE) + 1)]


@dataclass(frozen=True)
class Plot:
    """A canvas that takes points in the data's units.

    Draw the axes first, so that their rules lie under the data.
    """

    canvas: Canvas
    x: AxisScale
    y: AxisScale

    def at(self, x: float, y: float) -> Position:
        return self.x(x), self.y(y)

    def x_axis(self, ticks: list[float], label: Callable[[float], str]) -> None:
        bottom = self.y.pixels[0]
        self.canvas.line([(end, bottom) for end in self.x.pixels], Pen())
        for tick in ticks:
            self.canvas.text((self.x(tick), bottom + 12), label(tick), color=ink.MUTED, anchor="middle")

    def y_axis(self, ticks: list[float], label: Callable[[float], str]) -> None:
        for tick in ticks:
            self.rule(tick, Pen(ink.WASH, 1.5))
            self.canvas.text((self.x.pixels[0] - 6, self.y(tick)), label(tick), color=ink.MUTED, anchor="end")

    def rule(self, y: float, pen: Pen) -> None:
        self.canvas.line([(end, self.y(y)) for end in self.x.pixels], pen)

    def bar(self, x: float, low: float, high: float, pen: Pen) -> None:
        self.canvas.line([self.at(x, low), self.at(x, high)], pen)
