"""One attribute's change over a chain of linked years."""

from collections.abc import Sequence

from markupsafe import Markup

from tasks.reports.charts import canvas as ink
from tasks.reports.charts.axes import Plot, Scale
from tasks.reports.charts.canvas import Canvas, Pen
from tasks.runtime.tables import Row
from tasks.wording.sentences import number

WIDTH, HEIGHT = 270, 170


def trend_chart(chain: Sequence[Row], reach: float, description: str) -> Markup:
    """`chain` has the years after its base year. Charts with the same `reach` share their scale."""
    line = sorted([(chain[0].base_year, 0.0), *((row.year, 100 * row.change) for row in chain)])
    years = Scale((line[0][0] - 0.4, line[-1][0] + 0.4), (38, WIDTH - 12))
    changes = Scale((-110 * reach, 110 * reach), (HEIGHT - 26, 10))
    plot = Plot(Canvas(WIDTH, HEIGHT), years, changes)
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
