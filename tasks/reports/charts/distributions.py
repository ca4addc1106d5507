"""How the cohort's total scores and consistency indices are spread."""

from collections.abc import Sequence

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from tasks.reports.charts import canvas as ink
from tasks.reports.charts.canvas import Canvas
from tasks.reports.results import Results, Row
from tasks.reports.wording import Words, number
from warehouse.schema.ahm import PATTERN_HCI
from warehouse.schema.inputs import PATTERNS

WIDTH, HEIGHT = 440, 250


def score_chart(scores: Sequence[Row], t: Words) -> Markup:
    """Students by total score. The dark part of a bar shares that score's commonest state."""
    canvas, axes = _histogram(t("scores.axis"), t)
    totals, students = [row.total_score for row in scores], np.array([row.students for row in scores])
    alike = students * [row.commonest_share for row in scores]
    width = 0.8 * (WIDTH - 70) / (max(totals) - min(totals) + 2)
    for heights, color in ((students, ink.PALE_BLUE), (alike, ink.BLUE)):
        axes.vlines(totals, 0, heights, color, linewidth=min(width, 40), capstyle="butt")
    axes.set(xlim=(min(totals) - 1, max(totals) + 1), ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5]))
    return canvas.svg(t("scores.title"))


def hci_chart(results: Results) -> Markup | None:
    folder, t = results.tables.folder, results.words
    if not folder.has(PATTERN_HCI):
        return None
    rows = folder.read(PATTERN_HCI).drop_nulls("hci").join(folder.read(PATTERNS), on="pattern")
    students, edges = np.histogram(rows["hci"], 20, (-1, 1), weights=rows["students"])
    canvas, axes = _histogram("HCI", t)
    axes.stairs(students, edges, fill=True, color=ink.BLUE)
    axes.set_xticks([-1, -0.5, 0, 0.5, 1])
    return canvas.svg(t("hierarchy.hci"))


def _histogram(measure: str, t: Words) -> tuple[Canvas, Axes]:
    canvas = Canvas(WIDTH, HEIGHT)
    axes = canvas.axes(left=60, top=32, right=10, bottom=46)
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5]))
    axes.yaxis.set_major_formatter(lambda value, _: number(value))
    canvas.text(4, 10, t("page.students"), color=ink.MUTED)
    canvas.text(WIDTH / 2 + 25, HEIGHT - 10, measure, color=ink.MUTED, ha="center")
    return canvas, axes
