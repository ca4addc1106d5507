"""How the cohort's total scores and consistency indices are spread."""

from collections.abc import Sequence

import numpy as np
from markupsafe import Markup

from tasks.reports.charts import canvas as ink
from tasks.reports.charts.axes import Plot, Scale
from tasks.reports.charts.canvas import Canvas, Pen
from tasks.reports.results import Results
from tasks.reports.rows import Row
from tasks.reports.wording import Words, number
from warehouse.schema.ahm import AHM_SUMMARY, PATTERN_HCI
from warehouse.schema.inputs import PATTERNS

WIDTH, HEIGHT = 440, 250
LEFT, TOP, RIGHT, BOTTOM = 60, 32, WIDTH - 10, HEIGHT - 46
WIDEST_BAR = 40
HCI_BINS = 20


def score_chart(scores: Sequence[Row], t: Words) -> Markup:
    """Students by total score. The dark part of a bar shares that score's commonest state."""
    totals = [row.total_score for row in scores]
    plot = _histogram((min(totals) - 1, max(totals) + 1), max(row.students for row in scores), t)
    _name_measure(plot, t("scores.axis"))
    plot.x_axis([tick for tick in plot.x.ticks(6, finest=1) if tick >= 0], number)
    width = min(0.8 * (plot.x(1) - plot.x(0)), WIDEST_BAR)
    for row in scores:
        plot.bar(row.total_score, 0, row.students, Pen(ink.PALE_BLUE, width))
        plot.bar(row.total_score, 0, row.students * row.commonest_share, Pen(ink.BLUE, width))
    return plot.canvas.svg(t("scores.title"))


def hci_chart(results: Results) -> Markup | None:
    folder, t = results.tables.folder, results.words
    if not results.tables[AHM_SUMMARY]:
        return None
    rows = folder.read(PATTERN_HCI).drop_nulls("hci").join(folder.read(PATTERNS), on="pattern")
    students, edges = np.histogram(rows["hci"], HCI_BINS, (-1, 1), weights=rows["students"])
    plot = _histogram((-1.1, 1.1), students.max(), t)
    _name_measure(plot, "HCI")
    plot.x_axis([-1, -0.5, 0, 0.5, 1], lambda tick: number(tick, 1))
    pen = Pen(ink.BLUE, plot.x(edges[1]) - plot.x(edges[0]) - 1)
    for middle, count in zip((edges[:-1] + edges[1:]) / 2, students, strict=True):
        plot.bar(middle, 0, count, pen)
    return plot.canvas.svg(t("hierarchy.hci"))


def _histogram(values: tuple[float, float], tallest: float, t: Words) -> Plot:
    counts = Scale((0, 1.05 * max(tallest, 1)), (BOTTOM, TOP))
    plot = Plot(Canvas(WIDTH, HEIGHT), Scale(values, (LEFT, RIGHT)), counts)
    plot.y_axis(counts.ticks(5, finest=1), number)
    plot.canvas.text((4, 10), t("page.students"), color=ink.MUTED)
    return plot


def _name_measure(plot: Plot, name: str) -> None:
    plot.canvas.text(((LEFT + RIGHT) / 2, HEIGHT - 10), name, color=ink.MUTED, anchor="middle")
