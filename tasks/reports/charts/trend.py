"""One attribute's change over a chain of linked years."""

from collections.abc import Sequence

from markupsafe import Markup
from matplotlib.ticker import MaxNLocator

from tasks.reports.charts import canvas as ink
from tasks.reports.charts.canvas import Canvas
from tasks.reports.results import Row
from tasks.reports.wording import number


def trend_chart(chain: Sequence[Row], reach: float, description: str) -> Markup:
    """`chain` has the years after its base year. Charts with the same `reach` share their scale."""
    canvas = Canvas(270, 170)
    axes = canvas.axes(left=38, top=10, right=12, bottom=26)
    years = [row.year for row in chain]
    line = sorted([(chain[0].base_year, 0.0), *((row.year, 100 * row.change) for row in chain)])
    axes.axhline(0, color=ink.MUTED, linewidth=1)
    lows, highs = [100 * row.change_low for row in chain], [100 * row.change_high for row in chain]
    axes.vlines(years, lows, highs, ink.PALE_BLUE, linewidth=9)
    axes.plot(*zip(*line, strict=True), color=ink.BLUE, marker="o", markersize=5)
    axes.set(xlim=(line[0][0] - 0.4, line[-1][0] + 0.4), ylim=(-110 * reach, 110 * reach))
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.xaxis.set_major_formatter("{x:.0f}")
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5]))
    axes.yaxis.set_major_formatter(lambda value, _: number(value, sign="+" if value else ""))
    return canvas.svg(description)
