"""Line charts: each option's share by score group, and an attribute's change over the years."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle

from markupsafe import Markup

from tasks.reports.charts import canvas as ink
from tasks.reports.charts.axes import AxisScale, Plot
from tasks.reports.charts.canvas import Canvas, Pen, wrapped
from tasks.runtime.stored import StoredRow
from tasks.wording.sentences import Words, number, percent

WIDTH, HEIGHT = 310, 190
LABEL_ROOM, LABEL_HEIGHT = 72, 16
KEY = Pen(ink.BLUE, 3)
OTHERS = [
    Pen(color, 1.5, dashes) for dashes in ("solid", "dashed", "dotted") for color in (ink.ORANGE, ink.MUTED)
]


@dataclass(frozen=True)
class OptionCurve:
    name: str
    is_key: bool
    shares: Mapping[int, float]  # by score group


def option_chart(lines: Sequence[OptionCurve], groups: Sequence[int], words: Words, item: str) -> Markup:
    across = AxisScale((groups[0] - 0.15, groups[-1] + 0.05), (44, WIDTH - LABEL_ROOM - 14))
    top = 0.5 if max(share for line in lines for share in line.shares.values()) <= 0.5 else 1
    plot = Plot(Canvas(WIDTH, HEIGHT), across, AxisScale((0, top), (HEIGHT - 44, 10)))
    plot.y_axis([0, top / 2, top], percent)
    plot.x_axis([*groups], "{:.0f}".format)
    plot.canvas.text(
        (sum(across.pixels) / 2, HEIGHT - 11), words("options.axis"), color=ink.MUTED, anchor="middle"
    )
    pens = cycle(OTHERS)
    ranked = sorted(lines, key=lambda line: -line.shares[groups[-1]])
    for line, height in zip(
        ranked, _apart([plot.y(line.shares[groups[-1]]) for line in ranked], plot), strict=True
    ):
        pen, points = KEY if line.is_key else next(pens), [plot.at(n, line.shares[n]) for n in groups]
        plot.canvas.line(points, pen)
        plot.canvas.line([points[-1], (WIDTH - LABEL_ROOM - 3, height)], Pen(ink.RULE))
        (name,) = wrapped(line.name, 12, LABEL_ROOM - 4)
        plot.canvas.text((WIDTH - LABEL_ROOM, height), name, color=pen.color, bold=line.is_key)
    return plot.canvas.svg(words("options.chart", item=item))


def _apart(heights: Sequence[float], plot: Plot) -> list[float]:
    """The labels' heights, from the top down, moved so that none overlaps and the last stays in the plot."""
    placed: list[float] = []
    for place, height in enumerate(heights):
        lowest = plot.y.pixels[0] - LABEL_HEIGHT * (len(heights) - 1 - place)
        placed.append(min(lowest, max(height, placed[-1] + LABEL_HEIGHT if placed else 0)))
    return placed


TREND_WIDTH, TREND_HEIGHT = 270, 170


def trend_chart(chain: Sequence[StoredRow], reach: float, description: str) -> Markup:
    """Draws the changes in `chain` since its base year. Charts with the same `reach` share their scale."""
    line = sorted([(chain[0].base_year, 0.0), *((row.year, 100 * row.change) for row in chain)])
    years = AxisScale((line[0][0] - 0.4, line[-1][0] + 0.4), (38, TREND_WIDTH - 12))
    changes = AxisScale((-110 * reach, 110 * reach), (TREND_HEIGHT - 26, 10))
    plot = Plot(Canvas(TREND_WIDTH, TREND_HEIGHT), years, changes)
    plot.y_axis(changes.ticks(5, finest=1), lambda tick: number(tick, sign="+" if tick else ""))
    plot.x_axis(years.ticks(4, finest=1), "{:.0f}".format)
    plot.rule(0, Pen(ink.MUTED))
    for row in chain:
        plot.bar(row.year, 100 * row.change_low, 100 * row.change_high, Pen(ink.PALE_BLUE, 9))
    points = [plot.at(year, change) for year, change in line]
    plot.canvas.line(points, Pen(ink.BLUE, 1.5))
    for point in points:
        plot.canvas.disc(point, 3, ink.BLUE)
    return plot.canvas.svg(description)
