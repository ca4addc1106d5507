"""How the cohort's total scores and consistency indices are spread."""

from collections.abc import Sequence

import numpy as np
from markupsafe import Markup

from tasks.analysis.statistics.precision import Band
from tasks.reports.charts import canvas as ink
from tasks.reports.charts.axes import AxisScale, Plot
from tasks.reports.charts.canvas import Canvas, Pen
from tasks.reports.contents.results import Results
from tasks.runtime.stored import StoredRow
from tasks.wording.sentences import Words, number
from warehouse.schema.ahm import AHM_SUMMARY, PATTERN_HCI
from warehouse.schema.inputs import PATTERNS

WIDTH, HEIGHT = 440, 250
LEFT, TOP, RIGHT, BOTTOM = 60, 32, WIDTH - 10, HEIGHT - 46
WIDEST_BAR = 40
HCI_BINS = 20


def score_chart(scores: Sequence[StoredRow], t: Words) -> Markup:
    """A histogram of total scores. The dark part of a bar is the students in that score's commonest state."""
    totals = [row.total_score for row in scores]
    plot = _histogram((min(totals) - 1, max(totals) + 1), max(row.students for row in scores), t)
    _name_measure(plot, t("scores.axis"))
    plot.x_axis([tick for tick in plot.x.ticks(6, finest=1) if tick >= 0], number)
    step = np.diff(sorted(totals)).min(initial=1.0)  # under 1 with half marks
    width = min(0.8 * (plot.x(step) - plot.x(0)), WIDEST_BAR)
    for row in scores:
        plot.bar(row.total_score, 0, row.students, Pen(ink.PALE_BLUE, width))
        plot.bar(row.total_score, 0, row.students * row.commonest_share, Pen(ink.BLUE, width))
    return plot.canvas.svg(t("scores.title"))


def total_chart(bands: Sequence[Band], t: Words) -> Markup:
    """A histogram of the bands of total scores.

    A band's height is its students per bin, so area shows students.
    """
    plot = _histogram((bands[0].edges[0], bands[-1].edges[1]), max(b.students / b.bins for b in bands), t)
    _name_measure(plot, t("scores.axis"))
    plot.x_axis(plot.x.ticks(6, finest=1), number)
    for band in bands:
        left, right = map(plot.x, band.edges)
        plot.bar(sum(band.edges) / 2, 0, band.students / band.bins, Pen(ink.BLUE, right - left - 1))
    return plot.canvas.svg(t("distribution.title"))


def error_chart(bands: Sequence[Band], t: Words) -> Markup:
    errors = [((band.low + band.high) / 2, band.error) for band in bands if band.error is not None]
    heights = AxisScale((0, 1.1 * max([1, *(error for _, error in errors)])), (BOTTOM, TOP))
    plot = Plot(
        Canvas(WIDTH, HEIGHT), AxisScale((bands[0].edges[0], bands[-1].edges[1]), (LEFT, RIGHT)), heights
    )
    plot.y_axis(heights.ticks(5), lambda tick: number(tick, 1))
    plot.x_axis(plot.x.ticks(6, finest=1), number)
    plot.canvas.text((4, 10), t("distribution.error"), color=ink.MUTED)
    _name_measure(plot, t("scores.axis"))
    plot.canvas.line(points := [plot.at(*each) for each in errors], Pen(ink.BLUE, 1.5))
    for point in points:
        plot.canvas.disc(point, 3, ink.BLUE)
    return plot.canvas.svg(t("distribution.error"))


def hci_bins(results: Results) -> list[tuple[float, float, int]]:
    """Each bin of the HCI's histogram, as its lower edge, upper edge and number of students."""
    if not results.tables[AHM_SUMMARY]:
        return []
    folder = results.tables.folder
    rows = folder.read(PATTERN_HCI).drop_nulls("hci").join(folder.read(PATTERNS), on="pattern")
    students, edges = np.histogram(rows["hci"], HCI_BINS, (-1, 1), weights=rows["students"])
    return list(zip(edges[:-1], edges[1:], students, strict=True))


def hci_chart(bins: Sequence[tuple[float, float, int]], t: Words) -> Markup:
    plot = _histogram((-1.1, 1.1), max(students for *_, students in bins), t)
    _name_measure(plot, "HCI")
    plot.x_axis([-1, -0.5, 0, 0.5, 1], lambda tick: number(tick, 1))
    for low, high, students in bins:
        plot.bar((low + high) / 2, 0, students, Pen(ink.BLUE, plot.x(high) - plot.x(low) - 1))
    return plot.canvas.svg(t("hierarchy.hci"))


def _histogram(values: tuple[float, float], tallest: float, t: Words) -> Plot:
    counts = AxisScale((0, 1.05 * max(tallest, 1)), (BOTTOM, TOP))
    plot = Plot(Canvas(WIDTH, HEIGHT), AxisScale(values, (LEFT, RIGHT)), counts)
    plot.y_axis(counts.ticks(5, finest=1), number)
    plot.canvas.text((4, 10), t("page.students"), color=ink.MUTED)
    return plot


def _name_measure(plot: Plot, name: str) -> None:
    plot.canvas.text(((LEFT + RIGHT) / 2, HEIGHT - 10), name, color=ink.MUTED, anchor="middle")
